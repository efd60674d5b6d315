//! What a run file holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};
use whyslow_consultant::View;

use crate::{Conduct, GivenCommand};

/// A job and all that the search knows of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub info: RunInfo,
    pub view: View,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The file that the job's output was sent to in place of the terminal.
    #[serde(default, serialize_with = "lossy_path")]
    pub output: Option<PathBuf>,
    /// The costliest source files, by their paths in the debug information.
    #[serde(default)]
    pub sources: BTreeMap<String, SourceNote>,
    /// The user's labels, such as `threads=8`.
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contract: Option<Conduct>,
    /// The first ones, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<GivenCommand>,
}

/// A source file as it was when the search first met it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceNote {
    /// A hash of the content.
    pub fingerprint: String,
    /// It had been written after the module that was built from it.
    pub newer_than_module: bool,
    /// The lines around findings, with their numbers.
    pub excerpt: BTreeSet<(u32, String)>,
}

/// A path that is not UTF-8 must not keep a run from being saved.
fn lossy_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
}
