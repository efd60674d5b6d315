//! Estimates from sampled messages, each of which stands for as many as its weight.

use whyslow_metrics::{MessageEnd, Volume};

use crate::profile::ratio;
use crate::view::{Estimate, MessageTiming, Traffic};

const Z: f64 = 1.96;

/// A Horvitz-Thompson sum.
#[derive(Clone, Copy, Default)]
struct Sum {
    estimate: f64,
    variance: f64,
    seen: f64,
    largest: f64,
}

impl Sum {
    fn add(&mut self, amount: f64, weight: f64) {
        let variance = weight * (weight - 1.0) * amount * amount;
        self.merge(Self { estimate: weight * amount, variance, seen: amount, largest: amount });
    }

    fn merge(&mut self, other: Self) {
        self.estimate += other.estimate;
        self.variance += other.variance;
        self.seen += other.seen;
        self.largest = self.largest.max(other.largest);
    }

    /// A score interval, widened by part of a sample since they come whole, which keeps it honest for a handful. What
    /// was missed may have been as large as anything seen or as the `mean` of all, and sent when the odds were longest.
    /// Of what was sent while the layer was dormant, the value takes its share, and the bounds none and all.
    fn estimate(&self, heaviest: f64, mean: f64, sent: u64, dormant: u64) -> Estimate {
        let (sent, dormant) = (sent as f64, dormant.min(sent) as f64);
        let reach = |step: f64| Z * (self.variance + (Z * step / 2.0).powi(2)).sqrt();
        let (usual_step, longest_step) =
            (ratio(self.variance, self.estimate), (heaviest - 1.0) * self.largest.max(mean));
        let low = (self.estimate + (Z * Z - 1.0) * usual_step / 2.0 - reach(usual_step)).max(self.seen).min(sent);
        let high =
            (self.estimate + (Z * Z + 1.0) * longest_step / 2.0 + reach(longest_step) + dormant).min(sent).max(low);
        let value = self.estimate * (1.0 + ratio(dormant, sent - dormant));
        Estimate { value: value.max(low).min(high), interval: [low, high] }
    }
}

/// What is known of all messages, sampled or not.
#[derive(Clone, Copy, Default)]
pub(super) struct Population {
    pub sent: Volume,
    pub dormant: Volume,
    /// The greatest weight of any sample.
    pub heaviest: f64,
}

/// In seconds, for one message.
#[derive(Clone, Copy)]
pub(super) struct Delays {
    weight: f64,
    latency: f64,
    late_sender: f64,
    late_receiver: f64,
}

impl Delays {
    pub(super) fn between(send: &MessageEnd, receive: &MessageEnd) -> Self {
        let wait = |end: &MessageEnd, other: &MessageEnd| other.posted.min(end.done).saturating_sub(end.awaited);
        Self {
            // The messages that are chosen at the longer odds are among those chosen at the shorter.
            weight: send.weight.max(receive.weight),
            latency: receive.done.saturating_sub(send.posted).as_secs_f64(),
            late_sender: wait(receive, send).as_secs_f64(),
            late_receiver: wait(send, receive).as_secs_f64(),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    messages: Sum,
    bytes: Sum,
    paired_weight: f64,
    /// With weighted sums in place of means.
    timing: MessageTiming,
}

impl Tally {
    pub(super) fn count(&mut self, end: &MessageEnd) {
        self.messages.add(1.0, end.weight);
        self.bytes.add(end.bytes as f64, end.weight);
    }

    pub(super) fn time(&mut self, Delays { weight, latency, late_sender, late_receiver }: Delays) {
        let timing = MessageTiming {
            pairs: 1,
            latency_s: weight * latency,
            longest_latency_s: latency,
            late_sender_s: weight * late_sender,
            late_receiver_s: weight * late_receiver,
        };
        self.merge(&Self { paired_weight: weight, timing, ..Self::default() });
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.messages.merge(other.messages);
        self.bytes.merge(other.bytes);
        self.paired_weight += other.paired_weight;
        let (ours, theirs) = (&mut self.timing, other.timing);
        ours.pairs += theirs.pairs;
        ours.latency_s += theirs.latency_s;
        ours.longest_latency_s = ours.longest_latency_s.max(theirs.longest_latency_s);
        ours.late_sender_s += theirs.late_sender_s;
        ours.late_receiver_s += theirs.late_receiver_s;
    }

    pub(super) fn messages(&self) -> f64 {
        self.messages.estimate
    }

    pub(super) fn traffic(&self, Population { sent, dormant, heaviest }: Population) -> Traffic {
        let timing = (self.timing.pairs > 0).then(|| MessageTiming {
            latency_s: self.timing.latency_s / self.paired_weight,
            late_sender_s: self.timing.late_sender_s / self.paired_weight,
            late_receiver_s: self.timing.late_receiver_s / self.paired_weight,
            ..self.timing
        });
        Traffic {
            messages: self.messages.estimate(heaviest, 1.0, sent.messages, dormant.messages),
            bytes: self.bytes.estimate(
                heaviest,
                ratio(sent.bytes as f64, sent.messages as f64),
                sent.bytes,
                dormant.bytes,
            ),
            samples: self.messages.seen as u64,
            timing,
        }
    }
}
