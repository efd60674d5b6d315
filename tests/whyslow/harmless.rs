//! The job starts, runs and ends as it would alone, whatever happens to whyslow.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use crate::sandbox::{Sandbox, has_ended, helper_and_job, is_stopped, status_of, wait_until};

/// Runs the line twice, with `WATCH` standing for nothing and then for whyslow.
#[track_caller]
fn check_unchanged(line: &str) {
    let sandbox = Sandbox::new(&[]);
    let [alone, watched] = ["", "whyslow run --"].map(|watch| sandbox.run(&line.replace("WATCH", watch)));
    assert!(!alone.stdout.is_empty(), "{alone:?}");
    assert_eq!((watched.status, &watched.stdout), (alone.status, &alone.stdout), "{}", watched.stderr);
}

#[test]
fn exit_statuses_are_the_jobs() {
    let sandbox = Sandbox::new(&[]);
    for status in [0, 1, 7, 125, 255] {
        let outcome = sandbox.run(&format!("whyslow run -- sh -c 'exit {status}'"));
        assert_eq!(outcome.status.code(), Some(status), "{outcome:?}");
    }
    assert_eq!(sandbox.run("env --ignore-signal=CHLD whyslow run -- sh -c 'exit 7'").status.code(), Some(7));
}

#[test]
fn whyslow_dies_by_the_jobs_signal_and_leaves_no_core() {
    let sandbox = Sandbox::new(&[]);
    for signal in [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGPIPE, Signal::SIGSEGV] {
        let job = format!("sh -c 'ulimit -c 0; kill -{} $$'", signal as i32);
        let outcome = sandbox.run(&format!("ulimit -c hard; exec whyslow run -- {job}"));
        assert_eq!((outcome.signal(), outcome.status.core_dumped()), (Some(signal), false), "{outcome:?}");
    }
}

#[test]
fn streams_pass_untouched() {
    check_unchanged("seq 300000 | WATCH cat | cksum");
    check_unchanged("WATCH sh -c 'echo from the job >&2' 2>&1 | head -n 1");
}

#[test]
fn descriptors_are_inherited_and_no_others() {
    check_unchanged("WATCH ls /proc/self/fd");
    check_unchanged("WATCH ls /proc/self/fd 7</dev/null");
    check_unchanged("WATCH sh -c 'for n in 0 2; do test -e /proc/$$/fd/$n; echo $?; done' <&- 2>&-");
}

#[test]
fn signal_state_is_inherited() {
    for state in ["--default-signal", "--ignore-signal=PIPE,CHLD,HUP", "--block-signal=USR1,TERM"] {
        check_unchanged(&format!("env {state} WATCH grep -E '^Sig(Blk|Ign|Pnd)' /proc/self/status"));
    }
}

#[test]
fn environment_limits_and_group_are_inherited() {
    check_unchanged("env EMPTY= $'ODD=\\xff' WATCH env");
    check_unchanged("ulimit -Sn 200; WATCH cat /proc/self/limits");
    check_unchanged("umask 27; WATCH grep -E '^(Umask|Cpus_allowed|NoNewPrivs|TracerPid)' /proc/self/status");
    check_unchanged("cmp <(cut -d' ' -f5-7 /proc/self/stat) <(WATCH cut -d' ' -f5-7 /proc/self/stat); echo $?");
    check_unchanged("WATCH printf '[%s]' '' $'\\xff' --quiet");
}

#[test]
fn a_pipe_that_the_job_closes_is_closed() {
    let job = "sh -c 'exec >&- 5>&-; exec ./sleeper closed'";
    Sandbox::new(&["sleeper"]).check(&format!("whyslow run -- {job} 5>&1 | {{ cat; touch closed; }}"));
}

#[test]
fn a_broken_or_stalled_stderr_changes_nothing() {
    let sandbox = Sandbox::new(&[]);
    let broken = "mkfifo broken; exec 3<>broken 2>broken 3<&-";
    let stalled = "mkfifo full; exec 2<>full; dd if=/dev/zero of=full oflag=nonblock 2>/dev/null";
    for stderr in ["exec 2>&-", "exec 2>/dev/full", broken, stalled] {
        assert_eq!(sandbox.run(&format!("{stderr}; whyslow run -- sh -c 'exit 7'")).status.code(), Some(7), "{stderr}");
    }
}

