//! What is remembered of each function that has had probes.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use whyslow_patch::Refusal;
use whyslow_tracer::editing::{Edit, Patch};
use whyslow_tracer::task;

use crate::{Point, ProbeId};

/// A module may be unloaded, and another loaded in its place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FunctionKey {
    pub(crate) address: u64,
    inode: u64,
}

impl FunctionKey {
    pub(crate) fn of(point: &Point) -> Self {
        Self { address: point.function.wrapping_add(point.module.bias), inode: point.module.inode }
    }
}

pub(crate) struct Version {
    pub(crate) patch: Patch,
    pub(crate) code: Vec<u8>,
    pub(crate) is_written: bool,
    pub(crate) untimed: Option<Refusal>,
}

#[derive(Default)]
pub(crate) struct Function {
    pub(crate) in_place: Vec<ProbeId>,
    /// Those in place too.
    pub(crate) known: Vec<ProbeId>,
    /// The patch for each set of probes that it has had. They are used again, so that cycles do not grow the process.
    pub(crate) versions: HashMap<Vec<ProbeId>, Version>,
}

impl Function {
    pub(crate) fn untimed(&self) -> Option<&Refusal> {
        self.versions.get(&self.in_place)?.untimed.as_ref()
    }

    pub(crate) fn has_in(&self, probe: ProbeId, pid: u32) -> bool {
        let Ok(memory) = task::folder(pid).and_then(|folder| File::open(folder.join("mem"))) else { return false };
        let is_made = |edit: &Edit| {
            let mut bytes = vec![0; edit.replacement.len()];
            memory.read_exact_at(&mut bytes, edit.address).is_ok() && bytes == edit.replacement
        };
        self.in_place.contains(&probe)
            && self.versions.get(&self.in_place).is_some_and(|version| version.patch.edits.iter().all(is_made))
    }
}
