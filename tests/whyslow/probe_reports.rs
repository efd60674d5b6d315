//! What the user types and reads of probes.

use crate::sandbox::Sandbox;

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
    let probes = "--probe tick@arg0,ret --probe tikc --probe rate@read/double";
    let stderr = sandbox.check(&format!("whyslow run -o run {probes} -- ./ticker")).stderr;
    let (live, report) = stderr.split_once("\nProbes\n").expect(&stderr);
    assert!(live.contains("whyslow: probe tikc: ") && live.contains("ret=150"), "{live}");
    for text in ["50 calls", "latency", "It was 2.5 when last read."] {
        assert!(report.contains(text), "no {text} in {report}");
    }
    let sql = "SELECT function, calls, value, mean_s > 0.001 AS slept FROM probes ORDER BY 1";
    let rows = sandbox.check(&format!("whyslow query '{sql}' run --format csv")).stdout;
    assert_eq!(rows.lines().collect::<Vec<_>>(), ["function,calls,value,slept", "rate,,2.5,", "tick,50,,1"]);
    sandbox.check("whyslow export run --format csv -o run.csv");
    assert!(sandbox.read("run.csv").contains(",whole,per-second,probe-hits,calls,tick,"));

    let quiet = sandbox.check(&format!("whyslow run --quiet {probes} -- ./ticker")).stderr;
    assert!(!quiet.contains("whyslow: ") && quiet.contains("tikc"), "{quiet}");
}
