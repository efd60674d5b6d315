//! `whyslow attach` finds the same things, and leaves the job as it found it.

use nix::sys::signal::Signal;

use crate::back_end::BackEnd;
use crate::sandbox::{Sandbox, child_named, has_ended, is_stopped, status_of, wait_until};
use crate::trial::{AMPLE_BUDGET, has_finding, with_doubling};

#[test]
fn it_names_the_function_and_leaves() {
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let restricted = !matches!(yama.trim(), "" | "0");
    for back_end in BackEnd::available().into_iter().filter(|&back_end| !restricted || back_end == BackEnd::Perf) {
        let sandbox = Sandbox::alone(&["hot", "refuse"]);
        let mut job = sandbox.start("./hot stop");
        sandbox.await_file("started");
        let attach = format!("{} whyslow attach {} --budget {AMPLE_BUDGET}", back_end.wrapper(), job.pid());
        with_doubling(|scale| {
            let text = sandbox.check(&format!("{attach} --for {}s --json report.json", 1.5 * f64::from(scale))).stderr;
            let report = sandbox.json("report.json");
            assert_eq!(report["complete"], true);
            wait_until("the job is let go", || status_of(job.pid(), "TracerPid") == "0");
            has_finding(&report, "cpu", &[("/focus/function", "sharpen")]).then_some(()).ok_or(text)
        });
        sandbox.touch("stop");
        assert_eq!(job.finish().stdout, "rendered\n");
    }
}

#[test]
fn it_ends_on_ctrl_c_or_with_the_job() {
    let sandbox = Sandbox::new(&["hot"]);
    let mut job = sandbox.start("./hot stop");
    sandbox.await_file("started");
    let attach = |name| {
        let whyslow = sandbox.start(&format!("whyslow attach {} --json {name}", job.pid()));
        wait_until("it has attached", || whyslow.stderr().contains("searching process"));
        whyslow
    };
    let (mut interrupted, mut patient) = (attach("interrupted"), attach("patient"));
    let helper = child_named(interrupted.pid(), "whyslow-helper");
    interrupted.signal(Signal::SIGINT);
    assert!(interrupted.finish().status.success());
    wait_until("its helper ends", || has_ended(helper));
    sandbox.touch("stop");
    assert!(job.finish().status.success() && patient.finish().status.success());
    for name in ["interrupted", "patient"] {
        assert_eq!(sandbox.json(name)["command"], serde_json::json!(["./hot", "stop"]));
    }
}

#[test]
fn a_stopped_job_stays_stopped() {
    let sandbox = Sandbox::new(&["hot", "refuse"]);
    let job = sandbox.start("./hot stop");
    sandbox.await_file("started");
    job.signal(Signal::SIGSTOP);
    wait_until("the job has stopped", || is_stopped(job.pid()));
    with_doubling(|scale| {
        let text = sandbox.check(&format!("./refuse perf whyslow attach {} --for {scale}s", job.pid())).stderr;
        assert!(is_stopped(job.pid()));
        text.contains("hot was stopped, by a signal").then_some(()).ok_or(text)
    });
}
