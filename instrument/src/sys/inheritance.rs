//! What whyslow was given by its parent, so that the job can be given the same.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` in place of closed standard streams. The C
//! library runs constructors earlier still, so one of those takes the record.

use std::sync::OnceLock;

use nix::libc;
use nix::sys::signal::{SigSet, Signal};

use super::signals::{self, Disposition};

/// The signals whose dispositions whyslow changes. Handlers need no undoing: exec resets them.
const CHANGED_SIGNALS: [Signal; 2] = [Signal::SIGPIPE, Signal::SIGCHLD];

struct Inheritance {
    mask: SigSet,
    ignored: [bool; CHANGED_SIGNALS.len()],
    closed_streams: [bool; 3],
}

static AT_START: OnceLock<Inheritance> = OnceLock::new();

// SAFETY: `.init_array` holds pointers to C functions, and `record` needs nothing from Rust's runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static CONSTRUCTOR: extern "C" fn() = record;

extern "C" fn record() {
    AT_START.get_or_init(|| Inheritance {
        mask: SigSet::thread_get_mask().unwrap_or_else(|_| SigSet::empty()),
        ignored: CHANGED_SIGNALS.map(signals::is_ignored),
        // SAFETY: F_GETFD only reads a flag.
        closed_streams: [0, 1, 2].map(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0),
    });
}

/// Puts it all back. For a forked child that is about to exec.
pub(crate) fn restore() {
    let Some(given) = AT_START.get() else { return };
    for (signal, ignored) in CHANGED_SIGNALS.into_iter().zip(given.ignored) {
        signals::set_disposition(signal, if ignored { Disposition::Ignored } else { Disposition::Default });
    }
    for (stream, _) in (0..).zip(given.closed_streams).filter(|&(_, closed)| closed) {
        // SAFETY: it is the runtime's `/dev/null`, and this process uses no standard stream before its exec.
        unsafe { libc::close(stream) };
    }
    let _ = given.mask.thread_set_mask();
}
