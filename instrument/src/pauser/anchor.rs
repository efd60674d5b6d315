//! The kernel sends SIGHUP to a process group that is orphaned while any of it is stopped, so whyslow's death would
//! kill a paused job. A group is not orphaned while a member has a parent elsewhere in the session: the anchor is one.

use std::io::{self, PipeWriter, Read};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, setpgid};

use whyslow_tracer::process;

pub(super) struct Anchor {
    pid: Pid,
    /// The anchor ends when this is closed, as by the pauser's death.
    _rope: PipeWriter,
}

impl Anchor {
    pub(super) fn cast(group: Pid) -> Result<Self, Errno> {
        let errno = |error| Errno::try_from(error).unwrap_or(Errno::EAGAIN);
        let (mut end, rope) = io::pipe().map_err(errno)?;
        let idle = move || {
            process::close_all_but(&[end.as_raw_fd()]);
            end.read(&mut [0]).map_or(1, |_| 0)
        };
        let anchor = Self { pid: process::fork(idle).map_err(errno)?, _rope: rope };
        setpgid(anchor.pid, group)?;
        Ok(anchor)
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        // Ending inside the group could itself orphan it. Leaving is not checked.
        let _ = setpgid(self.pid, self.pid);
        let _ = kill(self.pid, Signal::SIGKILL).and_then(|()| waitpid(self.pid, None));
    }
}
