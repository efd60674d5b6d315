//! What the reports say of an MPI job's sampled messages.

pub(crate) mod json;
mod table;

use whyslow_analysis::messages::By;
use whyslow_consultant::{MessagesView, Traffic};
use whyslow_metrics::MessageSampling;

pub use table::{HEADINGS, amount, cells, heading, measure, name};

use crate::page::Tone::{Code, Faint, Plain, Strong};
use crate::page::{Page, unbroken};
use crate::words::{bytes, exact, fine_duration, percent};

const MOST_SITES: usize = 4;
/// A wait of less than this part of the latency is not worth a word.
const TELLING_PART: f64 = 0.1;

/// The totals and the busiest call sites.
pub(crate) fn write(page: &mut Page, messages: &MessagesView) {
    page.paragraph("", &[(Strong, "Messages: ".to_owned()), (Plain, summary(messages))]);
    for (key, traffic) in By::Site.rows(messages).iter().take(MOST_SITES) {
        page.paragraph(" - ", &[(Code, name(key)), (Plain, format!(": {}", account(traffic)))]);
    }
    page.sentence("", Faint, &gaps(messages));
}

pub fn summary(messages: &MessagesView) -> String {
    let MessagesView { ranks, sent, total, .. } = messages;
    if ranks.is_empty() {
        return "no rank loaded the layer that samples them.".to_owned();
    }
    if sent.messages == 0 {
        return format!("{} sent none from point to point. Collectives are not counted.", ranks.label());
    }
    let samples = exact(total.samples);
    let sampled = match messages.sampling {
        _ if total.samples == 0 => "None was sampled".to_owned(),
        MessageSampling::Random => format!("{samples} were sampled at random"),
        MessageSampling::Counter => format!("{samples} were sampled by counting"),
        MessageSampling::Timer => format!("{samples} were sampled by a timer"),
        MessageSampling::All => format!("{samples} were timed"),
    };
    let paired = total.timing.map(|timing| format!(", and {} paired with their receives", exact(timing.pairs)));
    let volume = format!("{} from point to point, with {}", exact(sent.messages), unbroken(&bytes(sent.bytes as f64)));
    format!("{} sent {volume}. {sampled}{}.", ranks.label(), paired.unwrap_or_default())
}

/// What the figures leave out, or nothing.
pub fn gaps(messages: &MessagesView) -> String {
    let dormant = (messages.dormant.messages > 0 && messages.sent.messages > 0).then(|| {
        let part = percent(messages.dormant.messages as f64 / messages.sent.messages as f64);
        format!("Sampling was off for {part} of the messages, which the intervals allow for.")
    });
    let unpaired = messages.unpaired.iter().map(|(why, count)| format!("{} because {}", exact(*count), why.reason()));
    let unpaired = unpaired.reduce(|list, more| format!("{list}; {more}")).map(|list| format!("Not paired: {list}."));
    dormant.into_iter().chain(unpaired).collect::<Vec<_>>().join(" ")
}

fn account(traffic: &Traffic) -> String {
    let [messages, ..] = cells(traffic);
    let size = bytes(traffic.bytes.value / traffic.messages.value);
    let mut text = format!("{} messages of {}", unbroken(&messages), unbroken(&size));
    if let Some(timing) = traffic.timing {
        let time = |seconds| unbroken(&fine_duration(seconds));
        text += &format!(", latency {}", time(timing.latency_s));
        for (who, late_s) in [("sender", timing.late_sender_s), ("receiver", timing.late_receiver_s)] {
            if late_s > TELLING_PART * timing.latency_s {
                text += &format!(", {who} {} late", time(late_s));
            }
        }
    }
    text
}
