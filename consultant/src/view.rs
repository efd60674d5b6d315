//! Everything that the search knows, as plain data for reports and the run file.

mod events;
mod messages;
mod probes;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use events::{EventPlace, EventView};
pub use messages::*;
pub use probes::{ProbeView, SiteHistory, SiteView};
use serde::{Deserialize, Serialize};
use whyslow_metrics::{
    Focus, Grid, Histogram, HostId, Lane, LaneId, Loop, Measurement, Metric, Object, Ranks, Stack, State,
};

use crate::steer::Steer;

/// A start and an end, in seconds from the start of the search.
pub type Span = [f64; 2];

/// The state of a search. Its size is bounded however long the job runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub summary: Summary,
    /// What could not be seen and why, in sentences.
    pub limits: Vec<String>,
    /// By gain, greatest first.
    pub findings: Vec<Finding>,
    /// The search graph.
    pub experiments: Vec<ExperimentView>,
    pub decisions: Vec<Decision>,
    pub phases: Vec<Phase>,
    /// Indexed by [`LaneId`].
    pub lanes: Vec<Lane>,
    /// Shares: a cell for each experiment, and each lane's user, system and waiting time and wait for a processor.
    pub grid: Grid,
    /// Mean numbers of threads: a cell for each kind of time in the whole job, and in its costliest processes,
    /// threads, modules, functions and objects. Each focus is narrowed along one axis at most.
    pub usage: Grid,
    pub profile: Vec<ProfileRow>,
    /// In the order that they were added.
    pub probes: Vec<ProbeView>,
    /// In the order that the user named them.
    pub events: Vec<EventView>,
    /// Needs `--messages`, and an MPI job.
    pub messages: Option<MessagesView>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub elapsed_s: f64,
    /// The smallest share that counts as a bottleneck.
    pub threshold: f64,
    pub overhead: Overhead,
    /// How many the job had over the whole run.
    pub threads: u64,
    pub processes: u64,
    /// The mean number of processors that did useful work. Spinning is none.
    pub processors_used: f64,
    #[serde(default)]
    pub efficiency: Option<Efficiency>,
    /// In place of `efficiency`, for an MPI job.
    #[serde(default)]
    pub ranks: Option<RankEfficiency>,
    /// Where the elapsed time went, largest part first. The shares add up to 1.
    pub breakdown: Vec<Part>,
    /// The job ended before anything could be decided.
    pub too_short: bool,
    /// Topics such as "disk" that were tested and never held.
    pub ruled_out: Vec<String>,
    pub not_tested: Vec<NotTested>,
    /// The user has paused the search.
    #[serde(default)]
    pub paused: bool,
    #[serde(default)]
    pub hosts: Vec<Host>,
}

/// A machine that part of the job runs on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub id: HostId,
    pub name: String,
    pub state: HostState,
    /// The end of its latest batch.
    pub heard_at_s: f64,
    /// Those that its collector serves. Empty for the front end.
    #[serde(default, skip_serializing_if = "Ranks::is_empty")]
    pub ranks: Ranks,
    /// Absent for the front end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<ClockOffset>,
}

/// How far a host's time of day is ahead of the front end's. All times in a run are on the front end's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClockOffset {
    pub offset_s: f64,
    /// The most by which that, and so any time from this host, can be out.
    pub error_s: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostState {
    #[default]
    Reporting,
    /// Other hosts have gone on, and nothing has come from this one.
    Silent,
    Finished,
}

/// How well the threads that do the work are used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Efficiency {
    pub threads: u32,
    /// Their mean useful time over the greatest.
    pub load_balance: f64,
    /// Their mean useful time over the elapsed time.
    pub parallel: f64,
}

/// How well the MPI ranks are used. A rank's useful time is its time outside MPI.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankEfficiency {
    pub count: u32,
    /// Their mean useful time over the greatest.
    pub load_balance: f64,
    /// The greatest useful time over the ranks' elapsed time.
    pub communication: f64,
}

/// Shares of elapsed time times the processors that the job used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overhead {
    pub budget: f64,
    pub observed: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Follows a percentage: "computing", "in the kernel", "waiting for locks".
    pub activity: String,
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotTested {
    /// Such as "memory stalls".
    pub topic: String,
    /// A clause, such as "no hardware counters on this machine".
    pub reason: String,
}

