//! The user's events, as reports show them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use whyslow_metrics::{Cell, Frame};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventView {
    pub name: String,
    /// Absent for a plain count.
    pub unit: Option<String>,
    /// What happens while the kernel works for the job is included.
    pub includes_kernel: bool,
    /// Absent if the event never had a counter.
    pub total: Option<f64>,
    /// The share of the job's run time for which it had one, where it took turns. The total is then scaled up.
    pub counted_share: Option<f64>,
    pub per_s: Cell,
    /// The greatest first. They add up to the total at most.
    pub places: Vec<EventPlace>,
    /// Why it has no places, as a clause.
    pub unsampled: Option<String>,
}

/// The part of an event's total that samples put at one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventPlace {
    /// The job's own innermost frame, or the runtime's where the stack has none.
    pub frame: Arc<Frame>,
    pub amount: f64,
    pub samples: u64,
}
