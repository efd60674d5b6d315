//! The job's processes and threads, kept up to date from perf records where there are any, and from `/proc`.

mod background;
mod code;
mod custody;
mod discover;
mod dormancy;
mod files;
mod generated;
mod ledger;
mod python;
mod records;
mod remains;
mod roles;
mod settle;
mod task;

use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::{ProcessId, Thread, ThreadId};
use whyslow_symbols::{Registers, Script, Trace};

use code::Code;
pub(crate) use code::{MOST_STACK_BYTES, Tracer};
use discover::Discovery;
use dormancy::Dormitory;
use ledger::RecentShare;
use roles::Role;
pub(super) use roles::World;
pub use roles::rank_and_world_size;
pub(super) use task::Task;

use super::perf::Source;
use super::proc::Allowance;
use super::raw::{Sample, SampleKind};
use super::{Target, clock};
use crate::probing::Trampolines;

const MOST_TASKS: usize = 1 << 16;
/// In one batch, which grows long if the naming thread falls behind.
const MOST_SAMPLES: usize = 1 << 15;
/// In a job of more threads than this, long-blocked ones fall dormant.
pub(super) const LARGE_JOB: usize = 64;
/// In a job of more than this, new threads are dormant until they are seen to run: reading each would cost too much.
const HUGE_JOB: usize = 256;
/// A thread that ran for less has only its cheapest counters read.
const NOTABLE_RUN: Duration = Duration::from_micros(500);

pub(super) struct Process {
    pub id: ProcessId,
    pub parent: Option<ProcessId>,
    pub name: String,
    pub code: Code,
    /// How many of its threads are alive.
    pub threads: usize,
    /// As in its `stat`; absent until that has been read since the last exec.
    image: Option<(u64, u64)>,
    dormitory: Dormitory,
    role: Role,
}

pub(super) struct Job {
    pub root: ProcessId,
    /// By pid.
    pub processes: FxHashMap<u32, Process>,
    /// By tid, those that are alive and not dormant.
    pub tasks: FxHashMap<u32, Task>,
    pub tracer: Tracer,
    pub world: World,
    pub lost_samples: u64,
    pub trampolines: Trampolines,
    /// Those of the open batch.
    pub event_samples: Vec<super::events::EventSample>,
    /// Threads and processes created in the open batch.
    pub births: u32,
    /// The tasks that ended in the open batch, and when.
    ended: Vec<(Task, Duration)>,
    /// Of the time that the threads which could be read wanted a processor.
    queueing: RecentShare,
    /// Of the time that the processes which the job has reaped ran.
    reaped_system_time: RecentShare,
    /// How long those of the open batch ran.
    reaped_ticks: u64,
    /// The pid of a launched job for as long as it is still a copy of whyslow.
    held: Option<u32>,
    batch_start: Duration,
    samples_held: usize,
    last_id: u64,
    discovery: Discovery,
    /// The pids and start times of processes that another agent measures.
    disowned: FxHashMap<u32, u64>,
    descriptors: Allowance,
}

impl Job {
    /// `None` if the process has gone. `helper` is the stopper's process.
    pub(super) fn new(target: Target, helper: Option<u32>, world: World, descriptors: Allowance) -> Option<Self> {
        let mut job = Self {
            root: ProcessId(0),
            processes: FxHashMap::default(),
            tasks: FxHashMap::default(),
            tracer: Tracer::new(),
            world,
            lost_samples: 0,
            trampolines: Trampolines::default(),
            event_samples: Vec::new(),
            births: 0,
            ended: Vec::new(),
            queueing: RecentShare::default(),
            reaped_system_time: RecentShare::default(),
            reaped_ticks: 0,
            held: target.launched.then_some(target.pid),
            batch_start: clock::now(),
            samples_held: 0,
            last_id: 0,
            discovery: Discovery::new(target, helper),
            disowned: FxHashMap::default(),
            descriptors,
        };
        job.adopt_process(target.pid);
        job.root = job.processes.get(&target.pid)?.id;
        job.births = 0;
        (!job.tasks.is_empty()).then_some(job)
    }

    pub(super) fn batch_start(&self) -> Duration {
        self.batch_start
    }

