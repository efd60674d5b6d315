//! MPI jobs under their own launchers, with nothing preloaded.

use serde_json::Value;
use whyslow_metrics::{Ranks, Wait};

use crate::back_end::BackEnd;
use crate::mpi_jobs::Mpi;
use crate::sandbox::{Sandbox, wait_until};
use crate::trial::{Details, Trial, findings, has_finding};

const LAUNCHERS: [&str; 3] = ["mpirun", "orte", "hydra"];
/// Those functions of `ranks.c` and `bindings.f90` that do nothing but call MPI.
const CALLERS: [&str; 6] = ["fetch_row", "hand_over", "await_row", "swap_fields", "by_header", "by_module"];

/// No job here has a launcher to blame, computes in MPI, or waits for anything else.
fn has_false_finding(report: &Value) -> bool {
    findings(report).any(|finding| {
        let (hypothesis, focus) = (finding["hypothesis"].as_str().unwrap(), &finding["focus"]);
        let is_in_mpi = CALLERS.iter().any(|name| focus["function"] == *name);
        LAUNCHERS.iter().any(|name| focus["process"].to_string().contains(name))
            || (hypothesis.starts_with("cpu") && is_in_mpi)
            || (hypothesis.starts_with("wait") && hypothesis != "wait/processor")
    })
}

/// Calls `check` with each MPI, the sandbox in which `source` is built with it, and the back ends.
fn with_each_mpi(source: &str, flags: &str, check: impl Fn(Mpi, &Sandbox, &[BackEnd])) {
    let back_ends = BackEnd::available();
    for mpi in Mpi::available() {
        let sandbox = Sandbox::alone(&["refuse"]);
        mpi.build(&sandbox, source, flags);
        check(mpi, &sandbox, &back_ends);
    }
}

#[track_caller]
fn expect(sandbox: &Sandbox, job: &str, back_end: BackEnd, hypothesis: &str, details: Details) {
    let trial = Trial::new(sandbox, job).on(back_end).forbid(has_false_finding);
    trial.until(|report| has_finding(report, hypothesis, details));
}

/// Rank 0 waits in `function`, in `call`, while rank 1 is in `cause`.
fn late<'a>(function: &'a str, call: &'a str, cause: &'a str) -> [(&'a str, &'a str); 5] {
    [
        ("/focus/function", function),
        ("/focus/stack", call),
        ("/focus/rank", "0"),
        ("/cause/function", cause),
        ("/cause/rank", "1"),
    ]
}

/// On the first back end only.
fn check(pattern: &str, hypothesis: &str, details: Details) {
    with_each_mpi("ranks.c", "", |mpi, sandbox, back_ends| {
        expect(sandbox, &format!("{} ./ranks {pattern}", mpi.launcher(2)), back_ends[0], hypothesis, details);
    });
}

#[test]
fn late_sender_on_each_back_end() {
    with_each_mpi("ranks.c", "", |mpi, sandbox, back_ends| {
        let job = format!("{} ./ranks sender", mpi.launcher(2));
        for &back_end in back_ends {
            expect(sandbox, &job, back_end, "mpi/late-sender", &late("fetch_row", "\"MPI_Recv\"", "assemble"));
        }
    });
}

#[test]
fn late_receiver() {
    check("receiver", "mpi/late-receiver", &late("hand_over", "\"MPI_Ssend\"", "checkpoint"));
}

#[test]
fn collective() {
    check("uneven", "mpi/collective", &late("sum_up", "\"MPI_Allreduce\"", "assemble"));
}

#[test]
fn non_blocking() {
    check("request", "mpi/late-sender", &late("await_row", "\"MPI_Wait\"", "assemble"));
}

#[test]
fn copying_in_the_kernel_is_communication() {
    with_each_mpi("ranks.c", "", |mpi, sandbox, back_ends| {
        let job = format!("{} ./ranks bulk", mpi.launcher(2));
        let details = [("/focus/function", "swap_fields"), ("/focus/stack", "\"MPI_Sendrecv\"")];
        expect(sandbox, &job, back_ends[0], "mpi/transfer", &details);
    });
}

