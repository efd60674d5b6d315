//! The catalogue of hypotheses and their advice. The hypotheses themselves are data, in `catalogue.toml`
//! and in the user's own file.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod catalogue;
mod file;
mod hypothesis;
mod merge;
mod template;
mod values;

pub use catalogue::{Catalogue, HypothesisId};
pub use file::patterns;
pub use hypothesis::Hypothesis;
pub use template::{Fact, Facts};
