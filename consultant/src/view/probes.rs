//! The user's probes, as reports show them.

use serde::{Deserialize, Serialize};
use whyslow_metrics::{Histogram, Latency, LogEntry, Probe, ProbeId, ProbeProblem, ProbeSite};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeView {
    pub id: ProbeId,
    pub probe: Probe,
    pub added_at_s: f64,
    pub removed_at_s: Option<f64>,
    pub sites: Vec<SiteView>,
    /// Each has a sentence.
    pub problems: Vec<ProbeProblem>,
}

/// The totals of one place that a probe matched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SiteView {
    pub site: ProbeSite,
    pub hits: u64,
    pub latency: Option<Latency>,
    /// A variable's latest value.
    pub value: Option<f64>,
    /// Kept for the first sites that are hit, since a glob can match thousands.
    pub history: Option<SiteHistory>,
    /// The latest entries, oldest first.
    pub log: Vec<LogEntry>,
    /// Entries that were never read, or have made way for later ones.
    pub missing_entries: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteHistory {
    pub hits_per_s: Histogram,
    /// The mean number of calls in progress, by the time at which they returned. Over the hits, it is the mean latency.
    pub busy: Histogram,
    /// Of a variable.
    pub value: Histogram,
}
