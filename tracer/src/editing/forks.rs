//! Finding the forks of a patched process, which may have left its family, without touching any other process.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::DirEntryExt;

use nix::unistd::Pid;

use crate::task::{self, Birth};

/// When each process began, by its pid and the inode of its folder in `/proc`, which a reused pid does not keep.
#[derive(Default)]
pub(super) struct Census(HashMap<(Pid, u64), u64>);

impl Census {
    /// `origin` itself, and the younger processes whose stack may start where its does.
    pub(super) fn likely_forks(&mut self, origin: Option<Birth>) -> Vec<Pid> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let keys =
            entries.filter_map(|entry| Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?), entry.ino())));
        let ticks = |key: (Pid, u64)| self.0.get(&key).copied().or_else(|| Some(task::birth(key.0)?.ticks));
        self.0 = keys.filter_map(|key| Some((key, ticks(key)?))).collect();
        let may_be_fork = |pid: Pid, ticks: u64| {
            origin.is_none_or(|origin| {
                let stacks = || origin.stack.zip(task::birth(pid)?.stack);
                ticks >= origin.ticks && stacks().is_none_or(|(ours, theirs)| ours == theirs)
            })
        };
        self.0.iter().filter(|((pid, _), ticks)| may_be_fork(*pid, **ticks)).map(|((pid, _), _)| *pid).collect()
    }
}
