//! What the search's own probes saw.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Function, Object, Stack, State};

/// Calls from one place whose sizes were read: reads and writes, allocations, or messages.
#[derive(Clone, Debug)]
pub struct SizedCalls {
    /// That of the time which these calls take.
    pub state: State,
    pub stack: Arc<Stack>,
    pub object: Option<Arc<Object>>,
    /// How many calls were seen, and the sum of their sizes.
    pub seen: u32,
    pub bytes: u64,
    /// An estimate of all such calls in each elapsed second, seen or not.
    pub calls_per_s: Option<f64>,
}

/// The outcome of putting a counter into a function for a while, in every process that runs it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallCount {
    pub function: Arc<Function>,
    /// The error is why it cannot be counted, as a clause such as "it is inlined everywhere".
    pub window: Result<CountingWindow, String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CountingWindow {
    pub calls: u64,
    /// How long those calls would have taken to come without the counter.
    pub length: Duration,
}
