//! What the user types and reads of probes.

use crate::sandbox::{Sandbox, wait_until};

#[test]
fn a_mistake_is_refused_before_the_job_starts() {
    let sandbox = Sandbox::new(&[]);
    for (options, cause) in [
        ("--probe tick@enter", "'enter' is unknown"),
        ("--probe tick --never-stop", "which --never-stop forbids"),
        ("--patch --never-stop", "which --never-stop forbids"),
    ] {
        let outcome = sandbox.run(&format!("whyslow run {options} -- touch started"));
        assert_eq!(outcome.status.code(), Some(125));
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
        assert!(!sandbox.path("started").exists() && sandbox.run_files().is_empty());
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_probe_is_printed_live_reported_queried_and_exported() {
    let sandbox = Sandbox::new(&["ticker"]);
    let probes = "--probe tick@arg0,ret --probe tikc";
    let stderr = sandbox.check(&format!("whyslow run -o run {probes} -- ./ticker")).stderr;
    let (live, report) = stderr.split_once("\nProbes\n").expect(&stderr);
    assert!(live.contains("ret=150"), "{live}");
    for text in ["50 calls", "deviation", "No function named tikc"] {
        assert!(report.contains(text), "no {text} in {report}");
    }
    let sql = "SELECT function, calls, value, mean_s > 0.001 AS slept FROM probes ORDER BY 1";
    let rows = sandbox.check(&format!("whyslow query '{sql}' run --format csv")).stdout;
    assert_eq!(rows.lines().collect::<Vec<_>>(), ["function,calls,value,slept", "tick,50,,1"]);
    sandbox.check("whyslow export run --format csv -o run.csv");
    assert!(sandbox.read("run.csv").contains(",whole,per-second,probe-hits,calls,tick,"));

    let quiet = sandbox.check(&format!("whyslow run --quiet {probes} -- ./ticker")).stderr;
    assert!(!quiet.contains("whyslow: ") && quiet.contains("tikc"), "{quiet}");
}

#[test]
fn problems_and_variables_are_printed_while_the_job_runs() {
    let sandbox = Sandbox::new(&["ticker"]);
    let mut whyslow = sandbox.start("whyslow run --probe tikc --probe rate@read/double -- ./ticker stop");
    let is_told = |stderr: String| stderr.contains("whyslow: probe tikc: ") && stderr.contains("rate=2.5");
    wait_until("both are printed", || is_told(whyslow.stderr()));
    sandbox.touch("stop");
    let stderr = whyslow.finish().stderr;
    assert!(stderr.contains("It was 2.5 when last read."), "{stderr}");
}
