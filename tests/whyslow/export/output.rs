//! Where an export goes, and what it leaves alone.

use std::fs;

use whyslow_store::Run;

use super::runs::{hostile, saved};
use crate::pty::Pty;
use crate::sandbox::Sandbox;

const STREAMED: [&str; 5] = ["pprof", "folded", "trace", "sddf", "csv"];

#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, reason: &str) {
    let outcome = sandbox.run(line);
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(reason), "{line}: {outcome:?}");
    assert_eq!(sandbox.check("ls -A | grep '^.whyslow-'; true").stdout, "", "{line} left a draft");
}

#[test]
fn a_pipe_gets_what_a_file_gets_and_may_close() {
    let sandbox = saved(&hostile());
    for format in STREAMED {
        let export = format!("whyslow export job.whyslow --format {format}");
        sandbox.check(&format!("{export} -o file && test -s file && {export} | cmp - file"));
        let closed = sandbox.check(&format!("mkfifo {format}; exec 3<>{format} >{format} 3<&-; {export}"));
        assert_eq!(closed.stderr, "");
    }
}

#[test]
fn binary_is_kept_from_a_terminal() {
    let sandbox = saved(&hostile());
    let mut command = sandbox.command("whyslow export job.whyslow --format pprof; echo status $?");
    let screen = Pty::start(&mut command, 200, 10).wait_for("status 1");
    assert!(screen.contains("-o profile.pb.gz"), "{screen}");
}

#[test]
fn a_run_file_is_never_overwritten() {
    let sandbox = saved(&hostile());
    let before = fs::read(sandbox.path("job.whyslow")).unwrap();
    assert_refused(&sandbox, "whyslow export job.whyslow --format pprof -o job.whyslow", "a run file");
    assert_refused(&sandbox, "whyslow export job.whyslow --format tau -o job.whyslow", "not a folder");
    assert!(fs::read(sandbox.path("job.whyslow")).unwrap() == before);
}

#[test]
fn tau_gets_a_folder_to_itself() {
    let sandbox = saved(&hostile());
    let export = "whyslow export ~/job.whyslow --format tau";
    assert!(sandbox.check(export).stderr.contains("job.tau"));
    assert!(sandbox.check(export).stderr.contains("job.2.tau"));
    sandbox
        .check(&format!("mkdir empty && {export} -o empty/ && diff -r job.tau empty && test -s empty/profile.8.0.0"));

    assert_refused(&sandbox, &format!("mkdir mine; echo precious >mine/notes; {export} -o mine"), "holds files");
    assert_eq!(sandbox.check("cat mine/*").stdout, "precious\n");
    assert_refused(&sandbox, &format!("mkdir here; cd here; {export} -o ."), "current folder");
    assert_refused(&sandbox, &format!("{export} -o absent/out"), "there is no folder");
    assert_refused(&sandbox, &format!("{export} -o -"), "standard output");
}

#[test]
fn a_write_that_fails_leaves_nothing() {
    let mut run = hostile();
    // Only the last of TAU's files is too large.
    run.view.lanes.last_mut().unwrap().process = "x".repeat(200_000);
    let sandbox = saved(&run);
    let export = "trap '' XFSZ; ulimit -f 100; whyslow export job.whyslow --format";
    assert_refused(&sandbox, &format!("{export} tau -o out"), "cannot write out");
    assert!(!sandbox.path("out").exists());
    assert_refused(&sandbox, &format!("echo old >out; {export} folded -o out"), "cannot write out");
    assert_eq!(sandbox.read("out"), "old\n");
}

#[test]
fn empty_and_damaged_runs_are_exported_in_finite_numbers() {
    let mut damaged = hostile();
    damaged.view.profile[0].time_s = f64::INFINITY;
    damaged.view.profile[1].time_s = -1.0;
    damaged.view.profile[2].critical_s = f64::INFINITY;
    damaged.view.phases[0].spans = vec![[9.0, 1.0], [-5.0, 1e300]];
    for run in [Run::default(), damaged] {
        let sandbox = saved(&run);
        for format in STREAMED.iter().chain(&["tau"]) {
            sandbox.check(&format!("whyslow export job.whyslow --format {format} -o {format}"));
        }
        sandbox.check("test -s tau/profile.0.0.0 && ! grep -rwE 'inf|NaN|null' folded trace sddf csv tau");
        assert!(sandbox.json("trace")["traceEvents"].is_array());
    }
}
