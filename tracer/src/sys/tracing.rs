//! The calls that the stopper needs and nix lacks.

use std::ffi::CString;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

/// Lets a stopped tracee go, with the signal that it was about to receive: a real-time one too, or 0 for none.
pub(crate) fn detach(tid: Pid, signal: i32) -> Result<(), Errno> {
    // SAFETY: this request takes a number, and touches none of our memory.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_DETACH, tid.as_raw(), 0usize, signal as usize) }).map(drop)
}

/// The kernel's name for the protocol of the socket at a `/proc/PID/fd/N` path, such as `TCPv6` or `UNIX-STREAM`.
pub(crate) fn socket_protocol(path: &str) -> Option<String> {
    let path = CString::new(path).ok()?;
    let mut name = [0u8; 64];
    // SAFETY: both strings end in a NUL, and the kernel writes at most `name.len()` bytes.
    let length = unsafe {
        libc::getxattr(path.as_ptr(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len())
    };
    let name = name.get(..usize::try_from(length).ok()?)?;
    Some(String::from_utf8_lossy(name).trim_end_matches('\0').to_owned())
}
