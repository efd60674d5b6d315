//! From a system call and its arguments to the kind of wait, its object, and who can end it.

use std::sync::Arc;

use nix::libc;
use whyslow_metrics::{Object, ObjectKind, Wait};
use whyslow_symbols::{Trace, is_mpi_library};

use super::descriptor::Descriptors;
use crate::agent::arch;
use crate::agent::job::Job;
use crate::agent::proc::{self, SystemCall};
use crate::agent::raw::WaitTarget;

/// How many of the descriptors in a poll are looked at.
const MOST_POLLED: usize = 16;
/// Of `__owner` in glibc's `pthread_mutex_t`.
const OWNER_OFFSET: u64 = 8;
/// Of `__cur_writer` in glibc's `pthread_rwlock_t`, from the eight bytes that hold its two futexes.
const WRITER_OFFSET: u64 = 16;
/// The value of either of those futexes while a writer has the lock and someone waits.
const WRITE_LOCKED: u32 = 3;

/// A system call that can block, whatever its number on this processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "no call is recognised"))]
pub(crate) enum Call {
    Transfer {
        fd: u32,
    },
    Splice {
        from: u32,
        to: u32,
    },
    Path {
        folder: i32,
        address: u64,
    },
    /// Waits for a disk, and names no file.
    Storage,
    FileLock {
        fd: u32,
    },
    Poll {
        address: u64,
        count: usize,
    },
    Select {
        count: usize,
        sets: [u64; 2],
    },
    Epoll {
        fd: u32,
    },
    Sleep,
    Signal,
    Child {
        pid: Option<u32>,
    },
    Futex {
        address: u64,
        operation: i32,
        expected: u32,
    },
    Condition,
    /// A timed wait that goes on after a stop.
    Restarted,
    Other,
}

/// How to find out, at any moment, who can end a wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Awaiting {
    Outside,
    Sibling,
    /// A sibling or, if there is none, a fork that may share the object.
    Sharer,
    Thread(u32),
    /// The thread whose tid is at this address. That of a shared lock may be in another process.
    Owner {
        address: u64,
        is_shared: bool,
    },
    /// The thread that holds Python's interpreter lock.
    GilHolder,
    Children,
    Processes(Vec<u32>),
}

pub(super) struct Cause {
    pub wait: Wait,
    pub target: WaitTarget,
    pub awaiting: Awaiting,
}

impl Cause {
    pub(super) fn new(wait: Wait, awaiting: Awaiting) -> Self {
        Self { wait, target: WaitTarget::Object(None), awaiting }
    }

    pub(super) fn on(self, kind: ObjectKind, name: Option<String>, peer: Option<String>) -> Self {
        Self { target: WaitTarget::Object(name.map(|name| Arc::new(Object { kind, name, peer }))), ..self }
    }
}

pub(super) fn cause(
    job: &mut Job,
    (pid, tid): (u32, u32),
    call: Option<SystemCall>,
    trace: Option<&Trace>,
    descriptors: &mut Descriptors,
) -> Cause {
    let outside = |wait| Cause::new(wait, Awaiting::Outside);
    // Outside any call, only a page fault blocks.
    let Some(call) = call else { return outside(Wait::Disk) };
    let is_launcher = job.tasks.get(&tid).is_some_and(|task| task.thread.is_launcher);
    let call = arch::call(call.number, call.arguments);
    if matches!(call, Call::Futex { address, .. } if job.is_gil(tid, address)) {
        return Cause::new(Wait::Gil, Awaiting::GilHolder);
    }
    let mut among = |fds: &[u32]| descriptors.cause(job, (pid, tid), fds);
    let mut polling =
        |fds: Vec<u32>| among(&fds).unwrap_or(outside(if fds.is_empty() { Wait::Sleep } else { Wait::Unknown }));
    let is_in_mpi = || trace.is_some_and(|trace| trace.locations().any(|at| is_mpi_library(at.module().path())));
    match call {
        // The sockets of these mean nothing to a reader, and finding their peers can cost a second's budget.
        Call::Poll { .. } | Call::Select { .. } | Call::Epoll { .. } if is_launcher => {
            Cause::new(Wait::Child, Awaiting::Children)
        }
        Call::Poll { .. } | Call::Select { .. } | Call::Epoll { .. } if is_in_mpi() => outside(Wait::Network),
        Call::Transfer { fd } => polling(vec![fd]),
        Call::Splice { from, to } => polling(vec![from, to]),
        Call::Poll { address, count } => polling(polled(tid, address, count)),
        Call::Select { count, sets } => polling(selected(tid, count, sets)),
        Call::Epoll { fd } => polling(watched(tid, fd)),
        Call::Path { folder, address } => outside(Wait::Disk).on(ObjectKind::File, path_at(tid, folder, address), None),
        Call::Storage => outside(Wait::Disk),
        Call::FileLock { fd } => descriptors.file_lock(job, (pid, tid), fd),
        Call::Sleep => outside(Wait::Sleep),
        Call::Signal => signal_wait(job, pid),
        Call::Child { pid: Some(child) } if job.processes.contains_key(&child) => {
            Cause::new(Wait::Child, Awaiting::Processes(vec![child]))
        }
        Call::Child { .. } => Cause::new(Wait::Child, Awaiting::Children),
        Call::Futex { address, operation, expected } => futex_wait(job, (pid, tid), address, operation, expected),
        Call::Condition => Cause::new(Wait::Condition, Awaiting::Sharer),
        Call::Restarted | Call::Other => outside(Wait::Unknown),
    }
}

