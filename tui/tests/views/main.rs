//! The views, as their users see them. After a deliberate change, run with `INSTA_UPDATE=always` and read the diff.

mod chrome;
#[path = "../../../report/tests/reports/cluster.rs"]
mod cluster;
mod findings;
mod grid;
mod harness;
mod mpi;
mod output;
mod playback;
mod probes;
mod runs;
mod search;
mod source;
mod timeline;