/// One thing to fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub experiment: ExperimentId,
    pub hypothesis: String,
    /// A headline, such as "Lock contention on ledger_lock".
    pub title: String,
    /// The fraction of the job's elapsed time that a fix would save.
    pub gain: f64,
    /// The fraction that halving the cost would save. Given for computing, which seldom vanishes.
    pub gain_if_halved: Option<f64>,
    /// The share is large, but the job would end no sooner without it.
    pub harmless: bool,
    /// The fraction of the time of the focus's threads, while the finding held.
    pub share: f64,
    /// The share's 95% interval.
    pub interval: [f64; 2],
    /// How many threads bear the cost at a time.
    pub threads: u32,
    /// What those threads do, to follow "spends 40% of its time": "computing", "waiting for locks".
    pub activity: String,
    pub confirmed_at_s: f64,
    pub when: Vec<Span>,
    /// The experiment's share over time, which is of the critical chain or of all working threads, from when the
    /// search first suspected it.
    pub history: Histogram,
    pub focus: Place,
    /// No one function holds the cost: it is spread over what `focus` calls or contains.
    pub spread: bool,
    pub cause: Option<Cause>,
    /// For a deadlock, its threads. Each waits for the next, and the last for the first.
    #[serde(default)]
    pub cycle: Vec<Place>,
    /// For an imbalance, the ids of the threads that the others wait for.
    #[serde(default)]
    pub slow_threads: Vec<u32>,
    /// For a wait between ranks, the other calls that the same cause shows in. The gain and share include them.
    #[serde(default)]
    pub other_calls: Vec<Place>,
    /// The wait is on a peer that is no part of the job.
    pub outside_job: bool,
    /// Figures such as `calls_per_s`. What was not measured is absent.
    pub evidence: BTreeMap<String, f64>,
    pub advice: String,
}

/// Where a cost lies. Each field is set only where the cost is confined to one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The innermost loop of `function` that has most of the cost.
    #[serde(default)]
    pub in_loop: Option<Loop>,
    pub module: Option<String>,
    /// The name of one of the user's groups of functions.
    pub group: Option<String>,
    /// The costliest call path, outermost first. It may go on into the runtime.
    pub stack: Vec<String>,
    /// Outer frames of `stack` are missing.
    pub truncated: bool,
    /// The callers of `function` on that path that have names and are outside the runtimes, innermost first.
    pub callers: Vec<String>,
    /// The runtime function that holds most of the cost, such as `strcoll` or `fdatasync`.
    pub call: Option<String>,
    /// For a Python function's computing, where that is done, largest part first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub libraries: Vec<LibraryShare>,
    #[serde(default)]
    pub host: Option<HostId>,
    /// Every rank that has much of the cost.
    #[serde(default, skip_serializing_if = "Ranks::is_empty")]
    pub ranks: Ranks,
    pub process: Option<String>,
    pub pid: Option<u32>,
    pub thread: Option<String>,
    pub tid: Option<u32>,
    pub object: Option<String>,
    /// The command name of the process at the other end of `object`.
    pub peer: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryShare {
    /// Such as "numpy" or "libz". Absent for the interpreter.
    pub library: Option<String>,
    pub share: f64,
}

/// Who made the focus wait.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub place: Place,
    /// What it was doing: "computing", "waiting for the disk".
    pub activity: String,
    /// Nothing records who was waited for, so this is whoever was working at the time.
    pub inferred: bool,
    /// The index in [`View::findings`] of the finding for that cost, if it has one.
    pub finding: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExperimentId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Waiting for budget.
    Queued,
    Undecided,
    True,
    False,
    Unmeasurable,
    /// The user has stopped it.
    Pruned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExperimentView {
    pub id: ExperimentId,
    /// The experiments that this one refines.
    pub parents: Vec<ExperimentId>,
    pub hypothesis: String,
    pub metric: Metric,
    pub focus: Focus,
    /// In the latest phase.
    pub status: Status,
    /// Whether a measurement is on for its sake.
    pub instrumented: bool,
    pub threshold: f64,
    /// The share measured in the latest phase, and its 95% interval.
    pub value: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub created_at_s: f64,
    /// When it was first found true.
    pub confirmed_at_s: Option<f64>,
}

/// An entry of the search's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub at_s: f64,
    pub event: Event,
    pub reason: String,
    /// How many earlier entries on the same subject were folded into this one when the log was full.
    pub folded: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind")]
pub enum Event {
    Experiment {
        id: ExperimentId,
        status: Status,
    },
    /// Switched on or changed to this rate, or switched off. The cost is a predicted share of one processor.
    Instrument {
        measurement: Measurement,
        rate: Option<f64>,
        predicted_cost: f64,
    },
    Phase {
        phase: u32,
    },
    /// The user's doing.
    Steer {
        order: Steer,
    },
    /// Stands for entries whose subjects are gone.
    Folded,
}

/// A way that the job behaves, and every span in which it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub id: u32,
    pub spans: Vec<Span>,
}

/// Time at one place. Where there were too many places, light rows stand for others like them.
#[derive(Clone, Debug, PartialEq)]
pub struct ProfileRow {
    pub phase: u32,
    pub lane: LaneId,
    pub state: State,
    pub stack: Option<Arc<Stack>>,
    pub object: Option<Arc<Object>>,
    pub time_s: f64,
    /// The part of `time_s` that the job's end waited for.
    pub critical_s: f64,
    pub samples: u64,
}
