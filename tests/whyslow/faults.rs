//! Jobs and machines of the kinds that mislead or break profilers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;
use whyslow_metrics::{State, Wait};
use whyslow_store::Run;

use crate::back_end::BackEnd;
use crate::sandbox::{Process, Sandbox, skip, status_of, wait_until};
use crate::trial::{AMPLE_BUDGET, Trial, Verdict, findings, has_finding, with_doubling};

fn sandbox() -> Sandbox {
    Sandbox::alone(&["awkward", "refuse"])
}

fn computes_in(report: &Value, function: &str) -> bool {
    has_finding(report, "cpu", &[("/focus/function", function)])
}

fn finding<'a>(report: &'a Value, function: &str) -> &'a Value {
    findings(report).find(|it| it["focus"]["function"] == function).unwrap_or_else(|| panic!("{function}: {report}"))
}

/// Runs the job until it is found computing in `function`. Computing in any other is false.
#[track_caller]
fn check(trial: Trial, function: &'static str) -> Verdict {
    let is_false = move |it: &Value| {
        it["hypothesis"] == "cpu"
            && it["spread"].is_null()
            && it["focus"]["function"].as_str().is_some_and(|at| at != function)
    };
    trial.forbid(move |report| findings(report).any(is_false)).until(|report| computes_in(report, function))
}

fn build_plugins(sandbox: &Sandbox) {
    fs::write(sandbox.path("common.h"), include_str!("../programs/common.h")).unwrap();
    fs::write(sandbox.path("plugin.c"), include_str!("../programs/plugin.c")).unwrap();
    sandbox.check("for name in alpha beta; do cc -O2 -g -shared -fPIC -DNAME=$name -o $name.so plugin.c; done");
}

fn has_namespaces(sandbox: &Sandbox) -> bool {
    let works = sandbox.run("unshare -Urmpf --mount-proc true").status.success();
    if !works {
        skip("this user may not make namespaces", false);
    }
    works
}

fn samples(run: &Run) -> u64 {
    run.view.profile.iter().map(|row| row.samples).sum()
}

/// The part of the time under the two functions that is the first's, which other jobs on the machine do not change.
fn part_of(verdict: &Verdict, functions: [&str; 2]) -> f64 {
    let [first, second] = functions.map(|name| -> f64 {
        let rows = verdict.run.view.profile.iter().filter(|row| {
            row.stack.as_ref().is_some_and(|stack| stack.frames().iter().any(|frame| frame.function.name == name))
        });
        rows.map(|row| row.time_s).sum()
    });
    first / (first + second)
}

#[test]
fn forks_execs_and_exits_are_followed() {
    let sandbox = sandbox();
    for back_end in BackEnd::available() {
        for job in ["fork", "vfork", "execs 20", "main-exits", "daemon"] {
            check(Trial::new(&sandbox, &format!("./awkward {job}")).on(back_end), "toil");
        }
    }
}

#[test]
fn a_pid_that_is_used_again_is_another_process() {
    let sandbox = sandbox();
    if has_namespaces(&sandbox) {
        let trial = Trial::new(&sandbox, "./awkward reuse").under("unshare -Urmpf --mount-proc");
        let verdict = trial.until(|report| {
            computes_in(report, "in_even_child")
                && has_finding(report, "wait/sleep", &[("/focus/function", "in_odd_child")])
        });
        assert!(
            verdict.run.view.summary.processes > 8 && !computes_in(&verdict.report, "in_odd_child"),
            "{}",
            verdict.stderr
        );
    }
}

#[test]
fn deep_recursion_counts_once_and_a_huge_frame_is_marked_truncated() {
    let sandbox = sandbox();
    for (job, function) in [("./awkward recursion", "toil"), ("./awkward big-frame", "in_big_frame")] {
        let verdict = check(Trial::new(&sandbox, job), function);
        let found = finding(&verdict.report, function);
        assert!(found["focus"]["truncated"] == true && found["share"].as_f64().unwrap() <= 1.0, "{found}");
    }
}

