//! The on-line search, as a state machine with no clock and no I/O.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod blame;
mod budget;
mod calls;
mod consultant;
mod cues;
mod efficiency;
mod events;
mod evidence;
mod explain;
mod findings;
mod gauges;
mod hosts;
mod lateness;
mod ledger;
mod log;
mod messages;
mod observer;
mod phases;
mod probes;
mod profile;
mod roster;
mod search;
mod sketch;
mod steer;
mod summary;
mod table;
mod timeline;
mod usage;
mod view;

pub use consultant::{Consultant, Input, Settings};
pub use gauges::{Gauge, Reading, Scope, Subject};
pub use probes::ProbeNews;
pub use steer::Steer;
pub use view::*;
