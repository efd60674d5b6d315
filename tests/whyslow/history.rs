//! `--history`

use crate::sandbox::Sandbox;
use crate::trial::{Trial, has_finding};

#[test]
fn an_earlier_finding_is_tested_first_and_a_new_one_is_still_found() {
    let sandbox = Sandbox::alone(&["hot", "sleeper"]);
    Trial::new(&sandbox, "./sleeper stop")
        .until(|report| has_finding(report, "wait/sleep", &[("/focus/function", "back_off")]));
    sandbox.check("mv run before");
    let after = Trial::new(&sandbox, "./hot stop")
        .options("--history before")
        .forbid(|report| has_finding(report, "wait/sleep", &[]))
        .until(|report| has_finding(report, "cpu", &[("/focus/function", "sharpen")]));

    let view = after.run.view;
    let mut first = view.experiments.iter().filter(|experiment| experiment.created_at_s == 0.0);
    assert!(first.any(|experiment| experiment.focus.qualifier(&view.lanes) == " in back_off"));
}

#[test]
fn a_file_that_is_no_run_is_refused_before_the_job_starts() {
    let sandbox = Sandbox::new(&[]);
    let outcome = sandbox.run("echo notes >notes; whyslow run --history notes -- touch started");
    assert!(outcome.status.code() == Some(125) && outcome.stderr.contains("--history: notes"), "{outcome:?}");
    assert!(!sandbox.path("started").exists() && sandbox.run_files().is_empty());
}