#[test]
fn time_in_the_vdso_reaches_main() {
    let sandbox = sandbox();
    let is_whole = |report: &Value| has_finding(report, "cpu", &[("/focus/stack", r#""main","read_clock""#)]);
    Trial::new(&sandbox, "./awkward vdso").until(is_whole);
}

#[test]
fn a_loop_with_the_period_of_a_usual_rate_is_not_aliased() {
    let sandbox = sandbox();
    for period_us in [2000, 4000, 10_000] {
        let job = format!("./awkward periodic {period_us}");
        let verdict = Trial::new(&sandbox, &job).until_run(|run| samples(run) > 1000);
        let part = part_of(&verdict, ["first_quarter", "other_quarters"]);
        assert!((0.15..0.35).contains(&part), "{part} with a period of {period_us} µs");
        let spins = verdict.run.view.profile.iter().any(|row| matches!(row.state, State::Spinning(_)));
        assert!(!spins, "reading the clock is no wait: {}", verdict.stderr);
    }
}

#[test]
fn libraries_at_the_same_address_have_their_own_time() {
    let sandbox = sandbox();
    build_plugins(&sandbox);
    for back_end in BackEnd::available() {
        let trial = Trial::new(&sandbox, "./awkward unloading").on(back_end);
        let verdict = trial.until_run(|run| samples(run) > 1000);
        assert!((0.15..0.35).contains(&part_of(&verdict, ["alpha", "beta"])), "{back_end:?}: {}", verdict.stderr);
    }
}

#[test]
fn hundreds_of_libraries_hide_nothing() {
    let sandbox = sandbox();
    build_plugins(&sandbox);
    sandbox.check("for copy in $(seq 0 699); do cp beta.so copy$copy.so; done");
    check(Trial::new(&sandbox, "./awkward libraries 700"), "alpha");
}

#[test]
fn a_job_in_other_namespaces_is_named_from_its_own_files() {
    let sandbox = Sandbox::alone(&["awkward", "hot"]);
    if has_namespaces(&sandbox) {
        // Outside, the same path leads to another program.
        sandbox.check("mkdir inner && cp hot inner/job");
        let inside = "mount -t tmpfs none inner && cp awkward inner/job && exec inner/job fork";
        check(Trial::new(&sandbox, &format!("unshare -Urmpf --mount-proc sh -c '{inside}'")), "toil");
    }
}

#[test]
fn thousands_of_threads_and_tight_limits_leave_the_answer_right() {
    let sandbox = sandbox();
    let last_cpu = "taskset -c $(grep Cpus_allowed_list /proc/self/status | grep -o '[0-9]*$')";
    for (limit, threads) in [("", 2000), ("ulimit -n 256;", 3000), ("ulimit -l 64;", 0), (last_cpu, 0)] {
        let job = format!("./awkward crowd {threads}");
        let verdict = check(Trial::new(&sandbox, &job).under(limit), "toil");
        assert!(!has_finding(&verdict.report, "wait/sleep", &[]), "{limit} {}", verdict.stderr);
    }
}

#[test]
fn a_want_of_descriptors_or_of_locked_memory_is_stated() {
    if !BackEnd::available().contains(&BackEnd::Perf) {
        return;
    }
    let sandbox = sandbox();
    let states = |words: &'static str| move |report: &Value| report["limits"].to_string().contains(words);
    Trial::new(&sandbox, "./awkward crowd 15").under("ulimit -n 100;").until(states("raise `ulimit -n`"));
    let setting = |name| fs::read_to_string(format!("/proc/sys/kernel/perf_event_{name}")).unwrap();
    if !setting("mlock_kb").starts_with("516") || setting("paranoid").starts_with('-') {
        return skip("this kernel lets perf events lock more memory than is usual", false);
    }
    // The first search takes most of what the user may lock.
    let beside_another = "ulimit -l 0; rm -f first; whyslow run -q --budget 10 -o first --";
    Trial::new(&sandbox, "./awkward crowd 0").under(beside_another).until(states("raise `ulimit -l`"));
}

#[test]
fn a_storm_of_context_switches_is_searched_within_the_budget() {
    let sandbox = sandbox();
    let trial = Trial::new(&sandbox, "./awkward rally").budget(3);
    trial.until_run(|run| run.view.summary.overhead.observed <= 0.03 && !run.view.findings.is_empty());
}

#[test]
fn a_rare_long_wait_does_not_get_the_time_of_many_brief_ones() {
    let sandbox = sandbox();
    let blames_the_naps = |report: &Value| {
        has_finding(report, "wait/sleep", &[]) || has_finding(report, "wait/pipe", &[("/cause/activity", "sleeping")])
    };
    let naps = |run: &Run| {
        let rows = run.view.profile.iter().filter(|row| row.state == State::Blocked(Wait::Sleep));
        rows.map(|row| row.samples).sum::<u64>()
    };
    Trial::new(&sandbox, "./awkward naps").forbid(blames_the_naps).until_run(|run| naps(run) >= 10);
}

#[test]
fn processors_on_both_sides_of_a_gap_are_sampled() {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cpus = Vec::from_iter((0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap()));
    let (first, last) = (cpus[0], cpus[cpus.len() - 1]);
    if last < first + 2 {
        return skip("it takes three processors to leave a gap", true);
    }
    let (sandbox, job, confined) =
        (sandbox(), format!("./awkward hop {first} {last}"), format!("taskset -c {first},{last}"));
    Trial::new(&sandbox, &job)
        .under(&confined)
        .until(|report| ["on_first", "on_last"].iter().all(|it| computes_in(report, it)));
}

#[test]
fn two_searches_at_once_both_find_it() {
    let sandbox = sandbox();
    let mut job = sandbox.start("./awkward spawning");
    sandbox.await_file("ready");
    let attach = |name| sandbox.start(&format!("whyslow attach {} --budget {AMPLE_BUDGET} -o {name}", job.pid()));
    let mut searches = ["first", "second"].map(|name| (name, attach(name)));
    wait_until("both have found it", || {
        searches.iter().all(|(_, search)| search.stderr().contains("Computing in toil"))
    });
    sandbox.touch("stop");
    assert!(job.finish().status.success());
    for (name, search) in &mut searches {
        assert!(search.finish().status.success());
        // One thread works at a time, so any that was covered twice would show.
        let summary = whyslow_store::load(sandbox.path(name)).unwrap().view.summary;
        assert!(summary.processors_used < 1.15 && summary.threads > 2, "{summary:?}");
    }
}

#[test]
fn a_thread_that_sleeps_throughout_has_all_of_its_time() {
    let sandbox = Sandbox::new(&[]);
    let job = sandbox.start("sleep 600");
    sandbox.check(&format!("whyslow attach {} --for 1s -o run", job.pid()));
    let view = whyslow_store::load(sandbox.path("run")).unwrap().view;
    let time_s: f64 = view.profile.iter().map(|row| row.time_s).sum();
    assert!((time_s / view.summary.elapsed_s - 1.0).abs() < 0.05, "{time_s} s of {:?}", view.summary);
}

#[test]
fn a_set_uid_program_keeps_its_privileges_and_is_said_to_be_unseen() {
    if !geteuid().is_root() {
        return skip("it takes root to make a set-uid program", false);
    }
    const DAEMON: u32 = 1;
    let sandbox = sandbox();
    std::os::unix::fs::chown(sandbox.path("awkward"), Some(DAEMON), None).unwrap();
    assert!(Command::new("chmod").arg("4755").arg(sandbox.path("awkward")).status().unwrap().success());
    let alone = sandbox.check("./awkward whoami").stdout;
    let outcome = sandbox.check("whyslow run -- sh -c './awkward whoami; true'");
    assert!(outcome.stdout == alone && outcome.stderr.contains("set-uid"), "{outcome:?}");
}

#[test]
fn a_disk_that_fills_costs_only_the_later_saves() {
    let sandbox = sandbox();
    if !has_namespaces(&sandbox) {
        return;
    }
    with_doubling(|scale| {
        let job =
            format!("timeout {scale} ./awkward fork; cat /dev/zero >small/rest; timeout 2 ./awkward recursion; exit 7");
        let line = format!(
            "mount -t tmpfs -o size=4m none small; whyslow run --budget {AMPLE_BUDGET} -o small/run -- sh -c \"{job}\"; \
             echo status $?; whyslow report small/run"
        );
        let outcome = sandbox.check(&format!("mkdir -p small; unshare -Urm sh -c '{line}'"));
        assert!(outcome.stdout.starts_with("status 7\n") && outcome.stderr.contains("cannot save"), "{outcome:?}");
        let has_both = outcome.stdout.contains("Computing in toil") && outcome.stderr.contains("1. Computing in toil");
        has_both.then_some(()).ok_or(format!("{outcome:?}"))
    });
}

#[test]
fn a_hostile_name_stays_text_in_every_output() {
    let sandbox = sandbox();
    let verdict = check(Trial::new(&sandbox, "./awkward named"), "toil");
    let outputs =
        ["report run", "report run --format markdown", "report run --format html", "report run --format json"];
    let query = "query --format csv 'SELECT thread FROM cells' run";
    let texts = outputs.into_iter().chain([query]).map(|line| sandbox.check(&format!("whyslow {line}")).stdout);
    let texts = Vec::from_iter(texts.chain([verdict.stderr]));
    assert!(texts.iter().all(|text| !text.contains('\x1b')) && texts[4].contains("'="), "{texts:?}");
    assert_eq!(texts[2].matches("</script>").count(), 1);
}

#[test]
fn a_run_file_is_private_and_holds_no_environment_or_memory() {
    let sandbox = sandbox();
    // The environment is on the job's stack, of which every sample copies a part.
    check(Trial::new(&sandbox, "./awkward fork").under("umask 0; TOKEN=hunter2-hunter2"), "toil");
    assert_eq!(fs::metadata(sandbox.path("run")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!sandbox.read("run").contains("hunter2") && sandbox.read("run").contains("toil"));
}

#[test]
fn with_perf_and_ptrace_both_refused_the_report_says_what_it_could_not_see() {
    let sandbox = sandbox();
    let trial = Trial::new(&sandbox, "./awkward fork").under("./refuse perf ./refuse stops");
    let Verdict { report, stderr, .. } = trial.until(|report| has_finding(report, "cpu", &[]));
    let limits = report["limits"].to_string();
    assert!(limits.contains("--cap-add PERFMON") && limits.contains("ptrace"), "{stderr}");
    assert!(findings(&report).all(|finding| finding["focus"]["function"].is_null()), "{stderr}");
}

#[test]
fn a_job_that_may_not_be_traced_is_still_sampled() {
    let sandbox = sandbox();
    if !(has_namespaces(&sandbox) && BackEnd::available().contains(&BackEnd::Perf)) {
        return;
    }
    // As under Yama, the file of its system call is refused, and perf events are not.
    let line = format!(
        "powerless() {{ exec setpriv --bounding-set -all \"$@\"; }}; powerless ./awkward late & \
         : >closed; chmod 0 closed; mount --bind closed /proc/$!/task/$!/syscall; \
         until [ -e ready ]; do sleep 0.01; done; powerless whyslow attach $! --budget {AMPLE_BUDGET} -o run"
    );
    let mut whyslow = sandbox.start(&format!("unshare -Urm bash -c '{line}'"));
    wait_until("the function is found", || whyslow.stderr().contains("Computing in toil"));
    sandbox.touch("stop");
    let outcome = whyslow.finish();
    assert!(outcome.stderr.contains("The waits of awkward") && !outcome.stderr.contains("set-uid"), "{outcome:?}");
}

#[test]
fn another_users_process_is_refused_with_the_remedy() {
    if !geteuid().is_root() {
        return skip("it takes root to be two users", false);
    }
    let sandbox = Sandbox::new(&[]);
    let job = Process::spawn(sandbox.command("sleep 600").uid(0).process_group(0));
    let outcome = sandbox.run(&format!("whyslow attach {}", job.pid()));
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("run whyslow as that user"), "{outcome:?}");
}

#[test]
fn fifty_thousand_short_processes_leave_memory_flat() {
    let sandbox = sandbox();
    let job = "for half in first second; do ./awkward brood 25000; touch $half; until [ -e go$half ]; do sleep 0.02; done; done";
    let mut whyslow = sandbox.start(&format!("whyslow run --budget {AMPLE_BUDGET} -o run -- sh -c '{job}'"));
    let [first_kb, second_kb] = ["first", "second"].map(|half| {
        sandbox.await_file(half);
        let peak = status_of(whyslow.pid(), "VmHWM");
        sandbox.touch(&format!("go{half}"));
        peak.trim_end_matches("kB").trim().parse::<u32>().unwrap()
    });
    assert!(second_kb < first_kb + 16_000 && second_kb < 128_000, "{first_kb} kB, and then {second_kb}");
    assert!(whyslow.finish().status.success() && whyslow_store::load(sandbox.path("run")).unwrap().info.complete);
}
