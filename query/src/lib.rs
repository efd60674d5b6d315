//! SQL over any number of runs. Each run is loaded as for a report, and its rows are copied to a database in memory,
//! so the statement never meets a run file or its schema.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod answer;
mod database;
mod error;
mod views;

pub use answer::Answer;
pub use database::query;
pub use error::Error;
pub use views::catalogue;
