//! Internal to whyslow: the helper process that stops and changes threads.
//!
//! A tracer that is stopped or killed in mid-step freezes or disturbs the job. So all ptrace work is done by a helper
//! process that has no terminal, blocks every signal, and finishes its steps when whyslow ends.

mod arch;
pub mod editing;
pub mod maps;
mod remainder;
pub mod service;
mod step;
mod stopper;
mod sys;
pub mod task;
pub mod title;
mod wire;

pub use self::step::LAUNCHED;
pub use self::stopper::{Interrupted, StopError, Stopper};
pub use self::sys::process;
pub use self::wire::Channel;
