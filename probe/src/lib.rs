//! Counts, times and logs calls in a running process of the same user, without root.
//!
//! A probe is a jump, patched into the process's code, to a trampoline that counts in shared memory. No tracer stays
//! attached. The code is restored when the [`Process`] is dropped, or when this program dies.
//!
//! ```no_run
//! use whyslow_probe::{Action, Process};
//!
//! let mut process = Process::attach(1234)?;
//! let probe = process.insert(&process.find("malloc")?, Action::default())?;
//! std::thread::sleep(std::time::Duration::from_secs(1));
//! println!("{} calls", process.read(probe).hits);
//! # Ok::<(), whyslow_probe::Error>(())
//! ```

#![warn(missing_docs)]

mod applying;
mod arena;
mod error;
mod function;
mod gate;
mod helper;
mod insertion;
mod module;
mod process;
mod sys;

pub use whyslow_patch::{Action, IS_AVAILABLE, Log, LogEntry, Place, Refusal, Timing, Totals, Value};

pub use self::error::Error;
pub use self::gate::{Arrival, Event};
pub use self::helper::Helper;
pub use self::module::{Module, Point};
pub use self::process::{ProbeId, Process};
