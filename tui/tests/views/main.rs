//! The views, as their users see them. After a deliberate change, run with `INSTA_UPDATE=always` and read the diff.

mod chrome;
mod findings;
mod grid;
mod harness;
mod output;
mod playback;
mod probes;
mod runs;
mod search;
mod source;
mod timeline;
