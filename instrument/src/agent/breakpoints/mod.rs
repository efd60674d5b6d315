//! Breakpoint probes: a few calls at a time, with their arguments and stacks. They change no byte and stop no thread,
//! and each disarms itself, so a whyslow that is stopped or killed leaves nothing behind.

mod allocations;
mod mpi;
mod scouting;
mod system_calls;
mod tally;

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::errno::Errno;
use rustc_hash::FxHashMap;
use whyslow_metrics::{Measurement, ThreadId};
use whyslow_symbols::{Location, Registers, Trace};

use allocations::{Allocations, Allocators};
pub(super) use mpi::{Fact, Phase};
use mpi::{Lead, MpiCalls};
use scouting::{Atlas, Scouting};
use system_calls::SystemCalls;

use super::clock;
use super::job::{Job, Task};
use super::perf::{Hit, Recorder, Trap};
use super::proc::{self, Mapping};
use super::raw::{Examined, Notices, RawThread, SampleKind};
use super::waits::Waits;

pub(super) const MEASUREMENTS: [Measurement; 3] =
    [Measurement::SystemCalls, Measurement::AllocationSizes, Measurement::MpiCalls];

/// A thread's debug registers.
const BREAKPOINTS: usize = 4;
const MOST_STUDIES: usize = 256;
const MOST_FILES: usize = 256;
/// Rings are locked memory.
const MOST_RECORDERS: usize = 8;
/// After this many failures in a row, breakpoints count as not working.
const MOST_FAILURES: u32 = 20;
/// In a batch. A thread that sleeps less often is seldom found between waking and running.
const FEW_SLEEPS: u64 = 1;

/// What a burst on one thread works with.
struct Surroundings<'a> {
    job: &'a mut Job,
    waits: &'a mut Waits,
    tid: u32,
    traps: &'a mut u32,
    hits: &'a mut u32,
    facts: &'a mut Vec<(Trace, Fact)>,
}

impl Surroundings<'_> {
    /// The stack of a hit, as if it had been at `address` in the same frame.
    fn trace(&mut self, hit: &Hit, address: u64) -> Option<Trace> {
        self.job.trace(self.tid, Registers { ip: address, ..hit.registers.frame }, hit.stack, None)
    }

    fn address(&self, code: &Location) -> Option<u64> {
        self.job.processes.get(&self.job.tasks.get(&self.tid)?.thread.pid)?.code.address_of(code)
    }

    /// The thread's latest sample in the open batch, if it is later than `instant`.
    fn sample_since(&self, instant: Duration) -> Option<&Trace> {
        let latest = self.job.tasks.get(&self.tid)?.samples.iter().rfind(|sample| sample.kind == SampleKind::User)?;
        (latest.at > instant).then_some(&latest.trace)
    }
}

enum Aim {
    SystemCalls,
    Allocations,
    MpiCalls(Lead),
}

enum Burst {
    SystemCalls(system_calls::Burst),
    Allocations(Vec<Trap>),
    MpiCalls(mpi::Burst),
}

/// All that is armed on one thread, and known of it.
#[derive(Default)]
struct Study {
    tid: u32,
    burst: Option<Burst>,
    recorder: Option<Recorder>,
    system_calls: Option<SystemCalls>,
    allocations: Option<Allocations>,
    /// Of MPI calls, in the open batch.
    facts: Vec<(Trace, Fact)>,
}

#[derive(Default)]
pub(super) struct Breakpoints {
    /// Bursts a second.
    rates: BTreeMap<Measurement, f64>,
    next: Option<Duration>,
    studies: FxHashMap<ThreadId, Study>,
    atlas: Atlas,
    allocators: Allocators,
    mpi: MpiCalls,
    failures: u32,
    /// Breakpoints set and hit, since `take_load`.
    traps: u32,
    hits: u32,
}

