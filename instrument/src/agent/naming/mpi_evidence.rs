//! What is known of one MPI call site, and how its time should be divided.

use std::time::Duration;

use whyslow_metrics::Wait;

use crate::agent::breakpoints::{Fact, Phase};
use crate::agent::clock;

/// Up to this size, the latency of a message outweighs its bytes.
const SMALL_BYTES: u64 = 1024;
/// These many bytes take about as long as an empty message, and no brief call moves more than the second.
const BYTES_A_LATENCY: f64 = 4096.0;
const MOST_BRIEF_BYTES: u64 = 256 << 10;
/// About this many of the latest facts of a kind count, and fewer if they come slowly.
const MEMORY: f64 = 32.0;
const HALF_LIFE: Duration = Duration::from_millis(1500);
/// What all threads have shown counts for this many facts of one thread's own.
const BORROWED: f64 = 2.0;
/// A shorter call is timed mostly as the cost of its hits.
const MEASURABLE_S: f64 = 200e-6;

pub(super) fn is_small(bytes: u64) -> bool {
    bytes <= SMALL_BYTES
}

/// Each wait takes its part of what those before it leave.
pub(super) type Parts = [(Wait, f64); 3];

/// Recent sums. They fade only as others are added.
#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    sums: [f64; 2],
    added_at: Duration,
}

impl Sums {
    fn add(&mut self, count: f64, values: [f64; 2], now: Duration) {
        let age = now.saturating_sub(std::mem::replace(&mut self.added_at, now));
        let kept = (-count / MEMORY).exp() * 0.5f64.powf(age.div_duration_f64(HALF_LIFE));
        self.count = self.count * kept + count;
        self.sums = [0, 1].map(|index| self.sums[index] * kept + count * values[index]);
    }

    fn backed_by(self, all: Self) -> Self {
        let own = 0.5f64.powf(all.added_at.saturating_sub(self.added_at).div_duration_f64(HALF_LIFE));
        let borrowed = (BORROWED / all.count).min(1.0);
        let sums = [0, 1].map(|index| self.sums[index] * own + all.sums[index] * borrowed);
        Self { count: self.count * own + all.count * borrowed, sums, ..all }
    }

    fn means(self) -> [f64; 2] {
        self.sums.map(|sum| part(sum, self.count))
    }
}

fn part(some: f64, all: f64) -> f64 {
    if all > 0.0 { some / all } else { 0.0 }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// Inside a brief call, and inside a long one.
    looks: Sums,
    /// The time that small messages should take, and that all should.
    messages: Sums,
    /// For sends, and for collectives.
    requests: Sums,
    /// Seconds, and their squares.
    lengths: Sums,
}

impl Evidence {
    pub(super) fn add(&mut self, fact: Fact, now: Duration) {
        match fact {
            Fact::Look(phase, instants) => {
                self.looks.add(instants.into(), [phase == Phase::Brief, phase == Phase::Long].map(f64::from), now);
            }
            Fact::Message(bytes) => {
                let time = 1.0 + bytes.unwrap_or(0).min(MOST_BRIEF_BYTES) as f64 / BYTES_A_LATENCY;
                self.messages.add(1.0, [time * f64::from(bytes.is_some_and(is_small)), time], now);
            }
            Fact::Awaits(wait) => {
                self.requests.add(1.0, [wait == Wait::Receiver, wait == Wait::Collective].map(f64::from), now);
            }
            Fact::Length(length) => self.lengths.add(1.0, [1, 2].map(|power| length.as_secs_f64().powi(power)), now),
        }
    }

    pub(super) fn backed_by(self, all: &Self) -> Self {
        Self {
            looks: self.looks.backed_by(all.looks),
            messages: self.messages.backed_by(all.messages),
            requests: self.requests.backed_by(all.requests),
            lengths: self.lengths.backed_by(all.lengths),
        }
    }

    /// `share` is the part of the thread's time that samples give the site.
    pub(super) fn parts(&self, share: f64) -> Parts {
        let ([brief, long], [small, all]) = (self.looks.means(), self.messages.sums);
        let [sends, collectives] = self.requests.means();
        // While whyslow has one rank's processor, the others run on into calls that would have been brief, and are
        // found there. So brief calls get no more than the long ones leave.
        let brief = if long > 0.0 { brief.min(share - long).max(0.0) } else { brief };
        [
            (Wait::SmallMessages, part(brief, brief + long) * part(small, all)),
            (Wait::Receiver, sends),
            (Wait::Collective, part(collectives, 1.0 - sends)),
        ]
    }

    /// The mean length of calls that are long and alike, so that their time tells their number.
    pub(super) fn steady_length(&self) -> Option<Duration> {
        let [mean, mean_square] = self.lengths.means();
        let is_steady = self.lengths.count >= 2.0 * BORROWED && mean_square <= 1.25 * mean * mean;
        (is_steady && mean >= MEASURABLE_S).then(|| clock::seconds(mean))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BRIEF: Fact = Fact::Look(Phase::Brief, 1);
    const LONG: Fact = Fact::Look(Phase::Long, 1);
    const TINY: Fact = Fact::Message(Some(8));

    fn after(mut evidence: Evidence, facts: &[Fact], at_s: u64) -> Evidence {
        facts.repeat(50).into_iter().for_each(|fact| evidence.add(fact, Duration::from_secs(at_s)));
        evidence
    }

    /// In tenths.
    fn small(evidence: Evidence, share: f64) -> f64 {
        (evidence.parts(share)[0].1 * 10.0).round()
    }

    #[test]
    fn messages_are_the_cost_only_where_they_are_small_and_their_calls_brief() {
        let of = |facts: &[Fact], share| small(after(Evidence::default(), facts, 0), share);
        assert_eq!(of(&[BRIEF, TINY, Fact::Look(Phase::Outside, 1)], 0.4), 10.0);
        assert_eq!([of(&[LONG, TINY], 1.0), of(&[BRIEF], 1.0), of(&[TINY], 1.0)], [0.0; 3]);
        assert_eq!(of(&[BRIEF, Fact::Message(None)], 1.0), 0.0);
        assert_eq!(of(&[BRIEF, TINY, Fact::Message(Some(1 << 20))], 1.0), 0.0);
        assert_eq!([of(&[BRIEF, LONG, TINY], 1.0), of(&[BRIEF, LONG, TINY], 0.55)], [5.0, 1.0]);
    }

    #[test]
    fn a_thread_borrows_from_the_others_until_it_has_fresh_evidence_of_its_own() {
        let (flood, wait) =
            (after(Evidence::default(), &[BRIEF, TINY], 0), after(Evidence::default(), &[LONG, TINY], 0));
        assert_eq!(small(Evidence::default().backed_by(&flood), 1.0), 10.0);
        assert!(small(wait.backed_by(&flood), 1.0) <= 1.0);
        let changed = after(flood, &[LONG], 20);
        assert_eq!([small(changed, 1.0), small(flood.backed_by(&changed), 1.0)], [0.0; 2]);
    }

    #[test]
    fn only_long_and_steady_calls_have_a_length() {
        let of = |micros: &[u64]| {
            let facts: Vec<_> = micros.iter().map(|&each| Fact::Length(Duration::from_micros(each))).collect();
            after(Evidence::default(), &facts, 0).steady_length().map(|mean| mean.as_millis())
        };
        assert_eq!([of(&[3400, 3600]), of(&[10, 12]), of(&[10, 7000])], [Some(3), None, None]);
    }
}