/// A shell's `wait` and `timeout` wait for a child by waiting for its signal.
pub(super) fn signal_wait(job: &Job, pid: u32) -> Cause {
    match job.processes.get(&pid) {
        Some(process) if job.children(process.id).next().is_some() => Cause::new(Wait::Child, Awaiting::Children),
        _ => Cause::new(Wait::Sleep, Awaiting::Outside),
    }
}

fn futex_wait(job: &Job, (pid, tid): (u32, u32), address: u64, operation: i32, expected: u32) -> Cause {
    let is_sibling = |other: u32| other != tid && job.thread_of(pid, other).is_some();
    let is_shared = operation & libc::FUTEX_PRIVATE_FLAG == 0;
    let can_own = |other: u32| job.thread_of(pid, other).is_some() || (is_shared && job.tasks.contains_key(&other));
    let owned = |address| Awaiting::Owner { address, is_shared };
    let (owner, writer) = (address.wrapping_add(OWNER_OFFSET), (address & !7).wrapping_add(WRITER_OFFSET));
    let is_robust = expected & libc::FUTEX_WAITERS != 0 && can_own(expected & libc::FUTEX_TID_MASK);
    let (wait, awaiting) = match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2 => (Wait::Lock, owned(address)),
        // The kernel clears a thread's tid when it exits, and wakes that word as a shared futex.
        _ if is_shared && is_sibling(expected) => return Cause::new(Wait::Join, Awaiting::Thread(expected)),
        _ if is_robust => (Wait::Lock, owned(address)),
        // Two is a contended mutex, whose owner may have only just let go.
        libc::FUTEX_WAIT if expected == 2 => (Wait::Lock, owned(owner)),
        _ if expected == 2 && tid_at(tid, owner).is_some_and(can_own) => (Wait::Lock, owned(owner)),
        // Only the names of the code can confirm that this is a lock.
        _ if expected == WRITE_LOCKED && tid_at(tid, writer).is_some_and(can_own) => (Wait::Condition, owned(writer)),
        _ => (Wait::Condition, if is_shared { Awaiting::Sharer } else { Awaiting::Sibling }),
    };
    let location = job.processes.get(&pid).and_then(|process| process.code.locate_data(address));
    Cause { wait, target: WaitTarget::Futex { address, location }, awaiting }
}

pub(super) fn tid_at(tid: u32, address: u64) -> Option<u32> {
    proc::u32_at(proc::memory(tid, address, &mut [0; 4]), 0).map(|word| word & libc::FUTEX_TID_MASK)
}

pub(super) fn link(tid: u32, name: &str) -> Option<String> {
    let target = std::fs::read_link(format!("/proc/{tid}/{name}")).ok()?;
    let target = target.to_string_lossy();
    Some(target.strip_suffix(" (deleted)").unwrap_or(&target).into())
}

fn path_at(tid: u32, folder: i32, address: u64) -> Option<String> {
    let buffer = &mut [0; 1024];
    let path = String::from_utf8_lossy(proc::memory(tid, address, buffer).split(|&byte| byte == 0).next()?);
    if path.starts_with('/') {
        return Some(path.into());
    }
    let folder = link(tid, &if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") })?;
    Some(if path.is_empty() { folder } else { format!("{}/{path}", folder.trim_end_matches('/')) })
}

fn polled(tid: u32, address: u64, count: usize) -> Vec<u32> {
    const ENTRY: usize = size_of::<libc::pollfd>();
    let buffer = &mut [0; MOST_POLLED * ENTRY];
    let entries = proc::memory(tid, address, &mut buffer[..count.min(MOST_POLLED) * ENTRY]).chunks(ENTRY);
    entries.filter_map(|entry| proc::u32_at(entry, 0)).filter(|&fd| fd as i32 >= 0).collect()
}

fn selected(tid: u32, count: usize, sets: [u64; 2]) -> Vec<u32> {
    let count = count.min(libc::FD_SETSIZE);
    let mut fds = Vec::new();
    for address in sets.into_iter().filter(|&address| address != 0) {
        let buffer = &mut [0; libc::FD_SETSIZE / 8];
        let bits = proc::memory(tid, address, &mut buffer[..count.div_ceil(8)]);
        fds.extend(
            (0..count).filter(|fd| bits.get(fd / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1)).map(|fd| fd as u32),
        );
    }
    fds.truncate(MOST_POLLED);
    fds
}

fn watched(tid: u32, epoll: u32) -> Vec<u32> {
    let text = proc::read(format!("/proc/{tid}/fdinfo/{epoll}")).unwrap_or_default();
    proc::lines(&text).filter_map(|line| Some(proc::field(line, "tfd:")? as u32)).take(MOST_POLLED).collect()
}
