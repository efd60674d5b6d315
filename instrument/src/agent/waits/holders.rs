//! Which processes hold a pipe, a socket or a lock on a file.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::call::link;
use crate::agent::clock::{self, Ration};
use crate::agent::job::Job;
use crate::agent::proc;

/// In one scan of the job or of the machine.
const MOST_DESCRIPTORS: usize = 8192;
const MOST_REMEMBERED: usize = 1024;

#[derive(Clone, Copy)]
struct Holder {
    pid: u32,
    writes: bool,
    reads: bool,
}

pub(super) struct Holders {
    /// The job's pipes and sockets by inode. An empty list says that no process of the job holds it.
    index: FxHashMap<u64, Vec<Holder>>,
    indexed_at: Duration,
    indexed_processes: u64,
    indexing: Ration,
    /// Whether a path is a named pipe, and then its inode.
    fifos: FxHashMap<String, Option<u64>>,
    /// The command that listens at an address.
    outsiders: FxHashMap<String, Option<String>>,
    searching: Ration,
    /// The pids and descriptors that were last seen to have a locked file open, by its path.
    openers: FxHashMap<String, Vec<(u32, u32)>>,
}

impl Holders {
    pub(super) fn new() -> Self {
        Self {
            index: FxHashMap::default(),
            indexed_at: Duration::ZERO,
            indexed_processes: 0,
            indexing: Ration::new(0.002),
            fifos: FxHashMap::default(),
            outsiders: FxHashMap::default(),
            searching: Ration::new(0.0005),
            openers: FxHashMap::default(),
        }
    }

    /// The pids that hold the other end of a pipe, or `None` if that cannot be looked up now.
    pub(super) fn of_other_end(&mut self, job: &Job, inode: u64, is_reading: bool) -> Option<Vec<u32>> {
        self.find(job, inode, |other| if is_reading { other.writes } else { other.reads })
    }

    pub(super) fn of_socket(&mut self, job: &Job, inode: u64) -> Option<Vec<u32>> {
        self.find(job, inode, |_| true)
    }

    fn find(&mut self, job: &Job, inode: u64, wanted: impl Fn(&Holder) -> bool) -> Option<Vec<u32>> {
        let processes = job.processes.values().fold(0u64, |sum, process| sum.wrapping_add(process.id.0));
        let age = clock::now().saturating_sub(self.indexed_at);
        // Just after a fork both processes hold both ends, so a young index is soon renewed.
        let is_stale = processes != self.indexed_processes || age > Duration::from_millis(500);
        if (is_stale || !self.index.contains_key(&inode))
            && let Some(index) = self.indexing.spend(|| index(job))
        {
            (self.index, self.indexed_at, self.indexed_processes) = (index, clock::now(), processes);
            self.index.entry(inode).or_default();
        }
        let mut pids: Vec<_> =
            self.index.get(&inode)?.iter().filter(|holder| wanted(holder)).map(|holder| holder.pid).collect();
        pids.dedup();
        Some(pids)
    }

    /// The pids that hold a lock on a file. `/proc/locks` would tell, but reading it stalls every locker on the machine.
    pub(super) fn of_file_lock(&mut self, job: &Job, path: &str) -> Vec<u32> {
        let lockers = |openers: &Vec<(u32, u32)>| -> Vec<u32> {
            openers.iter().filter(|&&(pid, fd)| has_lock(pid, fd, path)).map(|&(pid, _)| pid).collect()
        };
        let known = self.openers.get(path).map(lockers).unwrap_or_default();
        let scan = || {
            let open = descriptors(job.processes.keys().copied()).filter(|(.., link)| link == path);
            open.map(|(pid, fd, _)| (pid, fd)).take(super::MOST_AWAITED).collect()
        };
        let Some(openers) = known.is_empty().then(|| self.indexing.spend(scan)).flatten() else { return known };
        if self.openers.len() == MOST_REMEMBERED {
            self.openers.clear();
        }
        lockers(self.openers.entry(path.into()).insert_entry(openers).get())
    }

    pub(super) fn fifo(&mut self, tid: u32, fd: u32, path: &str) -> Option<u64> {
        remember(&mut self.fifos, path, || Some(fifo_inode(tid, fd)))
    }

    /// The name of the process outside the job that holds the socket `inode`, whose address is `address`.
    pub(super) fn name_outsider(&mut self, address: &str, inode: u64) -> Option<String> {
        let search = || {
            let wanted = format!("socket:[{inode}]");
            let mut all = descriptors(proc::numbered_entries("/proc"));
            let (pid, ..) = all.find(|(.., link)| *link == wanted)?;
            Some(proc::stat(pid, pid)?.name)
        };
        remember(&mut self.outsiders, address, || self.searching.spend(search))
    }
}

/// Looks `key` up, and otherwise keeps what `find` gives, unless that could not be tried.
fn remember<T: Clone>(
    table: &mut FxHashMap<String, Option<T>>,
    key: &str,
    find: impl FnOnce() -> Option<Option<T>>,
) -> Option<T> {
    if let Some(known) = table.get(key) {
        return known.clone();
    }
    if table.len() == MOST_REMEMBERED {
        table.clear();
    }
    table.entry(key.into()).or_insert(find()?).clone()
}

fn descriptors(pids: impl Iterator<Item = u32>) -> impl Iterator<Item = (u32, u32, String)> {
    let all = pids.flat_map(|pid| proc::numbered_entries(&format!("/proc/{pid}/fd")).map(move |fd| (pid, fd)));
    all.take(MOST_DESCRIPTORS).filter_map(|(pid, fd)| Some((pid, fd, link(pid, &format!("fd/{fd}"))?)))
}

fn index(job: &Job) -> FxHashMap<u64, Vec<Holder>> {
    let mut index = FxHashMap::<_, Vec<_>>::default();
    for (pid, fd, link) in descriptors(job.processes.keys().copied()) {
        let inode = match link.strip_prefix("pipe:[").or_else(|| link.strip_prefix("socket:[")) {
            Some(number) => number.trim_end_matches(']').parse().ok(),
            None if link.starts_with('/') && !link.starts_with("/dev/") => fifo_inode(pid, fd),
            None => None,
        };
        if let Some((inode, holder)) = inode.and_then(|inode| Some((inode, holder(pid, fd)?))) {
            index.entry(inode).or_default().push(holder);
        }
    }
    index
}

fn has_lock(pid: u32, fd: u32, path: &str) -> bool {
    let info = proc::read(format!("/proc/{pid}/fdinfo/{fd}")).unwrap_or_default();
    proc::lines(&info).any(|line| line.starts_with(b"lock:")) && link(pid, &format!("fd/{fd}")).as_deref() == Some(path)
}

fn fifo_inode(pid: u32, fd: u32) -> Option<u64> {
    fs::metadata(format!("/proc/{pid}/fd/{fd}")).ok().filter(|file| file.file_type().is_fifo()).map(|file| file.ino())
}

pub(super) fn is_for_reading(tid: u32, fd: u32) -> bool {
    holder(tid, fd).is_none_or(|holder| holder.reads)
}

/// The permissions of a descriptor's link show how it was opened.
fn holder(pid: u32, fd: u32) -> Option<Holder> {
    let mode = fs::symlink_metadata(format!("/proc/{pid}/fd/{fd}")).ok()?.mode();
    Some(Holder { pid, reads: mode & 0o400 != 0, writes: mode & 0o200 != 0 })
}
