//! Dividing a state's total among the places where samples found the thread.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::{Object, Slice, Stack, State};

/// Sampling would almost surely have found a thread that had spent this many periods at its old places.
const PERIODS_CARRIED: u32 = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub state: State,
    pub stack: Option<Arc<Stack>>,
    pub object: Option<Arc<Object>>,
}

impl Place {
    pub(super) fn slice(&self, time: Duration, samples: u32) -> Slice {
        Slice { state: self.state, stack: self.stack.clone(), object: self.object.clone(), time, samples }
    }
}

pub(super) fn placeless(state: State, time: Duration) -> Slice {
    Slice { state, stack: None, object: None, time, samples: 0 }
}

/// Where one thread was last found in one group of states.
#[derive(Default)]
pub(super) struct Places {
    found: Vec<(Place, u32)>,
    /// The time charged to them since.
    carried: Duration,
}

impl Places {
    /// Carries these over as if the thread had been found there, unless it has had places already.
    pub(super) fn presume<'a>(&mut self, places: impl IntoIterator<Item = &'a Place>) {
        if self.found.is_empty() && self.carried.is_zero() {
            self.found = places.into_iter().map(|place| (place.clone(), 1)).collect();
        }
    }

    pub(super) fn commonest(&self) -> Option<&Place> {
        self.found.iter().max_by_key(|(_, count)| count).map(|(place, _)| place)
    }

    /// `period` is the time that a sample stands for, and is absent if the measurement is off.
    pub(super) fn divide(
        &mut self,
        total: Duration,
        samples: Vec<Place>,
        period: Option<Duration>,
        otherwise: State,
    ) -> Vec<Slice> {
        let is_fresh = !samples.is_empty();
        if is_fresh {
            let mut counts = FxHashMap::default();
            samples.into_iter().for_each(|place| *counts.entry(place).or_default() += 1);
            (self.found, self.carried) = (counts.into_iter().collect(), Duration::ZERO);
        } else if period.is_none_or(|period| self.carried + total > period * PERIODS_CARRIED) {
            self.found.clear();
        } else {
            self.carried += total;
        }
        if self.found.is_empty() {
            return vec![placeless(otherwise, total)];
        }
        let (mut time_left, mut count_left) = (total, self.found.iter().map(|(_, count)| count).sum::<u32>());
        let slice = |(place, count): &(Place, u32)| {
            let time = time_left * *count / count_left;
            (time_left, count_left) = (time_left - time, count_left - count);
            place.slice(time, if is_fresh { *count } else { 0 })
        };
        self.found.iter().map(slice).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn summary(slices: Vec<Slice>) -> Vec<(State, Duration, u32)> {
        let mut summary: Vec<_> = slices.iter().map(|slice| (slice.state, slice.time, slice.samples)).collect();
        summary.sort();
        summary
    }

    #[test]
    fn places_are_carried_for_a_few_periods_and_only_while_sampling() {
        let samples =
            [State::User, State::Allocating, State::User].map(|state| Place { state, stack: None, object: None });
        let mut places = Places::default();
        let mut divide =
            |total, samples: &[Place], period| summary(places.divide(total, samples.into(), period, State::Unknown));
        assert_eq!(divide(9 * MS, &samples, Some(MS)), [(State::User, 6 * MS, 2), (State::Allocating, 3 * MS, 1)]);
        assert_eq!(divide(3 * MS, &[], Some(MS)), [(State::User, 2 * MS, 0), (State::Allocating, MS, 0)]);
        assert_eq!(divide(9 * MS, &[], Some(MS)), [(State::Unknown, 9 * MS, 0)]);
        divide(MS, &samples, Some(MS));
        assert_eq!(divide(MS, &[], None), [(State::Unknown, MS, 0)]);
    }
}
