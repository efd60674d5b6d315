//! All that is said. A change here, or in a type that these hold, needs a new `tls::PROTOCOL`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use whyslow_metrics::Request;

use super::ClockEstimate;
use super::codec::Packed;

#[derive(Serialize, Deserialize)]
pub(super) enum FromCollector {
    /// The first message but for pings.
    Hello {
        name: String,
        clock: ClockEstimate,
    },
    Ping,
    Clock(ClockEstimate),
    Claim(Claim),
    Batch(Box<Packed>),
    /// Its ranks have ended. The launcher may kill it before its last batch.
    Closing,
    /// The last batch has been sent.
    Goodbye,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromFrontEnd {
    /// The time since the start of the search, and since 1970.
    Pong {
        elapsed: Duration,
        time_of_day: Duration,
    },
    Request(Request),
    Finish,
}

/// A process that a collector answers for, with its descendants. The front end's own agent must leave them alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub pid: u32,
    /// Names the kernel and the namespace in which that pid means something.
    pub pid_space: String,
    /// As its launcher says: its rank, and how many there are.
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
}