impl Breakpoints {
    pub(super) fn obey(&mut self, rates: &BTreeMap<Measurement, f64>) {
        let bursts = |measurement| Some((measurement, rates.get(&measurement)? / calls_a_burst(measurement)));
        let rates: BTreeMap<_, _> = MEASUREMENTS.into_iter().filter_map(bursts).collect();
        if rates != self.rates {
            self.rates = rates;
            self.next = self.draw(clock::now());
        }
        if self.rates.is_empty() {
            self.studies.values_mut().for_each(|study| (study.burst, study.recorder) = (None, None));
        }
    }

    fn current_rates(&self) -> impl Iterator<Item = (Measurement, f64)> {
        let least = |measurement| if measurement == Measurement::MpiCalls { self.mpi.least_rate() } else { 0.0 };
        self.rates.iter().map(move |(&measurement, rate)| (measurement, rate.max(least(measurement))))
    }

    /// Learns from a batch's samples which MPI calls to examine.
    pub(super) fn follow(&mut self, threads: &[RawThread], job: &mut Job) {
        self.mpi.follow(threads, &mut job.tracer);
    }

    fn draw(&self, after: Duration) -> Option<Duration> {
        let rate: f64 = self.current_rates().map(|(_, rate)| rate).sum();
        (rate > 0.0).then(|| after + clock::seconds((0.25 + 1.5 * fastrand::f64()) / rate))
    }

    pub(super) fn due(&self) -> Duration {
        self.next.unwrap_or(Duration::MAX)
    }

    pub(super) fn is_working(&self) -> bool {
        self.failures < MOST_FAILURES
    }

    /// How many breakpoints were set, and how many hits there were.
    pub(super) fn take_load(&mut self) -> (u32, u32) {
        (std::mem::take(&mut self.traps), std::mem::take(&mut self.hits))
    }

    /// Reads the bursts that have ended, and starts one.
    pub(super) fn step(&mut self, job: &mut Job, waits: &mut Waits, processors: usize, notices: &mut Notices) {
        self.collect(job, waits);
        if let Some((aim, tid)) = self.aim(job, processors)
            && let Err(error) = self.arm(&aim, tid, job, waits)
        {
            self.note_failure(&error, job.tasks.get_mut(&tid), notices);
        }
        self.next = self.draw(clock::now());
    }

    /// Whether anything is open on a thread.
    pub(super) fn is_armed(&self) -> bool {
        self.studies.values().any(|study| study.recorder.is_some())
    }

    /// Reads the bursts that have ended, and leaves nothing open on their threads.
    pub(super) fn release(&mut self, job: &mut Job, waits: &mut Waits) {
        self.collect(job, waits);
        self.studies.values_mut().filter(|study| study.burst.is_none()).for_each(|study| study.recorder = None);
    }

    fn aim(&mut self, job: &mut Job, processors: usize) -> Option<(Aim, u32)> {
        let (measurement, _) = choose(self.current_rates(), |(_, rate)| *rate)?;
        if measurement == Measurement::MpiCalls {
            let lead = self.mpi.choose_lead()?;
            let task = job.tasks.get(&lead.tid).filter(|task| task.thread.id == lead.thread && !task.is_hidden)?;
            return Some((Aim::MpiCalls(lead), task.thread.tid));
        }
        let tid = choose_thread(job, measurement)?;
        let aim = if measurement == Measurement::SystemCalls { Aim::SystemCalls } else { Aim::Allocations };
        is_running(job.tasks.get_mut(&tid)?, processors).then_some((aim, tid))
    }

