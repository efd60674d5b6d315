//! What a host counted of an event that the user named.

use std::sync::Arc;

use crate::Stack;

/// One event over one batch.
#[derive(Clone, Debug, Default)]
pub struct EventReport {
    pub name: String,
    /// Absent for a plain count.
    pub unit: Option<String>,
    /// What happens while the kernel works for the job is included.
    pub includes_kernel: bool,
    /// Absent if the event never had a counter in this batch.
    pub count: Option<f64>,
    /// The job's run time while the event was wanted, and the part of it for which the event had a counter. Where they
    /// differ, `count` has been scaled up.
    pub enabled_s: f64,
    pub counted_s: f64,
    /// Each has the amount that it stands for, in the unit of `count`.
    pub samples: Vec<(Arc<Stack>, f64)>,
    /// Why it has no samples, as a clause.
    pub unsampled: Option<String>,
}
