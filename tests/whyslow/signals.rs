//! Each signal reaches the job once, however it was sent, and the report is still written.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::Signal::{self, SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGUSR1};
use nix::sys::signal::{kill, killpg};

use crate::sandbox::{Process, Sandbox, helper_and_job, is_stopped, status_of, wait_until};

struct Listener {
    whyslow: Process,
    terminal: Option<PtyMaster>,
    expected: String,
    sandbox: Sandbox,
}

impl Listener {
    /// whyslow leads a session whose terminal is a new pty.
    fn start(job_arguments: &str) -> Self {
        let sandbox = Sandbox::new(&["signals"]);
        let terminal = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
        let name = ptsname_r(&terminal).unwrap();
        let input = File::options().read(true).custom_flags(OFlag::O_NOCTTY.bits()).open(name).unwrap();
        let line = format!("setsid --ctty whyslow run --json report.json -- ./signals {job_arguments}");
        let whyslow = Process::spawn(sandbox.command(&line).stdin(input));
        sandbox.await_file("started");
        Self { whyslow, terminal: Some(terminal), expected: String::new(), sandbox }
    }

    /// whyslow is held until the job has had any copy that goes straight to it, so that two cannot merge into one.
    fn expect(&mut self, signal: Signal, is_direct: bool, send: impl FnOnce(&mut Self)) {
        self.expected += &format!("{}\n", signal as i32);
        if is_direct {
            self.whyslow.signal(Signal::SIGSTOP);
            wait_until("whyslow has stopped", || is_stopped(self.whyslow.pid()));
        }
        send(self);
        wait_until("the job has the signal", || self.sandbox.read("signals.log").len() >= self.expected.len());
        self.whyslow.signal(SIGCONT);
        wait_until("whyslow has taken it", || status_of(self.whyslow.pid(), "ShdPnd").trim_matches('0').is_empty());
    }

    fn type_ctrl_c(&mut self) {
        self.terminal.as_mut().unwrap().write_all(b"\x03").unwrap();
    }

    fn check(mut self) {
        let last = format!("kill -RTMAX {}", self.whyslow.pid());
        assert!(Command::new("bash").args(["-c", &last]).status().unwrap().success());
        let outcome = self.whyslow.finish();
        assert!(outcome.status.success(), "{outcome:?}");
        assert_eq!(self.sandbox.read("signals.log"), self.expected);
        assert_eq!(self.sandbox.json("report.json")["complete"], true);
    }
}

#[test]
fn signals_for_whyslow_are_forwarded() {
    let mut listener = Listener::start("");
    for signal in [SIGTERM, SIGHUP, SIGINT, SIGUSR1, SIGTERM] {
        listener.expect(signal, false, |listener| listener.whyslow.signal(signal));
    }
    listener.check();
}

#[test]
fn signals_for_the_group_arrive_once() {
    let mut listener = Listener::start("");
    for signal in [SIGHUP, SIGTERM] {
        listener.expect(signal, true, |listener| killpg(listener.whyslow.pid(), signal).unwrap());
    }
    listener.expect(SIGTERM, false, |listener| listener.whyslow.signal(SIGTERM));
    listener.check();
}

#[test]
fn ctrl_c_arrives_once() {
    let mut listener = Listener::start("");
    listener.expect(SIGINT, true, Listener::type_ctrl_c);
    listener.check();
}

#[test]
fn ctrl_c_reaches_a_job_that_made_its_own_group() {
    let mut listener = Listener::start("own-group");
    listener.expect(SIGINT, false, Listener::type_ctrl_c);
    listener.check();
}

#[test]
fn closing_the_terminal_hangs_up_the_job() {
    let mut listener = Listener::start("");
    listener.expect(SIGHUP, false, |listener| listener.terminal = None);
    listener.check();
}

#[test]
fn a_terminated_job_still_gets_its_report() {
    let sandbox = Sandbox::new(&["hot"]);
    let mut whyslow = sandbox.start("whyslow run --json report.json -- ./hot never");
    sandbox.await_file("started");
    whyslow.signal(SIGTERM);
    let outcome = whyslow.finish();
    assert_eq!(outcome.signal(), Some(SIGTERM));
    assert!(outcome.stderr.contains("Saved in"), "{outcome:?}");
    assert_eq!(sandbox.json("report.json")["command"][0], "./hot");
}

#[test]
fn job_control_stops_and_continues_both() {
    let sandbox = Sandbox::new(&["hot", "refuse"]);
    let mut whyslow = sandbox.start("./refuse perf whyslow run -- ./hot stop");
    let (helper, job) = helper_and_job(&whyslow, "hot");
    killpg(whyslow.pid(), SIGTSTP).unwrap();
    wait_until("both have stopped", || is_stopped(whyslow.pid()) && is_stopped(job));
    assert!(!is_stopped(helper));
    killpg(whyslow.pid(), SIGCONT).unwrap();
    sandbox.touch("stop");
    assert_eq!(whyslow.finish().stdout, "rendered\n");
}

#[test]
fn a_job_that_someone_else_stops_stays_stopped() {
    let sandbox = Sandbox::new(&["hot", "refuse"]);
    let mut whyslow = sandbox.start("./refuse perf whyslow run --budget 50 -- ./hot stop");
    let (_, job) = helper_and_job(&whyslow, "hot");
    for _ in 0..50 {
        kill(job, Signal::SIGSTOP).unwrap();
        wait_until("the job has stopped", || is_stopped(job));
        kill(job, SIGCONT).unwrap();
        wait_until("the job runs", || status_of(job, "State").starts_with('R'));
    }
    sandbox.touch("stop");
    assert!(whyslow.finish().status.success());
}
