//! What the search may ask of a host, and what that costs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Function, HostId, Probe, ProbeId};

/// Something that can be switched on and off. Each thread's time counters are not listed: they are always read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measurement {
    /// Stacks of running code. The rate is in samples for each second that a thread runs.
    CpuStacks,
    /// What every blocked thread waits for, and where. The rate is in moments a second.
    WaitStacks,
    /// Stacks at page faults. The rate is in samples for each second that a thread runs.
    FaultStacks,
    /// Stacks at last-level cache misses. The rate is in samples for each second that a thread runs.
    CacheMisses,
    /// Who else uses the job's processors, and whether a quota holds it back. Read once a batch at any rate.
    Contention,
    /// Where system calls are made, and the sizes of reads and writes. The rate is in calls examined a second.
    SystemCalls,
    /// The sizes that the allocator is asked for. The rate is in calls examined a second.
    AllocationSizes,
    /// Exact counts of the calls of [`Request::counted`], each in brief windows. It changes the job's code, so it needs
    /// the user's leave. The rate is the milliseconds of processor time that it may cost in each second.
    CallCounts,
    /// The sizes and kinds of MPI calls, and how long each lasts. The rate is in calls examined a second.
    MpiCalls,
    /// Messages sampled by the profiling layer, which needs the user's leave. The rate is in messages a second, for
    /// each rank.
    Messages,
}

impl Measurement {
    pub const ALL: [Self; 10] = [
        Self::CpuStacks,
        Self::WaitStacks,
        Self::FaultStacks,
        Self::CacheMisses,
        Self::Contention,
        Self::SystemCalls,
        Self::AllocationSizes,
        Self::CallCounts,
        Self::MpiCalls,
        Self::Messages,
    ];
}

/// All that is wanted of one host. It replaces the previous request: whatever it leaves out is switched off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub host: HostId,
    /// How long each batch should be.
    pub interval: Duration,
    pub rates: BTreeMap<Measurement, f64>,
    /// The functions that the search suspects.
    pub counted: Vec<Arc<Function>>,
    /// The user's probes, which are outside the budget.
    pub probes: BTreeMap<ProbeId, Probe>,
}

/// The predicted cost of a measurement as the job now behaves, in processor-seconds for each elapsed second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Price {
    /// Paid for being on at all, as on every context switch and fork.
    pub standing: f64,
    /// Paid for each unit of rate.
    pub per_hertz: f64,
}

impl Price {
    pub fn at(self, rate: f64) -> f64 {
        self.standing + self.per_hertz * rate
    }
}

/// What a host can measure, known before the first batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    pub host: HostId,
    pub host_name: String,
    /// First prices. A measurement that is listed in `refusals` has none.
    pub prices: BTreeMap<Measurement, Price>,
    /// Why a measurement cannot be had, as a clause such as "no hardware counters on this machine".
    pub refusals: BTreeMap<Measurement, String>,
}
