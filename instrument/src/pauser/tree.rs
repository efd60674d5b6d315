//! Stopping every process of a job, while it forks and its pids are reused.

use std::time::{Duration, Instant};
use std::{iter, thread};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;

use crate::agent::proc::{self, Stat};

/// A process that is slower than this to stop is in a long system call, and stops on leaving it.
const TIME_TO_STOP: Duration = Duration::from_millis(500);
const LOOK_INTERVAL: Duration = Duration::from_millis(2);

/// Its start time tells it from a later process with the same pid.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    start_ticks: u64,
}

impl Process {
    pub(super) fn find(pid: Pid) -> Option<Self> {
        Self::numbered(pid.as_raw().cast_unsigned())
    }

    pub(crate) fn numbered(pid: u32) -> Option<Self> {
        Some(Self { pid, start_ticks: proc::stat(pid, pid)?.start_ticks })
    }

    fn exists(self) -> bool {
        Self::numbered(self.pid) == Some(self)
    }

    pub(crate) fn signal(self, signal: Signal) -> Result<(), Errno> {
        if self.exists() { kill(Pid::from_raw(self.pid.cast_signed()), signal) } else { Err(Errno::ESRCH) }
    }

    pub(crate) fn threads(self) -> impl Iterator<Item = u32> {
        proc::numbered_entries(&format!("/proc/{}/task", self.pid))
    }

    fn has_thread(self, such: impl Fn(&Stat) -> bool) -> bool {
        self.threads().filter_map(|tid| proc::stat(self.pid, tid)).any(|stat| such(&stat))
    }

    fn children(self) -> Vec<Self> {
        let children = self.threads().flat_map(|tid| proc::children(self.pid, tid)).filter_map(Self::numbered);
        Some(children.collect()).filter(|_| self.exists()).unwrap_or_default()
    }
}

pub(crate) struct Tree {
    pub(crate) root: Option<Process>,
    /// It adopts the job's orphans, and is not itself part of the job.
    pub(crate) reaper: Option<Process>,
    pub(crate) whyslow: Pid,
}

/// The processes that were stopped, parents first. Dropping it continues them.
pub(super) struct Stopped(Vec<Process>);

impl Tree {
    pub(super) fn stop(&self) -> Result<Stopped, Errno> {
        if self.holds_whyslow() {
            return Err(Errno::EDEADLK);
        }
        let (mut stopped, mut seen) = (Stopped(Vec::new()), FxHashSet::default());
        let deadline = Instant::now() + TIME_TO_STOP;
        // A process can fork until it has stopped, so the last walk is one that begins with all at rest.
        loop {
            let is_moving = |process: &Process| process.has_thread(|stat| matches!(stat.state, b'R' | b'S' | b'D'));
            let (was_at_rest, known) = (!stopped.0.iter().any(is_moving), seen.len());
            self.walk(|process| {
                if seen.insert(process) && !process.has_thread(|stat| stat.state == b'T') {
                    match process.signal(Signal::SIGSTOP) {
                        Ok(()) => stopped.0.push(process),
                        Err(Errno::ESRCH) => {}
                        Err(errno) => return Err(errno),
                    }
                }
                Ok(())
            })?;
            if (was_at_rest && seen.len() == known) || Instant::now() > deadline {
                return Ok(stopped);
            }
            thread::sleep(LOOK_INTERVAL);
        }
    }

    pub(crate) fn processes(&self) -> Vec<Process> {
        let mut processes = Vec::new();
        let _ = self.walk(|process| {
            processes.extend(process.exists().then_some(process));
            Ok(())
        });
        processes
    }

    /// Parents come first, so that a shell does not see its child stop.
    fn walk(&self, mut visit: impl FnMut(Process) -> Result<(), Errno>) -> Result<(), Errno> {
        let mut queue = self.reaper.map(Process::children).unwrap_or_default();
        queue.extend(self.root.filter(|root| !queue.contains(root)));
        while let Some(process) = queue.pop() {
            visit(process)?;
            queue.extend(process.children());
        }
        Ok(())
    }

    /// Stopping the shell or the terminal that whyslow runs in would leave no way to resume it.
    fn holds_whyslow(&self) -> bool {
        let parent = |&pid: &u32| Some(proc::stat(pid, pid)?.parent);
        let mut ancestors = iter::successors(Some(self.whyslow.as_raw().cast_unsigned()), parent);
        self.root.is_some_and(|root| ancestors.any(|pid| pid == root.pid))
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        for process in self.0.iter().rev() {
            let _ = process.signal(Signal::SIGCONT);
        }
    }
}
