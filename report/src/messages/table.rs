//! The words and figures of the tables of messages. All of it is safe to print.

use whyslow_analysis::messages::{By, Key, Measure};
use whyslow_consultant::{Estimate, MessageTiming, Traffic};

use crate::names::{self, base_name, elide};
use crate::words::{bytes, fine_duration, number};

const FILE_COLUMNS: usize = 40;

/// The times are means for one message.
pub const HEADINGS: [&str; 6] = ["messages", "bytes", "latency", "late send", "late recv", "longest"];

pub fn heading(by: By) -> &'static str {
    match by {
        By::Site => "call site",
        By::Peers => "peers",
        By::Tag => "tag",
        By::Size => "size",
    }
}

pub fn name(key: &Key) -> String {
    match key {
        Key::Site { frame, is_send } => {
            let verb = if *is_send { "sent" } else { "received" };
            let Some(frame) = frame else { return format!("{verb} elsewhere") };
            let source = frame.file.as_deref().zip(frame.line);
            let source = source.map(|(file, line)| format!(" ({}:{line})", elide(base_name(file), FILE_COLUMNS)));
            format!("{verb} in {}{}", names::function(&frame.function.name), source.unwrap_or_default())
        }
        Key::Peers { from, to } => format!("{from} → {to}"),
        Key::Tag(tag) => tag.map_or("other tags".to_owned(), |tag| tag.to_string()),
        Key::Size([least, most]) if least == most => bytes(*least as f64),
        Key::Size([least, most]) => format!("{} to {}", bytes(*least as f64), bytes(*most as f64)),
    }
}

/// Under [`HEADINGS`]. A time is "·" where no message was paired.
pub fn cells(traffic: &Traffic) -> [String; HEADINGS.len()] {
    let time = |of: fn(MessageTiming) -> f64| traffic.timing.map(of).map_or("·".to_owned(), fine_duration);
    [
        estimate(traffic.messages, Measure::Messages),
        estimate(traffic.bytes, Measure::Bytes),
        time(|timing| timing.latency_s),
        time(|timing| timing.late_sender_s),
        time(|timing| timing.late_receiver_s),
        time(|timing| timing.longest_latency_s),
    ]
}

/// With the further end of its interval, such as "1,250 ±4%".
fn estimate(Estimate { value, interval: [low, high] }: Estimate, measure: Measure) -> String {
    let figure = amount(measure, value);
    match (value - low).max(high - value) / value * 100.0 {
        doubt @ 1e-9..1000.0 => format!("{figure} ±{:.0}%", doubt.max(1.0)),
        1000.0.. => format!("{figure} ±?"),
        _ => figure,
    }
}

pub fn measure(measure: Measure) -> &'static str {
    match measure {
        Measure::Messages => "messages",
        Measure::Bytes => "bytes",
        Measure::Waiting => "waiting",
    }
}

pub fn amount(measure: Measure, value: f64) -> String {
    match measure {
        _ if !value.is_finite() => "?".to_owned(),
        Measure::Messages => number(value.round()),
        Measure::Bytes => bytes(value),
        Measure::Waiting => fine_duration(value),
    }
}
