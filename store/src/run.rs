//! What a run file holds.

use serde::{Deserialize, Serialize};
use whyslow_consultant::View;

/// A job and all that the search knows of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub info: RunInfo,
    pub view: View,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunInfo {
    pub command: Vec<String>,
    pub pid: Option<u32>,
    /// The job was already running when the search began.
    pub attached: bool,
    pub host: String,
    pub started_unix_s: u64,
    /// False while the search goes on, and for ever if it was cut short.
    pub complete: bool,
    /// Known only for a job that whyslow launched and saw end.
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
}
