//! A simulated job in virtual time, and a simulated collector that measures it as the real one would.
//!
//! Internal to whyslow: it exists to test the search where the true answer is known.
#![forbid(unsafe_code)]

mod host;
mod job;
mod lockstep;
mod machine;
mod probes;

pub use host::Host;
pub use job::{Job, Loop, Step};
pub use lockstep::Lockstep;
