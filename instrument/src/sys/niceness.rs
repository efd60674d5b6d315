//! A thread's niceness, which nix cannot set.

use nix::errno::Errno;
use nix::libc;

pub(crate) fn set(tid: u32, nice: i32) -> nix::Result<()> {
    // SAFETY: `setpriority` touches no memory.
    Errno::result(unsafe { libc::setpriority(libc::PRIO_PROCESS, tid, nice) }).map(drop)
}
