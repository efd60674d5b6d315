//! A run in the formats of other tools, with a module for each.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod cells;
mod csv;
mod events;
mod folded;
mod labels;
mod paths;
mod pprof;
mod sddf;
mod tau;
mod trace;

pub use crate::csv::csv;
pub use folded::folded;
pub use pprof::pprof;
pub use sddf::sddf;
pub use tau::tau;
pub use trace::trace;
