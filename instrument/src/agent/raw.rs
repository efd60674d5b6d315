//! What the sampling thread hands to the naming thread: a batch whose code has no names yet.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use whyslow_metrics::{Awaited, Batch, Counts, Limit, Object, Thread, ThreadId, Wait};
use whyslow_symbols::{Location, Trace};

use super::breakpoints::Fact;
use super::outcome::Outcome;

pub(super) struct RawBatch {
    /// Complete but for its threads and moments. Its cost is only the part outside whyslow's own process.
    pub batch: Batch,
    pub threads: Vec<RawThread>,
    pub moments: Vec<RawMoment>,
    pub examined: FxHashMap<ThreadId, Examined>,
    /// Running threads are sampled by stops.
    pub is_stopping: bool,
    /// How many processors stand still while whyslow has one: at least that one.
    pub stalled: f64,
    pub event_samples: Vec<super::events::EventSample>,
    pub messages: Option<super::messages::RawMessages>,
    /// The instant at which the search started.
    pub origin: Duration,
    pub is_last: bool,
}

pub(super) struct RawThread {
    pub thread: Arc<Thread>,
    pub times: Times,
    pub counts: Counts,
    /// How often it gave up its processor of its own accord.
    pub sleeps: u64,
    pub samples: Vec<Sample>,
    pub ended: bool,
}

impl RawThread {
    /// The mean length of its waits, if they are so brief that moments miss many.
    pub(super) fn brief_mean_wait(&self) -> Option<Duration> {
        const BRIEF: Duration = Duration::from_micros(150);
        self.times.blocked.checked_div(self.sleeps.try_into().unwrap_or(u32::MAX)).filter(|mean| *mean < BRIEF)
    }
}

/// A thread's life in one batch, as far as counters divide it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Times {
    pub user: Duration,
    pub system: Duration,
    pub runnable: Duration,
    pub throttled: Duration,
    pub blocked: Duration,
    pub stopped: Duration,
    pub unknown: Duration,
}

pub(super) struct Sample {
    pub at: Duration,
    pub kind: SampleKind,
    /// The nanoseconds, faults or misses that it stands for.
    pub period: u64,
    pub trace: Trace,
    /// Of the system call in which a stop found the thread.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SampleKind {
    User,
    Kernel,
    Fault,
    Miss,
}

/// What breakpoints found in one thread.
pub(super) struct Examined {
    pub places: Vec<CallPlace>,
    /// At its system calls. Absent until the usual ones have all been tried.
    pub looks: Option<u32>,
    /// The calls that were seen, and the sum of their sizes.
    pub allocations: Vec<(Trace, (u32, u64))>,
    pub mpi_calls: Vec<(Trace, Fact)>,
}

/// System calls with one stack and object.
pub(super) struct CallPlace {
    pub trace: Trace,
    pub object: Option<Arc<Object>>,
    pub is_small: bool,
    /// Of the thread's recent running time.
    pub share: f64,
    /// The batch's looks that found the thread inside one.
    pub samples: u32,
    /// The calls that were seen to end in the batch, and the bytes that they moved.
    pub seen: u32,
    pub bytes: u64,
    pub calls_per_s: Option<f64>,
}

pub(super) struct RawMoment {
    pub at: Duration,
    pub sightings: Vec<(ThreadId, Seen)>,
    pub has_unseen_ranks: bool,
}

pub(super) enum Seen {
    Running,
    /// Running, with its stack at that very instant.
    Caught(Trace),
    /// Running in the kernel, where it has no stack that we may see.
    InKernel,
    /// Who is awaited can change in the course of one wait, so it is recorded at each moment.
    Waiting(Arc<Episode>, Awaited),
    Unknown,
}

/// One unbroken wait of one thread.
pub(super) struct Episode {
    pub trace: Option<Trace>,
    pub wait: Wait,
    pub target: WaitTarget,
    pub first_seen: Duration,
    /// In nanoseconds. It moves on while earlier sightings of the wait are already on their way.
    pub last_seen: AtomicU64,
    /// Whether a second look found it going on, if it had one.
    pub has_lasted: Option<bool>,
}

impl Episode {
    pub(super) fn new(trace: Option<Trace>, wait: Wait, target: WaitTarget, seen: RangeInclusive<Duration>) -> Self {
        let last_seen = AtomicU64::new(seen.end().as_nanos() as u64);
        Self { trace, wait, target, first_seen: *seen.start(), last_seen, has_lasted: None }
    }

    pub(super) fn last_seen(&self) -> Duration {
        Duration::from_nanos(self.last_seen.load(Ordering::Relaxed))
    }

    pub(super) fn confirm(&self, at: Duration) {
        self.last_seen.store(at.as_nanos() as u64, Ordering::Relaxed);
    }
}

#[derive(Clone)]
pub(super) enum WaitTarget {
    Object(Option<Arc<Object>>),
    /// What a futex is part of shows only in the names of the code that waits on it.
    Futex {
        address: u64,
        location: Option<Location>,
    },
}

/// Limits, each told once.
#[derive(Default)]
pub(super) struct Notices {
    told: FxHashSet<&'static str>,
    pub fresh: Vec<Limit>,
}

impl Notices {
    pub(super) fn tell(&mut self, topic: &'static str, sentence: impl FnOnce() -> String) {
        if self.told.insert(topic) {
            self.fresh.push(Limit { topic: topic.into(), sentence: sentence() });
        }
    }

    /// For a limit whose words change.
    pub(super) fn update(&mut self, topic: &'static str, sentence: String) {
        self.fresh.push(Limit { topic: topic.into(), sentence });
    }

    pub(super) fn too_few_descriptors(&mut self) {
        self.tell("descriptors", || {
            "Only the busiest threads were sampled, for want of file descriptors; raise `ulimit -n`.".into()
        });
    }

    pub(super) fn perf_failed(&mut self, error: &io::Error) {
        self.tell("perf-failure", || {
            format!(
                "Some stacks are missing because perf events could not be set up: {error}. If another profiler is \
                 running, wait for it, or raise `ulimit -l` and `ulimit -n`."
            )
        });
    }
}
