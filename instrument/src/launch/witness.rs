//! A signal does not say whether it was sent to one process or to its whole group, as a shell sends SIGHUP when its
//! terminal closes. The witness is an idle process in the job's group: what it also received, the job has received.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::unistd::Pid;
use whyslow_tracer::{process, title};

use super::{receive_number, send_number};
use crate::sys::signals;

const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Witness(UnixStream);

impl Witness {
    /// The process ends when this value is dropped, or whyslow ends.
    pub(super) fn fork() -> io::Result<(Self, Pid)> {
        let (ours, mut theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        let pid = process::fork(move || {
            let _ = SigSet::all().thread_block();
            title::set(c"whyslow-witness");
            process::close_all_but(&[theirs.as_raw_fd()]);
            while let Ok(signal) = receive_number(&mut theirs) {
                let _ = send_number(&mut theirs, if signals::take_pending(signal) { signal } else { 0 });
            }
            0
        })?;
        Ok((Self(ours), pid))
    }

    /// The kernel signals a group's newest member first, so by the time whyslow has a signal the witness has it too.
    pub(super) fn also_received(&mut self, signal: i32) -> bool {
        send_number(&mut self.0, signal).and_then(|()| receive_number(&mut self.0)).is_ok_and(|seen| seen == signal)
    }
}
