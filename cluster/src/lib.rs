//! Folds the ranks of a large job, and joins the batches of many hosts into one stream.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod fold;
mod merge;
pub mod wire;

pub use fold::{FRONT_END_UNITS, Folder, HOST_UNITS};
pub use merge::Merger;
