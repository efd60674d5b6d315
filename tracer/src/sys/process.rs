//! Forking, waiting for children, and closing descriptors that no Rust value owns.

use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::{fs, io, mem};

use nix::errno::Errno;
use nix::libc;
use nix::sys::wait::WaitPidFlag;
use nix::unistd::{ForkResult, Pid};

/// Runs `body` in a new process, which exits with the status that it returns. Call it before starting any thread.
pub fn fork(body: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: callers have no other thread that could hold a lock, and the child never returns into its parent's code.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => exit_now(catch_unwind(AssertUnwindSafe(body)).unwrap_or(libc::EXIT_FAILURE)),
    }
}

/// Exits without running destructors or flushing buffers, which in a forked child are the parent's.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

fn open_descriptors() -> Vec<RawFd> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// For a child of [`fork`], where the parent's value that owns the descriptor is never used or dropped.
pub fn close_in_child(descriptor: RawFd) {
    // SAFETY: as above, nothing in this process uses the descriptor again.
    unsafe { libc::close(descriptor) };
}

/// The same for every other descriptor.
pub fn close_all_but(kept: &[RawFd]) {
    open_descriptors().into_iter().filter(|descriptor| !kept.contains(descriptor)).for_each(close_in_child);
}

/// The descriptors above the standard three that this process was started with.
pub struct InheritedDescriptors(Vec<RawFd>);

impl InheritedDescriptors {
    /// Call it early: it knows them by their lack of close-on-exec, which the standard library always sets.
    pub fn find() -> Self {
        // SAFETY: F_GETFD only reads a flag.
        let survives_exec = |descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } == 0;
        Self(open_descriptors().into_iter().filter(|&fd| fd > libc::STDERR_FILENO && survives_exec(fd)).collect())
    }

    pub fn close(self) {
        for descriptor in self.0 {
            // SAFETY: it was inherited, so no value in this process owns it.
            unsafe { libc::close(descriptor) };
        }
    }
}

/// What happened to a child or a tracee. Unlike nix's `WaitStatus`, it can hold a real-time signal.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Ended(ExitStatus),
    /// A ptrace stop. `event` is a `PTRACE_EVENT_*`, or 0.
    Trapped {
        signal: i32,
        event: i32,
    },
}

/// The next change in any child or tracee of this thread, which is left to be seen again until it is reaped or resumed.
pub fn peek(flags: WaitPidFlag) -> Result<Option<(Pid, Change)>, Errno> {
    peek_at(None, flags)
}

/// The same for just one, if it is given.
pub(crate) fn peek_at(tid: Option<Pid>, flags: WaitPidFlag) -> Result<Option<(Pid, Change)>, Errno> {
    let (kind, id) = tid.map_or((libc::P_ALL, 0), |tid| (libc::P_PID, tid.as_raw().cast_unsigned()));
    let flags = flags | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    // SAFETY: all zeroes is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
    // SAFETY: `info` is valid for the kernel to write.
    while let Err(errno) = Errno::result(unsafe { libc::waitid(kind, id, &mut info, flags.bits()) }) {
        if errno != Errno::EINTR {
            return Err(errno);
        }
    }
    // SAFETY: `waitid` fills in the fields of SIGCHLD, or leaves them zero.
    let (pid, status) = unsafe { (info.si_pid(), info.si_status()) };
    let change = match info.si_code {
        libc::CLD_EXITED => Change::Ended(ExitStatus::from_raw(status << 8)),
        libc::CLD_KILLED | libc::CLD_DUMPED => Change::Ended(ExitStatus::from_raw(status)),
        _ => Change::Trapped { signal: status & 0xff, event: status >> 8 },
    };
    Ok((pid != 0).then_some((Pid::from_raw(pid), change)))
}

/// Collects a child that has ended, and says whether it had.
pub fn reap(pid: Pid) -> bool {
    // SAFETY: a null status pointer is allowed.
    unsafe { libc::waitpid(pid.as_raw(), std::ptr::null_mut(), libc::WNOHANG | libc::__WALL) != 0 }
}
