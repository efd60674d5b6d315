//! Tables and totals that are derived from a run, for the terminal UI, the reports and the exports.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]
