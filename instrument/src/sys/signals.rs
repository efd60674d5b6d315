//! Signal dispositions, and sending signals by number, since nix has no names for the real-time ones.

use std::{mem, ptr};

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::Pid;

#[derive(Clone, Copy)]
pub(crate) enum Disposition {
    Default,
    Ignored,
    /// For SIGCHLD: sent when a child ends, but not when it stops.
    EndingsOnly,
}

pub(crate) fn set_disposition(signal: Signal, disposition: Disposition) {
    let (handler, flags) = match disposition {
        Disposition::Default => (SigHandler::SigDfl, SaFlags::empty()),
        Disposition::Ignored => (SigHandler::SigIgn, SaFlags::empty()),
        Disposition::EndingsOnly => (SigHandler::SigDfl, SaFlags::SA_NOCLDSTOP),
    };
    // SAFETY: no function is installed, and the previous handler is not looked at.
    let _ = unsafe { sigaction(signal, &SigAction::new(handler, flags, SigSet::empty())) };
}

pub(crate) fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only writes the old one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal as i32, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// As in `kill`, a negative `target` is a process group.
pub(crate) fn send(target: Pid, signal: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(target.as_raw(), signal) };
}

fn set_of(signal: i32) -> libc::sigset_t {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: `set` is initialised, and a number out of range is refused.
    unsafe { libc::sigaddset(&mut set, signal) };
    set
}

/// Takes a blocked signal if it is pending, and says whether it was.
pub(crate) fn take_pending(signal: i32) -> bool {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the timeout are valid, and a null `info` is allowed.
    unsafe { libc::sigtimedwait(&set_of(signal), ptr::null_mut(), &at_once) == signal }
}

/// Takes the signal's default action. It returns where that is not fatal, as in the first process of a container.
pub(crate) fn raise_unhandled(signal: i32) {
    // SAFETY: no function is installed, the set is valid, and a null old mask is allowed.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of(signal), ptr::null_mut());
        libc::raise(signal);
    }
}
