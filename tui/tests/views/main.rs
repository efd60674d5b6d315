//! The views, as their users see them. After a deliberate change, run with `INSTA_UPDATE=always` and read the diff.

mod grid;
mod chrome;
mod harness;
mod playback;
mod runs;
mod search;
mod timeline;
mod findings;
mod output;
mod source;
