//! The on-line search, as a state machine with no clock and no I/O.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod view;

pub use view::*;