    /// Every later thread has a larger id.
    pub(super) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(super) fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// The tasks that moments look at.
    pub(super) fn awake_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values().filter(|task| self.held != Some(task.thread.tid))
    }

    /// The live children of a process.
    pub(super) fn children(&self, parent: ProcessId) -> impl Iterator<Item = &Process> {
        self.processes.values().filter(move |process| process.parent == Some(parent) && process.threads > 0)
    }

    /// `script` is the thread's Python frames at the same instant, if they are known.
    pub(super) fn trace(
        &mut self,
        tid: u32,
        registers: Registers,
        stack: &[u8],
        script: Option<Script>,
    ) -> Option<Trace> {
        // Time in a probe is not the job's own.
        let task = self.tasks.get(&tid).filter(|_| !self.trampolines.hold(registers.ip))?;
        let code = &mut self.processes.get_mut(&task.thread.pid)?.code;
        let followed = task.coverage.has(Source::SideBand);
        Some(self.tracer.trace(code, (task.thread.pid, tid), followed, (registers, stack), script))
    }

    /// Of a thread that was running `at` that instant.
    pub(super) fn running_trace(
        &mut self,
        tid: u32,
        at: Duration,
        registers: Registers,
        stack: &[u8],
    ) -> Option<Trace> {
        let script = self.running_script(tid, at);
        self.trace(tid, registers, stack, script)
    }

    pub(super) fn add_sample(
        &mut self,
        tid: u32,
        at: Duration,
        (kind, period): (SampleKind, u64),
        registers: Registers,
        stack: &[u8],
    ) {
        if self.samples_held == MOST_SAMPLES {
            self.lost_samples += 1;
        } else if let Some(trace) = self.running_trace(tid, at, registers, stack)
            && let Some(task) = self.tasks.get_mut(&tid)
        {
            self.samples_held += 1;
            task.samples.push(Sample { at, kind, period, trace, outcome: None });
            task.sampled_at.rotate_right(1);
            task.sampled_at[0] = registers.ip;
            task.note_activity(at);
        }
    }

    fn add_process(&mut self, pid: u32, parent_pid: u32, name: String, code: Code) {
        self.last_id += 1;
        let parent = self.processes.get(&parent_pid);
        let role = parent.map(|parent| parent.role).unwrap_or_default().running(&name);
        let (id, parent, dormitory) = (ProcessId(self.last_id), parent.map(|parent| parent.id), Dormitory::default());
        self.processes.insert(pid, Process { id, parent, name, code, threads: 0, image: None, dormitory, role });
    }

    fn add_task(&mut self, pid: u32, tid: u32, name: String, started: Duration) -> Option<&mut Task> {
        self.rouse(pid, tid, started);
        self.end_task(tid, started);
        let process = self.processes.get_mut(&pid).filter(|_| self.tasks.len() + self.ended.len() < MOST_TASKS)?;
        process.threads += 1;
        self.last_id += 1;
        self.births += 1;
        let (id, process_name) = (ThreadId(self.last_id), process.name.clone());
        let thread = Thread {
            id,
            process: process.id,
            parent: process.parent,
            pid,
            tid,
            process_name,
            name,
            ..Thread::default()
        };
        let mut task = Task::new(thread, started.max(self.batch_start), self.descriptors.clone());
        process.role.mark(&mut task.thread);
        Some(self.tasks.entry(tid).insert_entry(task).into_mut())
    }

    fn end_task(&mut self, tid: u32, at: Duration) {
        let Some(task) = self.tasks.remove(&tid) else { return };
        if let Some(process) = self.processes.get_mut(&task.thread.pid) {
            process.threads = process.threads.saturating_sub(1);
            process.dormitory.is_suspect |= task.thread.is_main();
        }
        if self.held != Some(tid) {
            self.ended.push((task, at));
        }
    }

    fn end_tasks_of(&mut self, pid: u32, at: Duration) {
        let tids: Vec<_> =
            self.tasks.values().filter(|task| task.thread.pid == pid).map(|task| task.thread.tid).collect();
        tids.into_iter().for_each(|tid| self.end_task(tid, at));
        if let Some(process) = self.processes.get_mut(&pid) {
            (process.dormitory, process.threads) = Default::default();
        }
    }

    /// Ends the threads of a process, and starts the one that runs its new program.
    fn exec(&mut self, pid: u32, name: String, at: Duration, code: Code) {
        // The kernel's counters and events go on with whichever thread made the call, which then takes over the pid.
        let caller = self.tasks.get(&pid).or_else(|| self.tasks.values().find(|task| task.thread.pid == pid));
        let (counters, coverage) = caller.map(|task| (task.ledger.counters, task.coverage)).unwrap_or_default();
        self.end_tasks_of(pid, at);
        self.held = self.held.filter(|&held| held != pid);
        let Some(process) = self.processes.get_mut(&pid) else { return };
        (process.name, process.code, process.image) = (name.clone(), code, None);
        process.role = process.role.running(&name);
        if let Some(task) = self.add_task(pid, pid, name, at) {
            (task.ledger.counters, task.coverage, task.has_backlog) = (counters, coverage, true);
        }
    }
}
