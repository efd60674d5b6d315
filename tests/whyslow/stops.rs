//! Where perf events are refused, threads are stopped to be sampled. The job must not be able to tell.

use whyslow_metrics::State;

use crate::back_end::BackEnd;
use crate::sandbox::Sandbox;
use crate::trial::{Trial, with_doubling};

#[track_caller]
fn check_unharmed(kind: &str) {
    let sandbox = Sandbox::alone(&["fragile", "refuse"]);
    let verdict = Trial::new(&sandbox, &format!("./fragile {kind}")).on(BackEnd::Stops).budget(50).until_run(|run| {
        let stops = run.view.profile.iter().filter(|row| row.state == State::User && row.stack.is_some());
        stops.map(|row| row.samples).sum::<u64>() >= 10 && run.view.summary.elapsed_s >= 2.0
    });
    assert_eq!(verdict.stdout, "unharmed\n");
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
    let helper_lives = |option, scale: u32| {
        let job = format!("sh -c '{} grep -s State /proc/$PPID/status; true'", "./hot; ".repeat(scale as usize));
        let stdout = sandbox.check(&format!("./refuse perf ./refuse ptrace whyslow run {option} -- {job}")).stdout;
        stdout.contains("sleeping") || stdout.contains("running")
    };
    let enough = with_doubling(|scale| if helper_lives("", scale) { Err("no ptrace call".into()) } else { Ok(scale) });
    assert!(helper_lives("--never-stop", enough));
}
