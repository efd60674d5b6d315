//! Starting other programs from threads that block signals.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::SigSet;

pub(crate) fn unblock_signals_in(command: &mut Command) -> &mut Command {
    // SAFETY: setting the signal mask is async-signal-safe, and nothing is allocated.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }
}
