//! Internal to whyslow: planning and assembling probes. No process is touched here.
//!
//! [`Plan::new`] chooses which instructions of one function make way for jumps, or gives a [`Refusal`].
//! [`Plan::assemble`] gives the [`Patch`] for one process: a trampoline, and the edits that lead to it.
//! [`Layout`] says how much memory a probe needs, and reads what it has gathered.
//!
//! Plans of different functions never edit the same byte. Trampolines keep every register, the flags and the red zone,
//! make no system call, never wait and need nothing from whyslow.

#![forbid(unsafe_code)]

mod action;
mod body;
mod hooks;
mod layout;
mod patch;
mod plan;
mod refusal;
mod snippet;
mod trampoline;
mod window;

pub use action::{Action, Place, Value};
pub use layout::{Layout, Log, LogCursor, LogEntry, Timing, Totals};
pub use patch::{Addresses, Edit, Memory, Patch, Resume};
pub use plan::Plan;
pub use refusal::Refusal;

/// Whether this processor's code can be patched. If not, every plan is refused.
pub const IS_AVAILABLE: bool = cfg!(target_arch = "x86_64");
