//! Where perf events are refused, threads are stopped to be sampled. The job must not be able to tell.

use crate::sandbox::Sandbox;

#[track_caller]
fn check_unharmed(kind: &str) {
    let sandbox = Sandbox::alone(&["fragile", "refuse"]);
    let job = format!("./fragile 2 {kind}");
    let outcome = sandbox.check(&format!("./refuse perf whyslow run --budget 50 -o run -- {job}"));
    assert_eq!(outcome.stdout, "unharmed\n");
    let profile = whyslow_store::load(sandbox.path("run")).unwrap().view.profile;
    let stops = profile.iter().filter(|row| row.state == whyslow_metrics::State::User && row.stack.is_some());
    assert!(stops.map(|row| row.samples).sum::<u64>() >= 10, "it was hardly stopped: {}", outcome.stderr);
}

#[test]
fn no_call_is_interrupted() {
    check_unharmed("timeouts");
}

#[test]
fn no_write_to_a_pipe_is_cut_short() {
    check_unharmed("pipe");
}

#[test]
fn no_transfer_on_a_socket_is_cut_short() {
    check_unharmed("socket");
}

#[test]
fn no_read_of_a_device_is_cut_short() {
    check_unharmed("devices");
}

#[test]
fn no_signal_is_lost() {
    check_unharmed("signals");
}

#[test]
fn no_exec_hangs_and_no_exit_status_is_taken() {
    check_unharmed("children");
}

#[test]
fn never_stop_makes_no_ptrace_call() {
    let sandbox = Sandbox::new(&["hot", "refuse"]);
    // The job says whether the helper is alive. The filter kills it at its first ptrace call.
    let job = "sh -c './hot >/dev/null; grep -s State /proc/$PPID/status; true'";
    let helper_lives = |option| {
        let outcome = sandbox.check(&format!("./refuse perf ./refuse ptrace whyslow run {option} -- {job}"));
        outcome.stdout.contains("sleeping")
    };
    assert!(helper_lives("--never-stop"));
    assert!(!helper_lives(""));
}
