//! Ties between processes that are not parent and child.

use std::os::fd::{FromRawFd, OwnedFd};

use nix::libc;

/// Lets that process and its descendants examine this one under Yama, even after an exec. Elsewhere it does nothing.
pub fn allow_tracing_by(pid: u32) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(pid), 0, 0, 0) };
}

/// A descriptor that is readable once the process has ended. It needs Linux 5.3.
pub fn end_of(pid: u32) -> Option<OwnedFd> {
    // SAFETY: the call takes only numbers.
    let descriptor = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
    // SAFETY: the descriptor is new, and nothing else owns it.
    (descriptor >= 0).then(|| unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}
