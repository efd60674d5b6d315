//! Statistics of an MPI job's point-to-point messages, as reports show them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use whyslow_metrics::{Frame, MessageSampling, Ranks, Unpaired, Volume};

/// Each table divides the same messages in its own way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessagesView {
    pub sampling: MessageSampling,
    /// Those that had the layer.
    pub ranks: Ranks,
    /// All that they sent, counted exactly.
    pub sent: Volume,
    /// The part of `sent` that had no chance of being sampled. Every interval allows for it.
    pub dormant: Volume,
    /// As the samples alone tell it.
    pub total: Traffic,
    /// Most messages first. A message is in the row of its send, and in that of its receive.
    pub sites: Vec<SiteTraffic>,
    /// Most messages first.
    pub tags: Vec<TagTraffic>,
    /// Smallest first.
    pub sizes: Vec<SizeTraffic>,
    pub matrix: MessageMatrix,
    /// Some of the paired messages, spread over the run, in the order of their sending.
    pub timeline: Vec<PairedMessage>,
    /// How many sampled messages were not paired, for each reason. Most first.
    pub unpaired: Vec<(Unpaired, u64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    /// At 95%.
    pub interval: [f64; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub messages: Estimate,
    pub bytes: Estimate,
    pub samples: u64,
    /// Absent if no message was paired.
    pub timing: Option<MessageTiming>,
}

/// Means for one message, over those that were paired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageTiming {
    pub pairs: u64,
    /// From the start of the send to the end of the receive.
    pub latency_s: f64,
    pub longest_latency_s: f64,
    /// How long the receiver had been waiting when the send began.
    pub late_sender_s: f64,
    /// How long the sender had been waiting when the receive was posted.
    pub late_receiver_s: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SiteTraffic {
    /// Absent for the row of all that have no name or no room.
    pub site: Option<Arc<Frame>>,
    pub is_send: bool,
    pub traffic: Traffic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TagTraffic {
    /// Absent for the row of all that have no room.
    pub tag: Option<i32>,
    pub traffic: Traffic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SizeTraffic {
    /// The least and the most bytes of a message of this class.
    pub bytes: [u64; 2],
    pub traffic: Traffic,
}

/// Who sent to whom. Row or column `i` is for the `ranks_per_cell` ranks from `i * ranks_per_cell` on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageMatrix {
    pub ranks_per_cell: u32,
    /// How many rows, and how many columns: [`Self::LONGEST_SIDE`] at most.
    pub side: u32,
    /// Only those that had a sample, by row and then by column.
    pub cells: Vec<MatrixCell>,
}

impl MessageMatrix {
    pub const LONGEST_SIDE: u32 = 64;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MatrixCell {
    /// The row and the column.
    pub from: u32,
    pub to: u32,
    pub traffic: Traffic,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairedMessage {
    /// Ranks.
    pub from: u32,
    pub to: u32,
    pub tag: i32,
    pub bytes: u64,
    /// The start of the send and the end of the receive, from the start of the search.
    pub sent_s: f64,
    pub received_s: f64,
}
