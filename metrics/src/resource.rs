//! The machine hierarchy (host, process, thread) and the objects that threads wait on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Frame, Function, Ranks, State};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostId(pub u32);

impl HostId {
    /// Of ranks that were folded into one, and run on more than one host.
    pub const SEVERAL: Self = Self(u32::MAX);
}

/// Numbered by the collector and never used twice, as pids are. It survives an exec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId(pub u64);

/// Numbered by the collector and never used twice, as tids are. An exec starts a new thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub id: ThreadId,
    pub process: ProcessId,
    /// The parent process, if it is part of the job.
    pub parent: Option<ProcessId>,
    pub pid: u32,
    pub tid: u32,
    pub process_name: String,
    pub name: String,
    pub host: HostId,
    /// Empty unless its process is an MPI rank. With several, it stands for the same thread in each of them: its times
    /// and counts are their sums, and each sighting is of one of them, drawn at random.
    pub ranks: Ranks,
    /// Its process only starts ranks and carries their output, and is no part of the verdict.
    pub is_launcher: bool,
}

impl Thread {
    pub fn is_main(&self) -> bool {
        self.pid == self.tid
    }
}

/// An index into the run's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LaneId(pub u16);

/// What the search keeps of a thread. A job can have any number of threads, so those that are brief, idle or too
/// many share one lane for each command name, and that lane has no pid or tid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    pub host: HostId,
    pub process: String,
    pub pid: Option<u32>,
    pub thread: Option<String>,
    pub tid: Option<u32>,
    /// What it was last seen doing.
    #[serde(default)]
    pub latest: Option<LatestCall>,
    /// Its thread has exited.
    #[serde(default)]
    pub ended: bool,
    /// With several, it stands for the same thread in each of them, and has no pid or tid.
    #[serde(default, skip_serializing_if = "Ranks::is_empty")]
    pub ranks: Ranks,
    #[serde(default)]
    pub is_launcher: bool,
}

impl Lane {
    /// Whether it is one thread, or the same thread in ranks that behave alike, and not a pool of unrelated ones.
    pub fn is_distinct(&self) -> bool {
        self.tid.is_some() || !self.ranks.is_empty()
    }
}

/// Where a lane spent most of its latest batch that had a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LatestCall {
    pub state: State,
    /// The innermost frame outside the runtimes.
    pub frame: Option<Arc<Frame>>,
    /// The runtime function that it called, such as `fsync`.
    pub call: Option<Arc<Function>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectKind {
    /// A mutex, condition variable, semaphore or the like.
    Lock,
    File,
    Socket,
    Pipe,
    Process,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Object {
    pub kind: ObjectKind,
    /// A lock's symbol or address, a file's path, a socket's peer (address or path), or a command name.
    pub name: String,
    /// The command name of the process at the other end of a socket or pipe, where it can be seen.
    pub peer: Option<String>,
}
