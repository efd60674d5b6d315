//! Batches in a compact form. Each function, frame, stack, object and thread crosses a connection once, and is a number
//! from then on. When the tables are full, both sides start afresh.

mod decoder;
mod encoder;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use whyslow_metrics::{
    Awaited, CallCount, Counts, Function, Limit, Loop, Measurement, MessageReport, Newcomers, Object, Price,
    ProbeProblem, ProbeReport, ProcessId, State, Thread, Wait,
};

pub(super) use self::decoder::{Decoder, MOST_RANKS};
pub(super) use self::encoder::Encoder;

/// Tables that have passed this are emptied before the next batch.
const MOST_TABLE_BYTES: usize = 1 << 20;

/// A place in one of the connection's tables.
type Index = u32;

/// A [`whyslow_metrics::Batch`], but for its host, which the connection tells, and for events, which are not counted.
#[derive(Serialize, Deserialize)]
pub(super) struct Packed {
    additions: Additions,
    start: Duration,
    end: Duration,
    root: Option<ProcessId>,
    threads: Vec<PackedThread>,
    dormant_threads: u32,
    newcomers: Option<Newcomers>,
    moments: Vec<PackedMoment>,
    rates: BTreeMap<Measurement, f64>,
    processors: u32,
    foreign_time: Option<Duration>,
    cost: Duration,
    prices: BTreeMap<Measurement, Price>,
    sized_calls: Vec<PackedCalls>,
    call_counts: Vec<CallCount>,
    probes: Vec<ProbeReport>,
    probe_problems: Vec<ProbeProblem>,
    /// Each with the frames that were taken out of its ends.
    messages: Vec<(MessageReport, Vec<Option<Index>>)>,
    lost_samples: u64,
    limits: Vec<Limit>,
}

/// What a batch appends to the tables.
#[derive(Default, Serialize, Deserialize)]
struct Additions {
    starts_afresh: bool,
    functions: Vec<Arc<Function>>,
    files: Vec<Arc<str>>,
    frames: Vec<PackedFrame>,
    stacks: Vec<PackedStack>,
    objects: Vec<Arc<Object>>,
    threads: Vec<Arc<Thread>>,
}

impl Additions {
    /// Roughly what they take in memory. Both sides must reckon alike.
    fn bytes(&self) -> usize {
        const ENTRY: usize = 96;
        let functions = self.functions.iter().map(|function| function.name.len() + function.module.len());
        let files = self.files.iter().map(|file| file.len());
        let frames = self.frames.iter().map(|_| 0);
        let stacks = self.stacks.iter().map(|stack| 8 * (stack.frames.len() + stack.loops.len()));
        let objects = self.objects.iter().map(|object| object.name.len() + object.peer.as_ref().map_or(0, String::len));
        let threads =
            self.threads.iter().map(|each| each.name.len() + each.process_name.len() + 8 * each.ranks.runs().len());
        functions.chain(files).chain(frames).chain(stacks).chain(objects).chain(threads).map(|own| ENTRY + own).sum()
    }
}

#[derive(Serialize, Deserialize)]
struct PackedFrame {
    function: Index,
    file: Option<Index>,
    line: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct PackedStack {
    frames: Vec<Index>,
    is_truncated: bool,
    loops: Vec<Loop>,
}

#[derive(Serialize, Deserialize)]
struct PackedThread {
    thread: Index,
    slices: Vec<PackedSlice>,
    /// A stack, a count and a number of samples.
    misses: Vec<(Index, u64, u32)>,
    counts: Counts,
    ended: bool,
}

#[derive(Serialize, Deserialize)]
struct PackedSlice {
    state: State,
    stack: Option<Index>,
    object: Option<Index>,
    time: Duration,
    samples: u32,
}

#[derive(Serialize, Deserialize)]
struct PackedMoment {
    at: Duration,
    sightings: Vec<PackedSighting>,
    has_unseen_worker: bool,
}

#[derive(Serialize, Deserialize)]
struct PackedSighting {
    /// Its place among the batch's threads.
    thread: u32,
    doing: PackedDoing,
    stack: Option<Index>,
}

#[derive(Serialize, Deserialize)]
enum PackedDoing {
    Running,
    Waiting(Wait, Option<Index>, Awaited),
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct PackedCalls {
    state: State,
    stack: Index,
    object: Option<Index>,
    seen: u32,
    bytes: u64,
    calls_per_s: Option<f64>,
}

#[cfg(test)]
mod tests;
