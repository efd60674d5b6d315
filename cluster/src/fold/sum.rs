//! Adds up the reports of the threads that one thread is to stand for.

use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::sketch::{Key, Sketch, Value};
use whyslow_metrics::{Counts, Misses, Object, Slice, Stack, State, Thread, ThreadReport};

/// For each thread and batch.
const MOST_PLACES: usize = 128;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    state: State,
    stack: Option<Arc<Stack>>,
    object: Option<Arc<Object>>,
}

impl Key for Place {
    type Family = (State, bool);

    fn family(&self) -> Self::Family {
        (self.state, self.stack.is_some())
    }
}

/// Nanoseconds or cache misses.
#[derive(Clone, Copy, Default)]
struct Sampled {
    amount: u64,
    samples: u32,
}

impl Value for Sampled {
    fn weight(&self) -> f64 {
        self.amount as f64
    }

    fn add(&mut self, other: Self) {
        self.amount = self.amount.saturating_add(other.amount);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

pub(super) struct Sum {
    pub(super) thread: Thread,
    times: Sketch<Place, Sampled>,
    misses: Sketch<Place, Sampled>,
    counts: Counts,
    ended: bool,
}

impl Sum {
    pub(super) fn new(thread: Thread) -> Self {
        Self { thread, times: Sketch::default(), misses: Sketch::default(), counts: Counts::default(), ended: true }
    }

    pub(super) fn add(&mut self, report: ThreadReport) {
        for Slice { state, stack, object, time, samples } in report.slices {
            let amount = time.as_nanos().try_into().unwrap_or(u64::MAX);
            self.times.add(Place { state, stack, object }, Sampled { amount, samples });
        }
        for Misses { stack, count, samples } in report.misses {
            let place = Place { state: State::User, stack: Some(stack), object: None };
            self.misses.add(place, Sampled { amount: count, samples });
        }
        self.counts += report.counts;
        self.ended &= report.ended;
    }

    pub(super) fn finish(mut self, random: &mut fastrand::Rng) -> ThreadReport {
        self.times.limit(MOST_PLACES, random);
        self.misses.limit(MOST_PLACES, random);
        let slice = |(Place { state, stack, object }, Sampled { amount, samples })| Slice {
            state,
            stack,
            object,
            time: Duration::from_nanos(amount),
            samples,
        };
        let misses = |(place, Sampled { amount, samples }): (Place, _)| {
            Some(Misses { stack: place.stack?, count: amount, samples })
        };
        ThreadReport {
            thread: Arc::new(self.thread),
            slices: self.times.into_entries().map(slice).collect(),
            misses: self.misses.into_entries().filter_map(misses).collect(),
            counts: self.counts,
            ended: self.ended,
        }
    }
}
