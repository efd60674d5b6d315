//! What a host measured over one short interval.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    CallCount, HostId, Measurement, Object, Price, ProbeProblem, ProbeReport, ProcessId, SizedCalls, Stack, State,
    Thread, ThreadId, Wait,
};

/// One host's totals. Batches follow each other with no gap, and times count from the start of the search.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub host: HostId,
    pub start: Duration,
    pub end: Duration,
    /// The process that was launched or attached to.
    pub root: Option<ProcessId>,
    /// Every thread that lived in this batch, but for `dormant_threads`.
    pub threads: Vec<ThreadReport>,
    /// Threads of a large job that have long been blocked, and are left out until they run again.
    pub dormant_threads: u32,
    /// Where ids cannot tell, since ranks have been folded or hosts merged. Once a stream has it, every later batch does.
    pub newcomers: Option<crate::Newcomers>,
    pub moments: Vec<Moment>,
    /// The measurements that were on, with their rates. What is missing here was not measured, and is not zero.
    pub rates: BTreeMap<Measurement, f64>,
    /// How many processors the job's affinity allows it.
    pub processors: u32,
    /// Time that those processors gave to anything but the job. Needs [`Measurement::Contention`].
    pub foreign_time: Option<Duration>,
    /// Processor time that the search cost, in whyslow and in the job, but for the first reading of symbols.
    pub cost: Duration,
    /// The current price of every measurement that can be had, whether it is on or not.
    pub prices: BTreeMap<Measurement, Price>,
    /// From [`Measurement::SystemCalls`], [`Measurement::AllocationSizes`] and [`Measurement::MpiCalls`].
    pub sized_calls: Vec<SizedCalls>,
    /// The windows of [`Measurement::CallCounts`] that closed in this batch.
    pub call_counts: Vec<CallCount>,
    pub probes: Vec<ProbeReport>,
    /// Only those that are new or have changed.
    pub probe_problems: Vec<ProbeProblem>,
    /// One for each event that the user named.
    pub events: Vec<crate::EventReport>,
    /// One for each host whose ranks have the profiling layer, even while [`Measurement::Messages`] is off.
    pub messages: Vec<crate::MessageReport>,
    pub lost_samples: u64,
    /// What newly turned out to be hidden.
    pub limits: Vec<Limit>,
}

impl Batch {
    pub fn length(&self) -> Duration {
        self.end.saturating_sub(self.start)
    }
}

#[derive(Clone, Debug)]
pub struct ThreadReport {
    pub thread: Arc<Thread>,
    /// They add up to the time that the thread lived in this batch.
    pub slices: Vec<Slice>,
    /// Needs [`Measurement::CacheMisses`].
    pub misses: Vec<Misses>,
    pub counts: Counts,
    /// The thread exited, or its process called exec.
    pub ended: bool,
}

/// A thread's time in one state at one place. Counters give each state's total, and samples divide it.
#[derive(Clone, Debug)]
pub struct Slice {
    pub state: State,
    /// Absent where the place is unknown.
    pub stack: Option<Arc<Stack>>,
    pub object: Option<Arc<Object>>,
    pub time: Duration,
    /// How many new samples found the thread here: 0 where the place is carried over from an earlier batch.
    pub samples: u32,
}

impl Slice {
    /// Moves `part` of a wait to a new slice, which waits in the same manner for something else.
    pub fn split_off(&mut self, part: f64, wait: Wait) -> Self {
        let state = match self.state {
            State::Spinning(_) => State::Spinning(wait),
            State::Calling(_) => State::Calling(wait),
            _ => State::Blocked(wait),
        };
        let part = part.clamp(0.0, 1.0);
        let (time, samples) = (self.time.mul_f64(part).min(self.time), (f64::from(self.samples) * part).round() as u32);
        (self.time, self.samples) = (self.time - time, self.samples - samples);
        Self { state, time, samples, ..self.clone() }
    }
}

/// Last-level cache misses at one place.
#[derive(Clone, Debug)]
pub struct Misses {
    pub stack: Arc<Stack>,
    pub count: u64,
    pub samples: u32,
}

/// Events in one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// How often it was given a processor.
    pub switches: u64,
    /// How often it blocked.
    pub sleeps: u64,
    pub page_faults: u64,
    /// Calls that read or write.
    pub io_calls: u64,
    pub io_bytes: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.switches += other.switches;
        self.sleeps += other.sleeps;
        self.page_faults += other.page_faults;
        self.io_calls += other.io_calls;
        self.io_bytes += other.io_bytes;
    }
}

/// What the threads were doing at one random instant. Blame needs these, since totals cannot say who waited for whom.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub at: Duration,
    /// Only threads that are in [`Batch::threads`].
    pub sightings: Vec<Sighting>,
    /// Some rank that was folded into others, and has no sighting here, [was at work](crate::is_rank_at_work).
    pub has_unseen_worker: bool,
}

#[derive(Clone, Debug)]
pub struct Sighting {
    pub thread: ThreadId,
    pub doing: Doing,
    /// For a running thread, present only if a sample was taken at very nearly the same instant.
    pub stack: Option<Arc<Stack>>,
}

#[derive(Clone, Debug)]
pub enum Doing {
    /// Running, or ready to.
    Running,
    Waiting(Waiting),
    /// Stopped, or hidden from this user.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Waiting {
    pub wait: Wait,
    pub object: Option<Arc<Object>>,
    pub awaited: Awaited,
}

/// Who can end a wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Awaited {
    /// Nothing in the job: a disk, a timer, or a peer outside it.
    Outside,
    /// A lock's owner, or the thread being joined.
    Thread(ThreadId),
    /// Any of these: children, or those that hold the other end of a pipe or local socket.
    Processes(Vec<ProcessId>),
    /// Some thread of the same process or, in MPI, some other rank; nothing records which.
    Sibling,
}

/// Something that could not be seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// A later limit with the same topic replaces this one.
    pub topic: String,
    /// A whole sentence: what is missing, why, and the remedy if there is one.
    pub sentence: String,
}
