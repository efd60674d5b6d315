//! Adds up the user's events, and divides each total among the lines that its samples fell on.

use std::sync::Arc;

use whyslow_metrics::{Batch, EventReport, Frame};

use crate::profile::ratio;
use crate::sketch::{Key, OrderedMap, Sketch, Value};
use crate::view::{EventPlace, EventView};

/// For each event.
const MOST_PLACES: usize = 512;
/// Clocks that are read in turn differ a little, which is no multiplexing.
const WHOLLY_COUNTED: f64 = 0.999;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Place(Arc<Frame>);

impl Key for Place {
    type Family = ();

    fn family(&self) {}
}

#[derive(Clone, Copy, Default)]
struct Sampled {
    amount: f64,
    samples: u64,
}

impl Value for Sampled {
    fn weight(&self) -> f64 {
        self.amount
    }

    fn add(&mut self, other: Self) {
        self.amount += other.amount;
        self.samples += other.samples;
    }
}

#[derive(Default)]
struct Tally {
    /// With no places.
    view: EventView,
    enabled_s: f64,
    counted_s: f64,
    /// The part of `enabled_s` that is in batches with no count.
    missed_s: f64,
    places: Sketch<Place, Sampled>,
}

#[derive(Default)]
pub(crate) struct Events(OrderedMap<String, Tally>);

impl Events {
    /// A batch may have several reports of one event.
    pub(crate) fn take(&mut self, batch: &mut Batch, random: &mut fastrand::Rng) {
        let mut counts = OrderedMap::<String, f64>::default();
        for report in std::mem::take(&mut batch.events) {
            if let Some(count) = report.count {
                *counts.entry(report.name.clone()).or_default() += count;
            }
            self.0.entry(report.name.clone()).or_default().add(report, random);
        }
        for (name, count) in counts {
            let (span_s, length_s) = (batch.start.as_secs_f64()..batch.end.as_secs_f64(), batch.length().as_secs_f64());
            self.0.entry(name).and_modify(|tally| tally.view.per_s.record(span_s, count / length_s));
        }
    }

    pub(crate) fn view(&self) -> Vec<EventView> {
        self.0.values().map(Tally::view).collect()
    }
}

impl Tally {
    fn add(&mut self, report: EventReport, random: &mut fastrand::Rng) {
        let EventReport { name, unit, includes_kernel, count, enabled_s, counted_s, samples, unsampled } = report;
        let total = self.view.total.into_iter().chain(count).reduce(|total, count| total + count);
        self.view = EventView { name, unit, includes_kernel, total, unsampled, ..std::mem::take(&mut self.view) };
        self.enabled_s += enabled_s;
        self.counted_s += counted_s;
        self.missed_s += if count.is_none() { enabled_s } else { 0.0 };
        for (stack, amount) in samples {
            if let Some(frame) = stack.own_frame().or(stack.frames().last()) {
                self.places.add(Place(frame.clone()), Sampled { amount, samples: 1 });
            }
        }
        self.places.limit(MOST_PLACES, random);
    }

    /// What no sample stands for is left without a place: it is in brief threads or the kernel, which differ from
    /// the places that were seen.
    fn view(&self) -> EventView {
        let total = self.view.total.map(|total| total * (1.0 + ratio(self.missed_s, self.enabled_s - self.missed_s)));
        let sampled: f64 = self.places.iter().map(|(_, sampled)| sampled.amount).sum();
        let fit = ratio(total.unwrap_or(0.0), sampled).min(1.0);
        let place = |(Place(frame), Sampled { amount, samples }): (&Place, &Sampled)| EventPlace {
            frame: frame.clone(),
            amount: amount * fit,
            samples: *samples,
        };
        let mut places: Vec<_> = self.places.iter().map(place).collect();
        places.sort_by(|a, b| b.amount.total_cmp(&a.amount));
        let is_multiplexed = self.counted_s < WHOLLY_COUNTED * self.enabled_s;
        let counted_share = is_multiplexed.then(|| self.counted_s / self.enabled_s);
        EventView { total, counted_share, places, ..self.view.clone() }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_batch_without_a_counter_is_a_gap_and_is_scaled_for() {
        let mut events = Events::default();
        for (second, count, counted_s) in [(0, Some(100.0), 0.5), (1, None, 0.0)] {
            let report = EventReport { count, enabled_s: 1.0, counted_s, ..EventReport::default() };
            let [start, end] = [second, second + 1].map(Duration::from_secs);
            let mut batch = Batch { start, end, events: vec![report], ..Batch::default() };
            events.take(&mut batch, &mut fastrand::Rng::with_seed(0));
        }
        let view = events.view().remove(0);
        assert_eq!((view.total, view.counted_share), (Some(200.0), Some(0.25)));
        assert_eq!(view.per_s.histogram.over(1.0..2.0).value(), None);
    }
}
