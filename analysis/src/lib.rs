//! Tables and totals that are derived from a run, for the terminal UI, the reports and the exports.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod cost;
mod duration;
mod functions;
mod histograms;
mod lines;
mod source;

pub use cost::{Cost, Costs, Threads, sound_rows};
pub use duration::read_duration;
pub use functions::{FunctionTable, FunctionTimes, Spread, Times};
pub use lines::{LineCost, costly_files, line_costs};
pub use source::{Freshness, SourceFile, open_regular};

pub mod compare;
pub mod events;
pub mod messages;
pub mod probes;
pub mod ranks;
pub mod resources;
pub mod timeline;
