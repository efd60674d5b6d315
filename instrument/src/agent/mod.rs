//! The agent measures a live job: it obeys each [`Request`], and yields a [`Batch`] for every interval.
//!
//! One thread samples (`sampling`, which drives `job`, `perf` and `waits`) and another names (`naming`), so that
//! reading symbols never delays a measurement. A third, in `crate::probing`, runs only once there are probes.

pub(crate) mod arch;
mod breakpoints;
pub(crate) mod clock;
mod contention;
mod cost;
mod events;
pub(crate) mod job;
mod messages;
mod naming;
mod outcome;
mod perf;
pub(crate) mod proc;
mod raw;
mod sampling;
mod stalls;
mod survey;
mod waits;

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam::channel::{self, Receiver, Sender};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use whyslow_metrics::{Batch, Capabilities, Measurement, Request};

pub use events::{Event, EventError};
use job::{Job, World};
use proc::Allowance;
use raw::Notices;
use sampling::{Adjustment, Bell, Command, Sampling, Stops};
pub use survey::{Survey, survey};

use crate::Stopper;
use crate::probing::{self, Probing, Setting};

/// How many batches may wait for each of the naming thread and the caller.
const BACKLOG: usize = 32;

/// The process at the root of the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub pid: u32,
    /// It has been forked, and is held before its exec.
    pub launched: bool,
}

/// What the user allows, or asks for, beyond what any search does.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The search may put counters into the job's code.
    pub may_patch: bool,
    pub events: Vec<Event>,
    pub selection: Option<Arc<crate::Selection>>,
    /// Where the ranks that have the profiling layer report.
    pub messages: Option<Arc<whyslow_pmpi::Board>>,
    /// What the times of batches count from, if that is before the agent's start. Agents that share it, and a rate,
    /// have their moments at the same instants.
    pub origin: Option<Instant>,
    /// Ranks that this agent cannot see may be measured by others.
    pub has_other_agents: bool,
    /// It runs as `whyslow agent`, so the job is made of ranks, whose numbers may be inherited. There are other agents.
    pub serves_ranks: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("there is no process {0}; `ps -e` lists those that there are")]
    NoSuchProcess(u32),
    #[error("{tid} is a thread of process {pid}; give that pid instead")]
    NotAProcess { tid: u32, pid: u32 },
    #[error("process {pid} belongs to another user (uid {owner}); run whyslow as that user, or as root")]
    NotOurs { pid: u32, owner: u32 },
    #[error("/proc/PID/schedstat cannot be read; whyslow needs /proc, and a kernel built with CONFIG_SCHED_INFO")]
    NoCounters,
    #[error("cannot start a thread: {0}; check `ulimit -u`")]
    NoThread(#[from] io::Error),
}

/// Processor time that the budget does not count: the first reading of symbols and unwind tables, and the user's probes.
#[derive(Default)]
pub(crate) struct Excused {
    nanoseconds: AtomicU64,
    is_pending: AtomicBool,
}

impl Excused {
    pub(crate) fn add(&self, time: Duration) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Ordering::SeqCst);
    }

    /// For work that can outlast a batch, and says at its end how much of it is excused.
    pub(crate) fn during(&self, work: impl FnOnce() -> Duration) {
        self.is_pending.store(true, Ordering::SeqCst);
        self.add(work());
        self.is_pending.store(false, Ordering::SeqCst);
    }

    /// Unknown during such work. Charged early, it would be a debt that switches the sampling off.
    fn total(&self) -> Option<Duration> {
        let is_pending = self.is_pending.load(Ordering::SeqCst);
        (!is_pending).then(|| Duration::from_nanos(self.nanoseconds.load(Ordering::SeqCst)))
    }
}

/// Measures one job until it has gone, [`Agent::finish`] is called, or the agent is dropped.
pub struct Agent {
    capabilities: Capabilities,
    commands: Sender<Command>,
    sampling: thread::Thread,
    bell: Arc<Bell>,
    batches: Receiver<Batch>,
    probing: Arc<Probing>,
    /// The next request is the one that a launched job is waiting for.
    is_job_waiting: AtomicBool,
}

