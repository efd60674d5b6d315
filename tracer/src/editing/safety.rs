//! Which processes must be left alone.

use std::fs::{self, File};
use std::io::Read;

use nix::libc;
use nix::unistd::Pid;

use super::Fault;
use crate::sys::tracing;
use crate::task;

const ELF_64_BIT: &[u8; 5] = b"\x7fELF\x02";

/// Refuses a process in which nothing can be patched safely.
pub fn check_safety(pid: u32) -> Result<(), Fault> {
    let folder = task::folder(pid)?;
    let mut header = [0; ELF_64_BIT.len()];
    File::open(folder.join("exe"))?.read_exact(&mut header)?;
    if &header != ELF_64_BIT {
        return refuse("it is a 32-bit program, and only 64-bit code can be patched");
    }
    let status = fs::read(folder.join("status"))?;
    let has_shadow_stack = |line: &str| line.starts_with("x86_Thread_features:") && line.contains("shstk");
    if String::from_utf8_lossy(&status).lines().any(has_shadow_stack) {
        return refuse("it runs with a shadow stack, which a call that is moved to a trampoline would violate");
    }
    let pid = Pid::from_raw(pid.cast_signed());
    let parent = task::status(pid, "PPid", 10).map(|parent| Pid::from_raw(parent as i32));
    if parent.is_some_and(|parent| tracing::shares_memory(pid, parent)) {
        // A child of `vfork`, whose parent's threads would run on through the edits.
        return Err(Fault::Busy);
    }
    task::threads(pid).into_iter().try_for_each(|tid| filters_of(tid).map(drop))
}

/// How many seccomp filters a thread has. They are ours, as far as can be told: a filter cannot be read without root.
pub(super) fn filters_of(tid: Pid) -> Result<u64, Fault> {
    let count = |tid| task::status(tid, "Seccomp_filters", 10);
    match task::status(tid, "Seccomp", 10).map(|mode| mode as u32) {
        None | Some(libc::SECCOMP_MODE_DISABLED) => Ok(0),
        Some(libc::SECCOMP_MODE_STRICT) => {
            refuse("it is in strict seccomp mode, where setting up a probe would kill it")
        }
        Some(_) => match (count(tid), count(Pid::this())) {
            (Some(theirs), Some(ours)) if theirs <= ours => Ok(theirs),
            _ => refuse("it has a seccomp filter of its own, which might kill it for setting up a probe"),
        },
    }
}

pub(super) fn refuse<T>(reason: &str) -> Result<T, Fault> {
    Err(Fault::Unsafe(reason.to_owned()))
}
