//! `--history`

use crate::answers::has_finding;
use crate::sandbox::Sandbox;

#[test]
fn an_earlier_finding_is_tested_first_and_a_new_one_is_still_found() {
    let sandbox = Sandbox::alone(&["hot", "sleeper"]);
    sandbox.check("whyslow run -o before -- ./sleeper");
    let text = sandbox.check("whyslow run --history before -o after --json report.json -- ./hot").stderr;
    let report = sandbox.json("report.json");
    assert!(has_finding(&report, "cpu", &[("/focus/function", "sharpen")]), "{text}");
    assert!(!has_finding(&report, "wait/sleep", &[]), "{text}");

    let view = whyslow_store::load(sandbox.path("after")).unwrap().view;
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
