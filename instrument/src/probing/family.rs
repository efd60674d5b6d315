//! The job's processes, and the files that each has loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use whyslow_structure::Program;

use super::timeouts;
use crate::agent::job::Tracer;
use crate::agent::proc::{self, Mapping};

const MOST_PROCESSES: usize = 4096;
const MOST_THREADS_READ: usize = 64;
const MOST_WAITS_READ: usize = 1024;
/// Each keeps its file open.
const MOST_PROGRAMS: usize = 512;

/// A file's code in one process.
#[derive(Clone)]
pub(crate) struct Loaded {
    pub program: Arc<Program>,
    /// What is added to the file's addresses.
    pub bias: u64,
}

#[derive(Default)]
pub(crate) struct Member {
    /// A thread that is alive, as the main one need not be.
    pub tid: u32,
    pub loaded: Vec<Loaded>,
    mappings: Vec<Mapping>,
}

pub(crate) struct Family {
    pub members: BTreeMap<u32, Member>,
    /// Every file that the job has been seen to load, in that order.
    pub programs: Vec<Arc<Program>>,
    pub root: u32,
    /// As in its `stat`, while the root is still a copy of whyslow.
    held_image: Option<(u64, u64)>,
    /// The process that inherits a launched job's orphans.
    reaper: Option<u32>,
    files: Tracer,
}

impl Family {
    pub(crate) fn new(root: u32, reaper: Option<u32>) -> Self {
        Self {
            members: [(root, Member::default())].into(),
            programs: Vec::new(),
            root,
            held_image: None,
            reaper,
            files: Tracer::new(),
        }
    }

    pub(super) fn pass_over_until_exec(&mut self) {
        self.held_image = image(self.root);
    }

    /// Looks at every process. Says whether any is new, or has other code than before.
    pub(super) fn refresh(&mut self) -> bool {
        let orphans = self.reaper.into_iter().flat_map(|reaper| proc::children(reaper, reaper));
        let mut queue: Vec<_> = self.members.keys().copied().chain(orphans).collect();
        let (mut seen, mut has_changed) = (BTreeSet::from([std::process::id()]), false);
        while let Some(pid) = queue.pop() {
            if seen.len() <= MOST_PROCESSES && seen.insert(pid) {
                has_changed |= self.refresh_member(pid);
                queue.extend(threads(pid).flat_map(|tid| proc::children(pid, tid)));
            }
        }
        has_changed
    }

    pub(crate) fn refresh_member(&mut self, pid: u32) -> bool {
        if pid == self.root && self.held_image.is_some() && self.held_image == image(pid) {
            return false;
        }
        let listing = |tid| Some((tid, proc::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty())?));
        let Some((tid, maps)) = listing(pid).or_else(|| threads(pid).find_map(listing)) else {
            self.members.remove(&pid);
            return false;
        };
        let mappings: Vec<_> = proc::code_mappings(&maps).filter(|mapping| mapping.inode != 0).collect();
        if let Some(member) = self.members.get_mut(&pid).filter(|member| member.mappings == mappings) {
            member.tid = tid;
            return false;
        }
        let mut loaded: Vec<_> = mappings.iter().filter_map(|mapping| self.load(tid, mapping)).collect();
        loaded.dedup_by(|a, b| a.bias == b.bias && Arc::ptr_eq(&a.program, &b.program));
        self.members.insert(pid, Member { tid, loaded, mappings });
        true
    }

    fn load(&mut self, tid: u32, mapping: &Mapping) -> Option<Loaded> {
        let module = self.files.module(tid, mapping)?;
        let start = mapping.offset..mapping.offset + (mapping.range.end - mapping.range.start);
        let is_mapped = |offset: u64, size: u64| offset < start.end && start.start < offset.saturating_add(size);
        let code =
            module.segments().find(|segment| segment.is_code && is_mapped(segment.file_offset, segment.file_size))?;
        let bias = (mapping.range.start.wrapping_sub(mapping.offset))
            .wrapping_sub(code.addresses.start.wrapping_sub(code.file_offset));
        let program = match self.programs.iter().find(|program| Arc::ptr_eq(program.module(), &module)) {
            Some(known) => known,
            None if self.programs.len() == MOST_PROGRAMS => return None,
            None => self.programs.push_mut(Arc::new(Program::new(module))),
        };
        Some(Loaded { program: program.clone(), bias })
    }

    pub(super) fn is_full(&self) -> bool {
        self.programs.len() == MOST_PROGRAMS || self.members.len() >= MOST_PROCESSES
    }

    fn threads(&self) -> impl Iterator<Item = (u32, u32)> {
        self.members.keys().flat_map(|&pid| threads(pid).map(move |tid| (pid, tid)))
    }

    pub(super) fn timeouts_at_stake(&self) -> BTreeSet<Duration> {
        self.threads().take(MOST_WAITS_READ).filter_map(|(pid, tid)| timeouts::at_stake(pid, tid)).collect()
    }

    pub(super) fn busy_threads(&self) -> usize {
        let threads = self.threads().take(MOST_THREADS_READ);
        let running = threads.filter(|&(pid, tid)| proc::stat(pid, tid).is_some_and(|stat| stat.state == b'R'));
        running.take(std::thread::available_parallelism().map_or(1, usize::from)).count()
    }

    /// The processes that have this file loaded.
    pub(super) fn running<'a>(&'a self, program: &'a Arc<Program>) -> impl Iterator<Item = (u32, &'a Member, u64)> {
        self.members.iter().filter_map(|(&pid, member)| {
            let loaded = member.loaded.iter().find(|loaded| Arc::ptr_eq(&loaded.program, program))?;
            Some((pid, member, loaded.bias))
        })
    }
}

fn image(pid: u32) -> Option<(u64, u64)> {
    proc::stat(pid, pid)?.image
}

fn threads(pid: u32) -> impl Iterator<Item = u32> {
    proc::numbered_entries(&format!("/proc/{pid}/task"))
}
