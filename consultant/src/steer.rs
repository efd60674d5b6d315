//! What a user can tell a live search to do.

use serde::{Deserialize, Serialize};
use whyslow_metrics::{Probe, ProbeId};

use crate::view::ExperimentId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Steer {
    /// Tests this experiment afresh, and the costliest foci inside it, however small. It undoes a pruning.
    Refine(ExperimentId),
    /// Stops testing this experiment and everything inside it.
    Prune(ExperimentId),
    StartPhase,
    /// A fraction, as in [`Settings`](crate::Settings).
    Threshold(f64),
    Budget(f64),
    /// Switches every measurement off but the counters, and holds every verdict as it is.
    Pause,
    Resume,
    AddProbe(Probe),
    /// What it has seen is kept.
    RemoveProbe(ProbeId),
}