#[test]
fn a_run_file_that_cannot_be_saved_still_gives_a_report() {
    let sandbox = Sandbox::new(&[]);
    let outcome = sandbox.run("mkdir gone; whyslow run -o gone/run --json report.json -- sh -c 'rm -r gone; exit 7'");
    assert_eq!(outcome.status.code(), Some(7));
    assert!(outcome.stderr.contains("cannot save") && !outcome.stderr.contains("Saved in"), "{}", outcome.stderr);
    assert!(sandbox.json("report.json")["limits"].to_string().contains("cannot save"));
}

#[test]
fn killing_whyslow_leaves_the_job_running_and_the_findings_saved() {
    for wrapper in ["", "./refuse perf"] {
        let sandbox = Sandbox::alone(&["hot", "refuse"]);
        let whyslow = sandbox.start(&format!("{wrapper} whyslow run -o run -- ./hot stop"));
        let (helper, _) = helper_and_job(&whyslow, "hot");
        let saved = || sandbox.run("whyslow report run --format json").stdout;
        wait_until("the finding is saved", || saved().contains("sharpen"));
        whyslow.signal(Signal::SIGKILL);
        wait_until("whyslow has ended", || has_ended(whyslow.pid()));
        sandbox.touch("stop");
        wait_until("the job finishes", || whyslow.stdout() == "rendered\n");
        wait_until("the helper ends", || has_ended(helper));
        assert_eq!(serde_json::from_str::<Value>(&saved()).unwrap()["complete"], false);
    }
}

#[test]
fn stopping_whyslow_leaves_the_job_running() {
    let sandbox = Sandbox::new(&["hot", "refuse"]);
    let mut whyslow = sandbox.start("./refuse perf whyslow run -- ./hot stop");
    sandbox.await_file("started");
    whyslow.signal(Signal::SIGSTOP);
    wait_until("whyslow has stopped", || is_stopped(whyslow.pid()));
    sandbox.touch("stop");
    wait_until("the job finishes", || whyslow.stdout() == "rendered\n");
    whyslow.signal(Signal::SIGCONT);
    assert!(whyslow.finish().status.success());
}

#[test]
fn killing_the_helper_loses_neither_the_job_nor_its_status() {
    let sandbox = Sandbox::new(&["sleeper"]);
    let mut whyslow = sandbox.start("whyslow run -- sh -c './sleeper stop; exit 7'");
    let (helper, _) = helper_and_job(&whyslow, "sh");
    kill(helper, Signal::SIGKILL).unwrap();
    wait_until("the helper ends", || has_ended(helper));
    sandbox.touch("stop");
    assert_eq!(whyslow.finish().status.code(), Some(7));
}

#[test]
fn a_crash_of_whyslow_changes_neither_the_job_nor_its_status() {
    let sandbox = Sandbox::new(&["sleeper"]);
    let mut whyslow = sandbox.start("whyslow run -- sh -c './sleeper stop; exit 7'");
    let catches_sigill = |mask: u64| mask & (1 << (Signal::SIGILL as i32 - 1)) != 0;
    wait_until("the job is watched", || {
        u64::from_str_radix(&status_of(whyslow.pid(), "SigCgt"), 16).is_ok_and(catches_sigill)
    });
    whyslow.signal(Signal::SIGILL);
    wait_until("the crash is reported", || whyslow.stderr().contains("has crashed"));
    sandbox.touch("stop");
    assert_eq!(whyslow.finish().status.code(), Some(7));
}

#[test]
fn the_helper_cannot_be_mistaken_for_the_job() {
    let outcome = Sandbox::new(&[]).check("whyslow run -- sh -c 'cat /proc/$PPID/cmdline'");
    assert_eq!(outcome.stdout.trim_end_matches('\0'), "whyslow-helper");
}

#[test]
fn an_orphan_is_reaped_and_a_daemon_is_not_waited_for() {
    let sandbox = Sandbox::new(&["sleeper"]);
    let orphan = "(sleep 0.1 & echo $! >orphan); while test -e /proc/$(cat orphan); do sleep 0.05; done";
    sandbox.check(&format!("whyslow run -- sh -c '{orphan}; ./sleeper never &'"));
}
