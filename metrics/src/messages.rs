//! What the MPI profiling layer saw on one host.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Frame, Ranks};

/// How the messages to be timed are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MessageSampling {
    #[default]
    Random,
    /// Every nth between two ranks with one tag.
    Counter,
    /// The first that a rank sends after each period.
    Timer,
    All,
}

/// One host's point-to-point messages in one batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageReport {
    pub sampling: MessageSampling,
    /// Those that have the layer.
    pub ranks: Ranks,
    /// All that they sent, counted exactly.
    pub sent: Volume,
    /// The part of `sent` that had no chance of being sampled, as the layer was dormant.
    pub dormant: Volume,
    pub ends: Vec<MessageEnd>,
}

impl MessageReport {
    /// Every instant in it, for moving it to another clock.
    pub fn times_mut(&mut self) -> impl Iterator<Item = &mut Duration> {
        self.ends.iter_mut().flat_map(|end| [&mut end.posted, &mut end.awaited, &mut end.done])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    pub messages: u64,
    pub bytes: u64,
}

impl AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.messages = self.messages.saturating_add(other.messages);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// The sending or the receiving of one sampled message. Times count from the start of the search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageEnd {
    /// The same at both ends, unless there is a `doubt`.
    pub key: u64,
    pub doubt: Option<Unpaired>,
    pub is_send: bool,
    /// In `MPI_COMM_WORLD`.
    pub rank: u32,
    /// Absent for a receive, and for a send to a process outside `MPI_COMM_WORLD`.
    pub to: Option<u32>,
    pub tag: i32,
    pub bytes: u64,
    /// How many messages it stands for.
    pub weight: f64,
    /// The call that posted it.
    pub site: Option<Arc<Frame>>,
    pub posted: Duration,
    /// When the call that completed it began. For a blocking call, that is `posted`.
    pub awaited: Duration,
    pub done: Duration,
}

/// Why a sampled message has no latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unpaired {
    Wildcard,
    Threads,
    Communicator,
    Cancelled,
    TooMany,
    Mismatch,
    OneEnd,
}

impl Unpaired {
    /// A clause, to follow "because".
    pub fn reason(self) -> &'static str {
        match self {
            Self::Wildcard => "wildcard receives were completed out of order",
            Self::Threads => "several threads used the same peer and tag",
            Self::Communicator => "the ranks have no common name for their communicator",
            Self::Cancelled => "a request was cancelled, freed early or failed",
            Self::TooMany => "there were too many tags or requests to follow",
            Self::Mismatch => "their two ends disagreed in size or time",
            Self::OneEnd => "only one end was sampled",
        }
    }
}
