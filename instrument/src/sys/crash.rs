//! Outliving a crash. It must not become the job's exit status, so the thread that crashed is parked where it is.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// A stack overflow and a failed allocation end in one of these too.
const FATAL: [Signal; 5] = [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE, Signal::SIGABRT];
const NOTICE: &str = "whyslow has crashed, which does not affect the job. The run file holds what was last saved.\n";

static CRASHED: AtomicBool = AtomicBool::new(false);

/// Applies to every thread but the caller, which is left to end the process.
pub(crate) fn park_threads_that_crash() {
    let _ = SigSet::from_iter(FATAL).thread_block();
    let action = SigAction::new(SigHandler::Handler(park), SaFlags::SA_ONSTACK, SigSet::all());
    for signal in FATAL {
        // SAFETY: the handler uses only an atomic and calls that are safe in one, and never returns to the fault.
        let _ = unsafe { sigaction(signal, &action) };
    }
}

pub(crate) fn has_happened() -> bool {
    CRASHED.load(Ordering::Relaxed)
}

extern "C" fn park(_signal: i32) {
    if !CRASHED.swap(true, Ordering::Relaxed) {
        // SAFETY: the pointer and the length are those of a static string.
        unsafe { libc::write(libc::STDERR_FILENO, NOTICE.as_ptr().cast(), NOTICE.len()) };
    }
    loop {
        nix::unistd::pause();
    }
}
