//! Pauses, resumes and ends a job at the user's word.
//!
//! A process of its own does it, so that a paused job is resumed however whyslow ends.

mod anchor;
mod tree;

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, chdir, getpgrp, getpid, setpgid};
use whyslow_tracer::{process, title};

use self::anchor::Anchor;
pub(crate) use self::tree::{Process, Tree};
use crate::launch::{receive_number, send_number};

const PATIENCE: Duration = Duration::from_secs(10);

const PAUSE: i32 = 1;
const RESUME: i32 = 2;
const TERMINATE: i32 = 3;

/// whyslow's end of that process. Dropping it resumes the job.
#[derive(Debug)]
pub struct Pauser {
    pid: Pid,
    channel: UnixStream,
}

impl Pauser {
    /// Call it before starting any thread.
    pub fn fork() -> io::Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        channel.set_read_timeout(Some(PATIENCE))?;
        let (whyslow, group) = (getpid(), getpgrp());
        Ok(Self { pid: process::fork(move || serve(theirs, whyslow, group).map_or(1, |()| 0))?, channel })
    }

    /// Call it once, before the rest. The job is `root`, the children of `reaper`, and all their descendants.
    pub fn aim(&mut self, root: u32, reaper: Option<u32>) -> io::Result<()> {
        [root, reaper.unwrap_or(0)].into_iter().try_for_each(|pid| send_number(&mut self.channel, pid.cast_signed()))
    }

    /// Stops all of the job or, on an error, none of it.
    pub fn pause(&mut self) -> io::Result<()> {
        self.order(PAUSE)
    }

    /// Continues the processes that [`Pauser::pause`] stopped.
    pub fn resume(&mut self) -> io::Result<()> {
        self.order(RESUME)
    }

    /// Resumes the job, and sends SIGTERM to its first process.
    pub fn terminate(&mut self) -> io::Result<()> {
        self.order(TERMINATE)
    }

    fn order(&mut self, order: i32) -> io::Result<()> {
        let answer = send_number(&mut self.channel, order).and_then(|()| receive_number(&mut self.channel));
        match answer.map(Errno::from_raw) {
            Ok(Errno::UnknownErrno) => Ok(()),
            Ok(Errno::EDEADLK) => Err(io::Error::new(ErrorKind::Deadlock, "whyslow itself is running inside it")),
            Ok(Errno::EPERM) => Err(io::Error::new(ErrorKind::PermissionDenied, "part of it belongs to another user")),
            Ok(errno) => Err(errno.into()),
            Err(_) => {
                // A late answer must not be taken for that of the next order.
                let _ = self.channel.shutdown(Shutdown::Both);
                Err(io::Error::other("whyslow-pauser has been killed or stopped; use `kill` instead"))
            }
        }
    }
}

impl Drop for Pauser {
    fn drop(&mut self) {
        let answers = self.resume().is_ok();
        let _ = self.channel.shutdown(Shutdown::Both);
        if answers {
            let _ = waitpid(self.pid, None);
        }
    }
}

fn serve(mut channel: UnixStream, whyslow: Pid, group: Pid) -> io::Result<()> {
    SigSet::all().thread_block()?;
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    title::set(c"whyslow-pauser");
    let _ = chdir("/");
    process::close_all_but(&[channel.as_raw_fd()]);
    let mut receive_process = || receive_number(&mut channel).map(|pid| Process::find(Pid::from_raw(pid)));
    let tree = Tree { root: receive_process()?, reaper: receive_process()?, whyslow };
    // Fields are dropped in order, so the anchor outlasts the pause.
    let mut pause = None;
    while let Ok(order) = receive_number(&mut channel) {
        drop(pause.take());
        let outcome = match order {
            PAUSE => Anchor::cast(group).and_then(|anchor| Ok((tree.stop()?, anchor))).map(|new| pause = Some(new)),
            TERMINATE => tree.root.ok_or(Errno::ESRCH).and_then(|root| root.signal(Signal::SIGTERM)),
            _ => Ok(()),
        };
        send_number(&mut channel, outcome.err().map_or(0, |errno| errno as i32))?;
    }
    Ok(())
}
