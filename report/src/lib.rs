//! The text, JSON, Markdown and HTML reports of a run.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

pub mod compare;
pub mod contract;
mod deadlock;
mod document;
pub mod events;
mod finding;
pub mod hosts;
mod html;
mod json;
mod markdown;
pub mod messages;
pub mod names;
mod opening;
mod page;
mod place;
pub mod probes;
pub mod ranks;
pub mod search;
pub mod stack;
mod story;
mod text;
mod timing;
pub mod words;

pub use finding::{progress_line, whose_time};
pub use html::html;
pub use json::{finding_json, json};
pub use markdown::markdown;
pub use page::{Line, Tone};
pub use text::{TextOptions, lines, live_text, text};