    fn arm(&mut self, aim: &Aim, tid: u32, job: &mut Job, waits: &mut Waits) -> io::Result<()> {
        let Some(id) = job.tasks.get(&tid).map(|task| task.thread.id).filter(|&id| self.make_room(id)) else {
            return Ok(());
        };
        let study = self.studies.entry(id).or_insert_with(|| Study { tid, ..Study::default() });
        if let Some(burst) = &mut study.burst {
            match (burst, aim) {
                (Burst::SystemCalls(burst), Aim::SystemCalls) => burst.instants += 1,
                (Burst::MpiCalls(burst), Aim::MpiCalls(lead)) => burst.extend(lead),
                _ => {}
            }
            return Ok(());
        }
        let recorder = study.recorder.take().map_or_else(|| Recorder::new(tid), Ok)?;
        let recorder = study.recorder.insert(recorder);
        recorder.clear();
        let around = &mut Surroundings {
            job,
            waits,
            tid,
            traps: &mut self.traps,
            hits: &mut self.hits,
            facts: &mut study.facts,
        };
        study.burst = match aim {
            Aim::SystemCalls => {
                let new = || SystemCalls::new(Scouting::new(&mut self.atlas, &mut around.job.tracer, tid));
                study.system_calls.get_or_insert_with(new).arm(recorder, around)?.map(Burst::SystemCalls)
            }
            Aim::Allocations => {
                let new = || Allocations::new(&mut self.allocators, &mut around.job.tracer, tid);
                Some(Burst::Allocations(study.allocations.get_or_insert_with(new).arm(recorder, around)?))
            }
            Aim::MpiCalls(lead) => self.mpi.arm(lead, recorder, around)?.map(Burst::MpiCalls),
        };
        self.failures = 0;
        Ok(())
    }

    /// Gives up an idle thread's ring or study, if that is needed for this thread to have one.
    fn make_room(&mut self, id: ThreadId) -> bool {
        let own = self.studies.get(&id);
        if own.is_some_and(|study| study.recorder.is_some()) {
            return true;
        }
        if own.is_none() && self.studies.len() == MOST_STUDIES {
            let idle = choose(self.studies.iter().filter(|(_, study)| study.recorder.is_none()), |_| 1.0);
            idle.map(|(id, _)| *id).and_then(|id| self.studies.remove(&id));
        }
        let recording: Vec<_> = self.studies.values_mut().filter(|study| study.recorder.is_some()).collect();
        recording.len() < MOST_RECORDERS
            || recording.into_iter().find(|study| study.burst.is_none()).and_then(|idle| idle.recorder.take()).is_some()
    }

    fn collect(&mut self, job: &mut Job, waits: &mut Waits) {
        let period = clock::seconds(1.0 / self.rates.get(&Measurement::SystemCalls).unwrap_or(&1.0));
        for (id, study) in &mut self.studies {
            let (Some(burst), Some(recorder)) = (study.burst.take(), &study.recorder) else { continue };
            // After an exec the addresses mean something else.
            if job.tasks.get(&study.tid).is_none_or(|task| task.thread.id != *id) {
                continue;
            }
            let around = &mut Surroundings {
                job,
                waits,
                tid: study.tid,
                traps: &mut self.traps,
                hits: &mut self.hits,
                facts: &mut study.facts,
            };
            match (burst, &mut study.system_calls, &mut study.allocations) {
                (Burst::SystemCalls(burst), Some(calls), _) => {
                    study.burst =
                        calls.collect(burst, (recorder, &mut self.atlas), period, around).map(Burst::SystemCalls);
                }
                (Burst::Allocations(traps), _, Some(allocations)) => allocations.collect(traps, recorder, around),
                (Burst::MpiCalls(burst), ..) => {
                    study.burst = self.mpi.collect(burst, recorder, around).map(Burst::MpiCalls)
                }
                _ => {}
            }
        }
    }

