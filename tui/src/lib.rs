//! The terminal UI, as a state machine that draws on any ratatui back end.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod app;
mod chart;
mod chrome;
mod cursor;
mod findings;
mod grid;
mod mpi;
mod orders;
mod output;
mod pane;
mod panes;
mod plain;
mod probes;
mod search;
mod source;
mod theme;
mod timeline;

pub use app::App;
pub use orders::{Control, Options, Order, Parting, Progress};
