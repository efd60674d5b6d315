//! What it means to wait on a file descriptor.

use whyslow_metrics::{ObjectKind, Wait};

use super::call::{self, Awaiting, Cause};
use super::holders::{self, Holders};
use super::sockets::Sockets;
use crate::agent::job::Job;
use crate::agent::raw::WaitTarget;

/// How likely a descriptor is to be what a poll is for, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    Timer,
    /// An event loop's means of waking itself.
    WakeUp,
    File,
    Terminal,
    Listener,
    OutsideTheJob,
    InsideTheJob,
    Connection,
}

pub(super) struct Descriptors {
    sockets: Sockets,
    holders: Holders,
}

impl Descriptors {
    pub(super) fn new() -> Self {
        Self { sockets: Sockets::new(), holders: Holders::new() }
    }

    /// The wait on the most relevant of `fds`.
    pub(super) fn cause(&mut self, job: &Job, (pid, tid): (u32, u32), fds: &[u32]) -> Option<Cause> {
        let causes = fds.iter().filter_map(|&fd| self.judge(job, (pid, tid), fd));
        let (_, mut cause) = causes.max_by_key(|(relevance, _)| *relevance)?;
        // Among other descriptors, a channel within the process only wakes an event loop. Alone, it carries data.
        if let ([_], Awaiting::Sibling, WaitTarget::Object(Some(object))) = (fds, &cause.awaiting, &cause.target) {
            cause.wait = if object.kind == ObjectKind::Pipe { Wait::Pipe } else { Wait::Network };
        }
        Some(cause)
    }

    pub(super) fn file_lock(&mut self, job: &Job, (pid, tid): (u32, u32), fd: u32) -> Cause {
        let path = call::link(tid, &format!("fd/{fd}"));
        let mut others = path.as_ref().map(|path| self.holders.of_file_lock(job, path)).unwrap_or_default();
        others.retain(|&other| other != pid);
        Cause::new(Wait::Lock, Awaiting::Processes(others)).on(ObjectKind::File, path, None)
    }

    fn judge(&mut self, job: &Job, (pid, tid): (u32, u32), fd: u32) -> Option<(Relevance, Cause)> {
        let link = call::link(tid, &format!("fd/{fd}"))?;
        let inode = |prefix| link.strip_prefix(prefix)?.strip_suffix(']')?.parse::<u64>().ok();
        let outside = |wait| Cause::new(wait, Awaiting::Outside);
        if let Some(inode) = inode("socket:[") {
            return Some(self.socket(job, (pid, tid), inode));
        }
        if let Some(inode) = inode("pipe:[") {
            let is_reading = holders::is_for_reading(tid, fd);
            let others = self.holders.of_other_end(job, inode, is_reading);
            let (relevance, cause, peer) = channel(job, pid, Wait::Pipe, others);
            // A pipe's number means nothing to a reader, and differs for each of a thousand short commands.
            let direction = if is_reading { "from" } else { "to" };
            let name = peer.as_ref().map_or("pipe".into(), |peer| format!("pipe {direction} {peer}"));
            return Some((relevance, cause.on(ObjectKind::Pipe, Some(name), peer)));
        }
        Some(match link.strip_prefix("anon_inode:") {
            Some("[timerfd]" | "inotify") => (Relevance::Timer, outside(Wait::Sleep)),
            Some("[signalfd]") => (Relevance::Timer, call::signal_wait(job, pid)),
            Some("[eventfd]") => wake_up(job, pid),
            Some("[pidfd]") => (Relevance::InsideTheJob, Cause::new(Wait::Child, Awaiting::Children)),
            Some(_) => (Relevance::Timer, outside(Wait::Unknown)),
            None if is_terminal(&link) => {
                (Relevance::Terminal, outside(Wait::Pipe).on(ObjectKind::Pipe, Some(link), None))
            }
            None => match self.holders.fifo(tid, fd, &link) {
                Some(inode) => {
                    let others = self.holders.of_other_end(job, inode, holders::is_for_reading(tid, fd));
                    let (relevance, cause, peer) = channel(job, pid, Wait::Pipe, others);
                    (relevance, cause.on(ObjectKind::Pipe, Some(link), peer))
                }
                None => (Relevance::File, outside(Wait::Disk).on(ObjectKind::File, Some(link), None)),
            },
        })
    }

    fn socket(&mut self, job: &Job, (pid, tid): (u32, u32), inode: u64) -> (Relevance, Cause) {
        let socket = self.sockets.find(tid, inode);
        let others = socket.peer_inode.map_or(Some(Vec::new()), |peer| self.holders.of_socket(job, peer));
        // An address of its own says that the other end is a server, which is seldom part of the job.
        let others = others.or_else(|| socket.name.is_some().then(Vec::new));
        let (relevance, cause, peer) = channel(job, pid, Wait::Network, others);
        let relevance = match relevance {
            _ if socket.is_listening => Relevance::Listener,
            Relevance::WakeUp => {
                let name = socket.name.unwrap_or_else(|| "socket".into());
                return (relevance, cause.on(ObjectKind::Socket, Some(name), None));
            }
            _ if !socket.is_unix => Relevance::Connection,
            relevance => relevance,
        };
        let peer = peer.or_else(|| self.holders.name_outsider(socket.name.as_ref()?, socket.peer_inode?));
        let name = socket.name.or_else(|| peer.as_ref().map(|peer| format!("socket to {peer}")));
        (relevance, cause.on(ObjectKind::Socket, name, peer))
    }
}

fn is_terminal(path: &str) -> bool {
    ["/dev/pts/", "/dev/tty", "/dev/ptmx", "/dev/console"].iter().any(|prefix| path.starts_with(prefix))
}

/// With no other thread to wake it, an event loop is only waiting for its timeout or a signal.
fn wake_up(job: &Job, pid: u32) -> (Relevance, Cause) {
    let has_siblings = job.processes.get(&pid).is_some_and(|process| process.threads > 1);
    let cause = if has_siblings { Cause::new(Wait::Condition, Awaiting::Sibling) } else { call::signal_wait(job, pid) };
    (Relevance::WakeUp, cause)
}

/// A wait on a pipe or local socket whose other end the pids in `others` hold, with the name of the first of them.
fn channel(job: &Job, pid: u32, wait: Wait, others: Option<Vec<u32>>) -> (Relevance, Cause, Option<String>) {
    let Some(mut others) = others else {
        // The holders could not be looked up, as happens when processes come and go fast. Blame must not stop here.
        let everyone = job.processes.keys().copied().filter(|&other| other != pid).take(super::MOST_AWAITED);
        return (Relevance::InsideTheJob, Cause::new(wait, Awaiting::Processes(everyone.collect())), None);
    };
    if others == [pid] {
        let (relevance, cause) = wake_up(job, pid);
        return (relevance, cause, None);
    }
    others.retain(|&other| other != pid);
    let peer = others.iter().find_map(|other| job.processes.get(other)).map(|process| process.name.clone());
    let relevance = if others.is_empty() { Relevance::OutsideTheJob } else { Relevance::InsideTheJob };
    (relevance, Cause::new(wait, Awaiting::Processes(others)), peer)
}
