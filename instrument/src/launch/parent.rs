//! The helper process as the job's parent: it forks the job, reaps its orphans and relays its wait status.

use std::ffi::{CString, OsString};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use whyslow_tracer::process::{self, Change};
use whyslow_tracer::{Channel, LAUNCHED, service};

use super::{send_number, streams};
use crate::stand_in;
use crate::sys::inheritance;

const NEVER_STARTED: i32 = 125;

/// It lives as long as the job even if whyslow does not, since a job may have asked for a signal at its parent's death.
pub(super) fn run(
    command: &[CString],
    variables: Vec<(OsString, OsString)>,
    is_attended: bool,
    gate: UnixStream,
    mut news: UnixStream,
    channel: Channel,
) -> i32 {
    let _ = prctl::set_child_subreaper(true);
    let job = match process::fork(move || exec_when_released(command, variables, is_attended, gate)) {
        Ok(job) => job,
        Err(error) => {
            let _ = send_number(&mut news, -error.raw_os_error().unwrap_or(Errno::EAGAIN as i32));
            return NEVER_STARTED;
        }
    };
    service::become_helper(&[news.as_raw_fd(), channel.as_raw_fd()]);
    LAUNCHED.get_or_init(|| job);
    service::serve_in_background(channel);
    let _ = send_number(&mut news, job.as_raw());
    if let Some(status) = reap_orphans_until_end_of(job) {
        let _ = send_number(&mut news, status.into_raw());
        let _closed = news.read(&mut [0]);
        process::reap(job);
    }
    service::exit_when_idle()
}

fn exec_when_released(
    command: &[CString],
    variables: Vec<(OsString, OsString)>,
    is_attended: bool,
    mut gate: UnixStream,
) -> i32 {
    let Ok(output) = streams::receive_output(&mut gate) else { return NEVER_STARTED };
    let error = if is_attended && let Err(error) = streams::leave_terminal(&output) {
        error
    } else {
        inheritance::restore();
        let Err(error) = stand_in::exec(command, variables);
        error
    };
    let _ = send_number(&mut gate, Errno::try_from(error).unwrap_or(Errno::EIO) as i32);
    NEVER_STARTED
}

/// Sleeps on SIGCHLD rather than in a wait, which every ptrace stop of the job would wake.
fn reap_orphans_until_end_of(job: Pid) -> Option<ExitStatus> {
    loop {
        match process::peek(WaitPidFlag::WNOHANG | WaitPidFlag::__WNOTHREAD).ok()? {
            Some((pid, Change::Ended(status))) if pid == job => return Some(status),
            Some((orphan, Change::Ended(_))) => _ = process::reap(orphan),
            // A stop hides the children behind it, until the thread that asked for it has dealt with it.
            Some((_, Change::Trapped { .. })) => thread::sleep(Duration::from_millis(1)),
            None => _ = SigSet::from(Signal::SIGCHLD).wait(),
        }
    }
}
