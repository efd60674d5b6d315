//! Programs in which one thread or process makes another wait, on each back end.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use crate::back_end::BackEnd;
use crate::sandbox::{Sandbox, helper_and_job, skip, wait_until};
use crate::trial::{Trial, findings, has_finding};

const CC: &str = "cc -O2 -g -pthread";

/// A program called `./job`, in a sandbox that has the machine to itself.
struct Built {
    sandbox: Sandbox,
    back_ends: Vec<BackEnd>,
}

fn build(compiler: &str, source: &str) -> Built {
    let back_ends = BackEnd::available();
    let sandbox = Sandbox::alone(&["refuse"]);
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(source);
    command.args(words).arg(source).arg("-o").arg(sandbox.path("job"));
    assert!(command.status().unwrap().success(), "{command:?}");
    Built { sandbox, back_ends }
}

/// Threads that spin while they queue for a processor really are held up by the queue.
fn is_crowding(finding: &Value) -> bool {
    finding["hypothesis"] == "wait/processor" && finding["share"].as_f64().unwrap() > 0.3
}

/// On each back end the job must give this finding, and no finding of computing in any of the `innocent` functions.
#[track_caller]
fn check(built: &Built, job: &str, hypothesis: &str, details: &[(&str, &str)], innocent: &[&str]) {
    let Built { sandbox, back_ends } = built;
    let is_found = |report: &Value| has_finding(report, hypothesis, details);
    let is_crowded_out = |report: &Value| !is_found(report) && findings(report).any(is_crowding);
    let is_false = |finding: &Value| {
        let found = finding["hypothesis"].as_str().unwrap();
        let function = finding["focus"]["function"].as_str().unwrap_or_default();
        let is_other_team_wait = found.starts_with("parallel/") && found != hypothesis;
        let is_waiting_as_work = found == "cpu/kernel" || (found == "cpu" && innocent.contains(&function));
        is_other_team_wait || is_waiting_as_work
    };
    for &back_end in back_ends {
        let verdict = Trial::new(sandbox, job)
            .on(back_end)
            .forbid(|report| !is_crowded_out(report) && findings(report).any(is_false))
            .until(|report| is_found(report) || (is_crowded_out(report) && report["elapsed_s"].as_f64() > Some(5.0)));
        if !is_found(&verdict.report) {
            skip(
                &format!("in part ({back_end:?}, {job}): other jobs kept the threads from running side by side"),
                true,
            );
        }
    }
}

/// Under both wait policies.
fn check_team(compiler: &str, shape: &str, hypothesis: &str, cause: &str) {
    let built = build(&format!("{compiler} -O2 -g -fopenmp -w"), "team.c");
    for policy in ["active", "passive"] {
        let job = format!("env OMP_WAIT_POLICY={policy} ./job {shape}");
        check(&built, &job, hypothesis, &[("/cause/function", cause)], &["main", ""]);
    }
}

#[test]
fn gnu_openmp_imbalance() {
    check_team("gcc", "uneven", "parallel/imbalance", "relax_row");
}

#[test]
fn llvm_openmp_imbalance() {
    check_team("clang", "uneven", "parallel/imbalance", "relax_row");
}

#[test]
fn gnu_openmp_serial_code() {
    check_team("gcc", "serial", "parallel/serial", "rebuild_index");
}

#[test]
fn llvm_openmp_serial_code() {
    check_team("clang", "serial", "parallel/serial", "rebuild_index");
}

#[test]
fn spin_lock() {
    let details = [("/focus/function", "look_up"), ("/cause/function", "fill_table")];
    check(&build(CC, "spin.c"), "./job", "wait/lock", &details, &["look_up"]);
}

#[test]
fn yield_loop() {
    let details = [("/focus/function", "await_table"), ("/cause/function", "fill_table")];
    check(&build(CC, "spin.c"), "./job yield", "wait/condition", &details, &["await_table"]);
}

#[test]
fn pipeline() {
    let details = [("/focus/function", "squeeze_block")];
    check(&build(CC, "stage.c"), "sh -c './job emit | cat | ./job | wc'", "cpu", &details, &[]);
}

#[test]
fn thread_pool_with_one_mutex() {
    let details =
        [("/focus/function", "store_result"), ("/focus/object", "cache_mutex"), ("/cause/function", "evict_entries")];
    check(&build("c++ -O2 -g -pthread", "pool.cpp"), "./job", "wait/lock", &details, &["store_result"]);
}

#[test]
fn bounded_channel() {
    let details = [("/focus/function", "submit_record"), ("/cause/function", "digest_record")];
    let built = build("rustc --edition 2021 -O -g", "channel.rs");
    check(&built, "./job", "wait/condition", &details, &["channel::submit_record"]);
}

#[test]
fn lock_whose_holder_sleeps() {
    let details = [("/focus/function", "open_session"), ("/cause/function", "await_token")];
    check(&build(CC, "chain.c"), "./job", "wait/lock", &details, &["open_session"]);
}

#[test]
fn a_deadlock_is_told_while_the_job_hangs() {
    let sandbox = Sandbox::alone(&["deadlock"]);
    let mut whyslow = sandbox.start("whyslow run --json report.json -- ./deadlock");
    let (_, job) = helper_and_job(&whyslow, "deadlock");
    let names = ["withdraw", "deposit", "savings_lock", "cheque_lock"];
    wait_until("both threads and locks are named", || names.iter().all(|name| whyslow.stderr().contains(name)));
    kill(job, Signal::SIGTERM).unwrap();
    let outcome = whyslow.finish();
    assert!(has_finding(&sandbox.json("report.json"), "wait/lock/deadlock", &[]), "{}", outcome.stderr);
}
