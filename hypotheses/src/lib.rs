//! The catalogue of hypotheses and their advice. The hypotheses themselves are data, in `catalogue.toml`.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod catalogue;
mod hypothesis;
mod template;

pub use catalogue::{Catalogue, HypothesisId};
pub use hypothesis::Hypothesis;
pub use template::{Fact, Facts};
