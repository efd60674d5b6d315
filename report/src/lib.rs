//! The text and JSON reports of a run.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod deadlock;
mod finding;
mod json;
pub mod names;
mod opening;
mod page;
mod place;
mod story;
mod text;
mod timing;
pub mod words;

pub use finding::progress_line;
pub use json::json;
pub use page::{Line, Tone};
pub use text::{TextOptions, lines, text};
