//! What breakpoints tell of MPI calls: their sizes, their lengths and their requests.

use serde_json::Value;

use crate::back_end::BackEnd;
use crate::mpi_jobs::Mpi;
use crate::sandbox::{Sandbox, skip};
use crate::trial::{Trial, findings, has_finding};

const IN_C: &str = "mpi_calls.c";
const IN_FORTRAN: &str = "mpi_requests.f90";
const SMALL: &str = "mpi/small-messages";

/// Calls `check` with each MPI, the sandbox in which `source` is built with it, and the job less its argument.
fn with_each_mpi(source: &str, check: impl Fn(Mpi, &Sandbox, &str)) {
    if !Sandbox::new(&[]).check("whyslow doctor").stdout.contains("ok  breakpoints") {
        return skip("this machine has no breakpoints for ordinary users", true);
    }
    for mpi in Mpi::available() {
        let sandbox = Sandbox::alone(&[]);
        mpi.build(&sandbox, source, "");
        check(mpi, &sandbox, &format!("{} ./{}", mpi.launcher(2), source.split('.').next().unwrap()));
    }
}

fn is_in(report: &Value, hypothesis: &str, function: &str) -> bool {
    has_finding(report, hypothesis, &[("/focus/function", function)])
}

fn has_small_messages(report: &Value) -> bool {
    has_finding(report, SMALL, &[])
}

/// Every size that is given for `function` must be right.
#[track_caller]
fn expect_sizes(trial: Trial, hypothesis: &str, function: &str, bytes: u32) {
    let sizes = |report: &Value| -> Vec<(bool, f64)> {
        let own = findings(report).filter(|finding| finding["focus"]["function"] == function);
        own.filter_map(|it| Some((it["hypothesis"] == hypothesis, it["evidence"]["bytes_per_call"].as_f64()?)))
            .collect()
    };
    let is_false = |report: &Value| {
        sizes(report).iter().any(|(_, size)| *size != f64::from(bytes))
            || (hypothesis != SMALL && has_small_messages(report))
    };
    trial.forbid(is_false).until(|report| sizes(report).iter().any(|(is_expected, _)| *is_expected));
}

#[test]
fn floods_of_small_messages() {
    with_each_mpi(IN_C, |mpi, sandbox, job| {
        let floods = [("cells", "trade_cells", 12), ("overlap", "overlap_cells", 20), ("totals", "sum_up", 16)];
        let derived = (mpi == Mpi::OpenMpi).then_some(("triples", "trade_triples", 48));
        for (pattern, function, bytes) in floods.into_iter().chain(derived) {
            expect_sizes(Trial::new(sandbox, &format!("{job} {pattern}")), SMALL, function, bytes);
        }
    });
}

#[test]
fn large_messages_are_transfers() {
    with_each_mpi(IN_C, |_, sandbox, job| {
        expect_sizes(Trial::new(sandbox, &format!("{job} blocks")), "mpi/transfer", "trade_blocks", 1_000_000);
    });
}

#[test]
fn small_messages_that_wait_for_a_late_rank_are_not_the_cost() {
    with_each_mpi(IN_C, |_, sandbox, job| {
        Trial::new(sandbox, &format!("{job} late"))
            .forbid(has_small_messages)
            .until(|report| is_in(report, "mpi/collective", "sum_up"));
    });
}

#[test]
fn a_wait_is_for_what_its_request_is_for() {
    with_each_mpi(IN_C, |_, sandbox, job| {
        for (pattern, hypothesis, function) in [
            ("send", "mpi/late-receiver", "await_send"),
            ("sum", "mpi/collective", "await_sum"),
            ("receive", "mpi/late-sender", "poll_receive"),
        ] {
            Trial::new(sandbox, &format!("{job} {pattern}"))
                .forbid(has_small_messages)
                .until(|report| is_in(report, hypothesis, function));
        }
    });
}

#[test]
fn fortran_has_sizes_and_requests_too() {
    with_each_mpi(IN_FORTRAN, |_, sandbox, job| {
        expect_sizes(Trial::new(sandbox, &format!("{job} flood")), SMALL, "overlap", 32);
        Trial::new(sandbox, job)
            .forbid(has_small_messages)
            .until(|report| is_in(report, "mpi/late-receiver", "hand_over"));
    });
}

#[test]
fn without_breakpoints_small_messages_are_said_to_be_untested() {
    let Some(&mpi) = Mpi::available().first() else { return };
    let sandbox = Sandbox::alone(&["refuse"]);
    mpi.build(&sandbox, IN_C, "");
    let verdict = Trial::new(&sandbox, &format!("{} ./mpi_calls cells", mpi.launcher(2)))
        .on(BackEnd::Stops)
        .forbid(has_small_messages)
        .until(|report| is_in(report, "mpi/transfer", "trade_cells"));
    let report = verdict.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(report.split_once("Not tested:").is_some_and(|(_, rest)| rest.contains("small messages")), "{report}");
}
