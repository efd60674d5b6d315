//! What an editor asks of the helper, and what it is answered.

use std::io;
use std::ops::Range;
use std::time::Duration;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use crate::maps::{self, Mapping};

/// The inode of some shared memory. Only the process that it was mapped in and its forks have it, until they exec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Marker(pub u64);

impl Marker {
    pub(super) const FILE_NAME: &str = "whyslow";

    pub fn is_in(self, pid: u32) -> bool {
        Self::all_in(pid).contains(&self)
    }

    pub(super) fn all_in(pid: u32) -> Vec<Self> {
        let is_ours = |it: &Mapping| it.is_shared && it.path.to_string_lossy().ends_with(Self::FILE_NAME);
        maps::read(pid).into_iter().flatten().filter(is_ours).map(|it| Self(it.inode)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    /// Never writable by the process. It goes at exactly this address.
    Code(u64),
    /// Private, and zero in a forked child.
    Scratch,
    /// Backed by the step's one file, so a step may have only one such region.
    Shared,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Region {
    pub usage: Usage,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub address: u64,
    pub original: Vec<u8>,
    pub replacement: Vec<u8>,
}

impl Edit {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.original.len() as u64
    }
}

/// All the edits of one function. It replaces any other patch of that function, even one inherited by a fork.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    pub function: u64,
    pub trampoline: Range<u64>,
    /// Made in order, and undone in reverse.
    pub edits: Vec<Edit>,
    /// Where a thread inside an edit continues as the patch goes in. Elsewhere inside one, it must run on first.
    pub on_insertion: Vec<(u64, u64)>,
    pub on_removal: Vec<(u64, u64)>,
    /// Where the trampoline jumps back into the function.
    pub rejoins: Vec<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    Map { pid: u32, regions: Vec<Region> },
    Insert { pid: u32, marker: Marker, writes: Vec<(u64, Vec<u8>)>, patches: Vec<Patch> },
    Withdraw { marker: Marker, functions: Option<Vec<u64>> },
    CatchExec { tid: u32, is_persistent: bool },
    AwaitExec { tid: u32, patience: Duration },
    Release { pid: u32 },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Mapped(Vec<u64>),
    Inserted(Vec<Result<(), Fault>>),
    Held(Option<u32>),
    Done,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) answer: Result<Answer, Fault>,
    /// The longest for which the step held a process's threads at once.
    pub(super) pause: Duration,
}

/// Each reads as a clause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("the process has ended, or runs another program now")]
    Gone,
    #[error("ptrace is refused (`whyslow doctor` says how to allow it)")]
    Denied,
    #[error("process {0} is already tracing it")]
    Traced(u32),
    #[error("a thread did not stop in time, or stayed in the code that was to change")]
    Busy,
    #[error("its code in memory is not that of its file: it has been patched or unloaded")]
    Changed,
    #[error("{0}")]
    Unsafe(String),
    #[error("the helper process that stops threads has been killed, or does not answer")]
    HelperGone,
    #[error("{}", Errno::from_raw(*.0).desc())]
    System(i32),
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::ESRCH | Errno::ENOENT => Self::Gone,
            Errno::EACCES => Self::Denied,
            _ => Self::System(errno as i32),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::Gone, |errno| Errno::from_raw(errno).into())
    }
}