impl Agent {
    /// Starts the clock, and reads only counters until the first request. Without a `stopper` nothing is ever stopped.
    pub fn start(target: Target, stopper: Option<Stopper>, options: Options) -> Result<Self, AgentError> {
        Self::check(target.pid)?;
        let mut notices = Notices::default();
        let survey = survey();
        let host_name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned();
        let mut capabilities = Capabilities { host_name, ..Capabilities::default() };
        let mut refuse = |measurement, reason: &str| capabilities.refusals.insert(measurement, reason.into());
        if let Err(reason) = &survey.hardware_counters {
            refuse(Measurement::CacheMisses, reason);
        }
        if !options.may_patch && whyslow_probe::IS_AVAILABLE {
            refuse(Measurement::CallCounts, "needs --patch");
        } else if let Some(obstacle) = probing::obstacle(stopper.is_some()) {
            refuse(Measurement::CallCounts, obstacle);
        }
        if options.messages.is_none() {
            refuse(Measurement::Messages, "needs --messages");
        }
        if let Err(reason) = &survey.breakpoints {
            refuse(Measurement::AllocationSizes, reason);
            refuse(Measurement::MpiCalls, reason);
            if survey.perf.is_ok() || stopper.is_none() {
                refuse(Measurement::SystemCalls, reason);
            }
        }
        if !arch::IS_KNOWN {
            let is_read_otherwise = |each: &_| matches!(each, Measurement::Contention | Measurement::CallCounts);
            for measurement in Measurement::ALL.into_iter().filter(|each| !is_read_otherwise(each)) {
                refuse(measurement, arch::UNKNOWN);
            }
            notices.tell("processor", || format!("Only the kernel's counters were read: {}.", arch::UNKNOWN));
        } else if let Err(obstacle) = &survey.perf {
            let consequence = if stopper.is_some() {
                "running code was sampled by brief stops, and very short processes may have been missed"
            } else {
                for measurement in [Measurement::CpuStacks, Measurement::FaultStacks] {
                    refuse(measurement, "perf events are refused and stops are not allowed");
                }
                "running code was not sampled"
            };
            notices.tell("perf", || format!("Without perf events, {consequence} ({obstacle})."));
        }

        let (spent_before, descriptors) = (clock::process_cpu_time(), spare_descriptors());
        let helper = stopper.as_ref().map(Stopper::helper_pid);
        let job = Job::new(target, helper, World::new(&options), Allowance::new(descriptors / 3))
            .ok_or(AgentError::NoSuchProcess(target.pid))?;
        let origin = options.origin.map_or(Duration::MAX, clock::reading_at).min(job.batch_start());
        let excused = Arc::new(Excused::default());
        let probing = Arc::new(Probing::new(Setting {
            target,
            helper: probing::helper(stopper.as_ref()),
            helper_pid: helper,
            selection: options.selection.clone(),
            origin,
            excused: excused.clone(),
            trampolines: job.trampolines.clone(),
        }));
        let stops = Stops::new(stopper, survey.perf.is_ok());
        let mut sampling = Sampling::new(
            job,
            origin,
            capabilities.clone(),
            stops,
            Allowance::new(descriptors / 2),
            excused.clone(),
            notices,
        );
        sampling.count_events(&options.events, &Allowance::new(descriptors / 8));
        sampling.messages = options.messages.map(|board| messages::Messages::new(board, excused.clone()));
        capabilities.prices = sampling.prices();

        let (commands, orders) = channel::bounded(BACKLOG);
        let (raw_sender, raw_batches) = channel::bounded(BACKLOG);
        let (sender, batches) = channel::bounded(BACKLOG);
        let named = |name: &str| thread::Builder::new().name(name.into());
        let (selection, probes) = (options.selection, probing.clone());
        named("naming")
            .spawn(move || naming::run(&raw_batches, &sender, &excused, spent_before, selection, &probes))?;
        let bell = Arc::new(Bell::new()?);
        let heard = bell.clone();
        let sampling = named("sampling").spawn(move || sampling.run(&orders, &heard, raw_sender))?.thread().clone();
        Ok(Self { capabilities, commands, sampling, bell, batches, probing, is_job_waiting: target.launched.into() })
    }

    /// Whether this process is one that can be searched.
    pub fn check(pid: u32) -> Result<(), AgentError> {
        proc::read("/proc/self/schedstat").map_err(|_| AgentError::NoCounters)?;
        let status = proc::read(format!("/proc/{pid}/status")).map_err(|_| AgentError::NoSuchProcess(pid))?;
        if let Some(process) = proc::field(&status, "Tgid:").filter(|&process| process != u64::from(pid)) {
            return Err(AgentError::NotAProcess { tid: pid, pid: process as u32 });
        }
        let (owner, user) =
            (std::fs::metadata(format!("/proc/{pid}")).map(|folder| folder.uid()), nix::unistd::geteuid());
        match owner {
            Ok(owner)
                if owner != user.as_raw() && std::fs::read_link(format!("/proc/{pid}/cwd")).is_err_and(is_refusal) =>
            {
                Err(AgentError::NotOurs { pid, owner })
            }
            _ => Ok(()),
        }
    }

    pub fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    /// The first request for a launched job returns once it is in force, so that the job is covered from its start.
    pub fn request(&self, request: Request) {
        let (guard, in_force) = channel::bounded(0);
        let is_job_waiting = self.is_job_waiting.swap(false, Ordering::Relaxed);
        self.probing.request(&request, is_job_waiting);
        self.command(Command::Request(request, guard));
        if is_job_waiting {
            let _ = in_force.recv_timeout(Duration::from_secs(1));
        }
    }

    /// Measures this process and its descendants too.
    pub fn adopt(&self, pid: u32) {
        self.probing.adopt(pid);
        self.command(Command::Adjust(Adjustment::Adopt(pid)));
    }

    /// Leaves this process and its descendants to another agent.
    pub fn disown(&self, pid: u32) {
        self.command(Command::Adjust(Adjustment::Disown(pid)));
    }

    /// Corrects [`Options::origin`] for drift. The next batch does not quite meet the one before.
    pub fn move_origin(&self, origin: Instant) {
        self.command(Command::Adjust(Adjustment::MoveOrigin(clock::reading_at(origin))));
    }

    /// Disconnects when the agent has ended: after [`Agent::finish`], when the whole job has gone, or on a failure.
    pub fn batches(&self) -> &Receiver<Batch> {
        &self.batches
    }

    /// Asks for the last batch, after which everything is switched off.
    pub fn finish(&self) {
        self.command(Command::Finish);
        self.probing.finish();
    }

    fn command(&self, command: Command) {
        // This fails only if the agent has ended, which the batches show.
        let _ = self.commands.send_timeout(command, Duration::from_secs(1));
        self.bell.ring(&self.sampling);
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.finish();
        self.probing.await_end();
    }
}

fn is_refusal(error: io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// Raises the soft limit, which the job no longer inherits, and returns how many descriptors the agent may keep.
fn spare_descriptors() -> usize {
    const WANTED: u64 = 1 << 14;
    const RESERVED: u64 = 64;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((256, 256));
    let raised = soft.max(hard.min(WANTED));
    let limit = if setrlimit(Resource::RLIMIT_NOFILE, raised, hard).is_ok() { raised } else { soft };
    limit.min(WANTED).saturating_sub(RESERVED) as usize
}
