//! The terminal UI, as a state machine that draws on any ratatui back end.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod pane;
mod theme;