#[test]
fn fortran_calls_have_the_standards_names() {
    with_each_mpi("bindings.f90", "", |mpi, sandbox, back_ends| {
        let job = format!("{} ./bindings", mpi.launcher(2));
        let expected = [
            ("by_header", "MPI_Recv", Wait::Sender),
            ("by_module", "MPI_Barrier", Wait::Collective),
            ("by_f08", "MPI_Bcast", Wait::Collective),
        ];
        Trial::new(sandbox, &job).on(back_ends[0]).forbid(has_false_finding).until_run(|run| {
            let waits = run.view.profile.iter().filter_map(|row| {
                let stack = row.stack.as_ref()?;
                Some((stack.own_function()?.name.as_str(), stack.runtime_call()?.name.as_str(), row.state.wait()?))
            });
            let waits: Vec<_> = waits.collect();
            expected.iter().all(|wait| waits.contains(wait))
        });
    });
}

#[test]
fn hybrid() {
    with_each_mpi("ranks.c", "-fopenmp", |mpi, sandbox, back_ends| {
        let job = format!("env OMP_WAIT_POLICY=passive {} ./ranks teams", mpi.launcher(2));
        expect(sandbox, &job, back_ends[0], "mpi/collective", &late("in_teams", "\"MPI_Barrier\"", "assemble"));
    });
}

#[test]
fn an_even_job_has_no_late_rank() {
    with_each_mpi("ranks.c", "", |mpi, sandbox, back_ends| {
        // On a crowded machine the ranks really are late for each other.
        let is_even = |report: &Value| !findings(report).any(|it| it["hypothesis"].to_string().contains("mpi/"));
        let is_crowded = |report: &Value| has_finding(report, "wait/processor", &[]);
        let job = format!("{} ./ranks even", mpi.launcher(2));
        Trial::new(sandbox, &job).on(back_ends[0]).forbid(has_false_finding).until(|report| {
            has_finding(report, "cpu", &[("/focus/function", "assemble")]) && (is_even(report) || is_crowded(report))
        });
    });
}

#[test]
fn ranks_that_cannot_be_seen_are_mentioned() {
    with_each_mpi("ranks.c", "", |mpi, sandbox, _| {
        let job = "whyslow run --budget 10 --json report.json -- ./ranks sender : -n 1 ./ranks sender";
        let mut mpirun = sandbox.start(&format!("{} {job}", mpi.launcher(1)));
        wait_until("the wait is found", || mpirun.stderr().contains("fetch_row"));
        sandbox.touch("stop");
        let (outcome, report) = (mpirun.finish(), sandbox.json("report.json"));
        assert!(report["limits"].to_string().contains("Only rank 0 of 2"), "{outcome:?}");
        let is_mislabelled = has_finding(&report, "mpi/transfer", &[("/focus/function", "fetch_row")]);
        assert!(!is_mislabelled && !has_false_finding(&report), "{outcome:?}");
    });
}

#[test]
fn a_rank_that_is_not_sampled_is_not_said_to_compute() {
    with_each_mpi("ranks.c", "", |mpi, sandbox, _| {
        let job = format!("{} ./ranks sender", mpi.launcher(2));
        let trial = Trial::new(sandbox, &job).on(BackEnd::Stops).options("--never-stop");
        trial.forbid(|report| has_finding(report, "cpu", &[])).until_run(|run| run.view.summary.elapsed_s > 2.0);
    });
}

#[test]
fn many_ranks_fold_and_the_odd_one_is_found() {
    with_each_mpi("ranks.c", "", |mpi, sandbox, _| {
        Trial::new(sandbox, &format!("{} ./ranks odd-one", mpi.launcher(20))).until_run(|run| {
            let report = serde_json::from_str(&whyslow_report::json(run)).unwrap();
            let is_fold = |ranks: &Ranks| ranks.contains(3) && ranks.contains(19) && !ranks.contains(7);
            run.view.lanes.iter().any(|lane| is_fold(&lane.ranks))
                && has_finding(&report, "cpu", &[("/focus/function", "checkpoint"), ("/focus/rank", "7")])
        });
    });
}
