//! The `messages` of the JSON report.

use serde::Serialize;
use whyslow_analysis::messages::{By, Key};
use whyslow_consultant::{Estimate, MessageTiming, MessagesView, Traffic};
use whyslow_metrics::{MessageSampling, Ranks, Unpaired, Volume};

use crate::json::{Number, four_digits};

#[derive(Serialize)]
pub(crate) struct Messages<'a> {
    sampling: MessageSampling,
    ranks: &'a Ranks,
    sent: Volume,
    dormant: Volume,
    total: Figures,
    sites: Vec<Row<'a>>,
    peers: Vec<Row<'a>>,
    tags: Vec<Row<'a>>,
    sizes: Vec<Row<'a>>,
    unpaired: Vec<Gap>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    subject: Subject<'a>,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject<'a> {
    Site {
        end: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        function: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<u32>,
    },
    Peers {
        from: Ranks,
        to: Ranks,
    },
    Tag {
        #[serde(skip_serializing_if = "Option::is_none")]
        tag: Option<i32>,
    },
    Size {
        size: [u64; 2],
    },
}

#[derive(Serialize)]
struct Figures {
    messages: Number<0>,
    messages_interval: [Number<0>; 2],
    bytes: Number<0>,
    bytes_interval: [Number<0>; 2],
    samples: u64,
    #[serde(flatten)]
    timing: Option<Timing>,
}

#[derive(Serialize)]
struct Timing {
    pairs: u64,
    latency_s: f64,
    longest_latency_s: f64,
    late_sender_s: f64,
    late_receiver_s: f64,
}

#[derive(Serialize)]
struct Gap {
    kind: Unpaired,
    reason: &'static str,
    samples: u64,
}

impl<'a> Messages<'a> {
    pub(crate) fn of(messages: &'a MessagesView) -> Self {
        let row = |(key, traffic)| Row { subject: Subject::of(key), figures: Figures::of(traffic) };
        let [sites, peers, tags, sizes] = By::ALL.map(|by| by.rows(messages).into_iter().map(row).collect());
        let gap = |&(kind, samples): &(Unpaired, u64)| Gap { kind, reason: kind.reason(), samples };
        Self {
            sampling: messages.sampling,
            ranks: &messages.ranks,
            sent: messages.sent,
            dormant: messages.dormant,
            total: Figures::of(&messages.total),
            sites,
            peers,
            tags,
            sizes,
            unpaired: messages.unpaired.iter().map(gap).collect(),
        }
    }
}

impl<'a> Subject<'a> {
    fn of(key: Key<'a>) -> Self {
        match key {
            Key::Site { frame, is_send } => Self::Site {
                end: if is_send { "send" } else { "receive" },
                function: frame.map(|frame| frame.function.name.as_str()),
                file: frame.and_then(|frame| frame.file.as_deref()),
                line: frame.and_then(|frame| frame.line),
            },
            Key::Peers { from, to } => Self::Peers { from, to },
            Key::Tag(tag) => Self::Tag { tag },
            Key::Size(size) => Self::Size { size },
        }
    }
}

impl Figures {
    fn of(&Traffic { messages, bytes, samples, timing }: &Traffic) -> Self {
        let interval = |estimate: Estimate| estimate.interval.map(Number);
        Self {
            messages: Number(messages.value),
            messages_interval: interval(messages),
            bytes: Number(bytes.value),
            bytes_interval: interval(bytes),
            samples,
            timing: timing.map(|timing: MessageTiming| Timing {
                pairs: timing.pairs,
                latency_s: four_digits(timing.latency_s),
                longest_latency_s: four_digits(timing.longest_latency_s),
                late_sender_s: four_digits(timing.late_sender_s),
                late_receiver_s: four_digits(timing.late_receiver_s),
            }),
        }
    }
}
