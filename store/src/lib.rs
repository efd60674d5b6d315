//! The run file: an SQLite database that holds one run, saved as the run goes.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod conduct;
mod error;
mod file;
mod follower;
mod grid;
mod load;
mod presence;
mod profile;
mod records;
mod run;
mod schema;
mod stored;

pub use conduct::{ActionRecord, Conduct, GivenCommand, RuleRecord, SensorChange, Unit};
pub use error::Error;
pub use file::RunFile;
pub use follower::Follower;
pub use load::load;
pub use run::{Ending, Run, RunInfo, SourceNote};