    fn note_failure(&mut self, error: &io::Error, task: Option<&mut Task>, notices: &mut Notices) {
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ESRCH) => return,
            Some(Errno::EACCES | Errno::EPERM) => task.into_iter().for_each(|task| task.note_refusal(notices)),
            Some(Errno::EMFILE | Errno::ENFILE) => notices.too_few_descriptors(),
            _ => notices.tell("breakpoints", || {
                format!("Some system calls, allocations or MPI calls were not examined: {}.", obstacle(error))
            }),
        }
        self.failures = self.failures.saturating_add(1);
    }

    pub(super) fn end_batch(&mut self, job: &Job, length: Duration) -> FxHashMap<ThreadId, Examined> {
        let mut examined = FxHashMap::default();
        let is_on = self.rates.contains_key(&Measurement::SystemCalls);
        self.studies.retain(|id, study| {
            let task = job.tasks.get(&study.tid).filter(|task| task.thread.id == *id);
            let io = task.map(|task| task.ledger.counters.io).unwrap_or_default();
            let calls = study.system_calls.as_mut().map(|calls| calls.end_batch(io, length));
            let (mut places, looks) = calls.filter(|_| is_on).unwrap_or_default();
            places.iter_mut().for_each(|place| place.calls_per_s = place.calls_per_s.filter(|_| task.is_some()));
            let allocations = study.allocations.as_mut().map(Allocations::end_batch).unwrap_or_default();
            examined.insert(*id, Examined { places, looks, allocations, mpi_calls: std::mem::take(&mut study.facts) });
            task.is_some()
        });
        examined
    }
}

pub(super) fn calls_a_burst(measurement: Measurement) -> f64 {
    match measurement {
        Measurement::AllocationSizes => allocations::CALLS_A_BURST.into(),
        Measurement::MpiCalls => mpi::CALLS_A_BURST.into(),
        _ => 1.0,
    }
}

/// Why a breakpoint cannot be had, as a clause.
pub(super) fn obstacle(error: &io::Error) -> String {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::ENOSPC) => "the hardware breakpoints are all in use, as by a debugger".into(),
        Some(Errno::ENOENT | Errno::ENODEV | Errno::EOPNOTSUPP) => "this kernel has no hardware breakpoints".into(),
        _ => format!("hardware breakpoints are refused ({error})"),
    }
}

/// The code of the thread's program, and of the libraries whose names hold one of `names`, with whether it is theirs.
fn own_and_named_code(tid: u32, names: &[&str]) -> Vec<(Mapping, bool)> {
    let maps = proc::read(format!("/proc/{tid}/maps")).unwrap_or_default();
    let program = std::fs::metadata(format!("/proc/{tid}/exe")).map(|file| file.ino()).ok();
    let judge = |mapping: Mapping| {
        let name = mapping.path.file_name()?.to_string_lossy();
        let is_named = names.iter().any(|part| name.contains(part));
        let is_own = Some(mapping.inode) == program;
        (is_named || is_own).then_some((mapping, !is_own))
    };
    proc::code_mappings(&maps).filter_map(judge).collect()
}

fn choose_thread(job: &Job, measurement: Measurement) -> Option<u32> {
    let weight = |task: &&Task| {
        let system = task.ledger.system_share().unwrap_or(0.0);
        task.ledger.last_run.as_secs_f64() * if measurement == Measurement::SystemCalls { system } else { 1.0 - system }
    };
    choose(job.awake_tasks().filter(|task| !task.is_hidden), weight).map(|task| task.thread.tid)
}

/// A thread that has been woken and waits for its turn is still inside its call, but spends no system time there.
fn is_running(task: &mut Task, processors: usize) -> bool {
    // On a single processor no thread is found on it, since this one has it.
    if task.ledger.last_sleeps <= FEW_SLEEPS || processors == 1 {
        return task.is_running();
    }
    task.sched_stat().is_some_and(|sched| task.is_on_processor(sched))
}

/// One of the items, with a chance in proportion to its weight.
fn choose<T>(items: impl Iterator<Item = T>, weight: impl Fn(&T) -> f64) -> Option<T> {
    let mut total = 0.0;
    items.fold(None, |chosen, item| {
        let weight = weight(&item);
        total += weight;
        if fastrand::f64() * total < weight { Some(item) } else { chosen }
    })
}
