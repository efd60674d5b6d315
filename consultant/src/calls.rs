//! What the search's own probes have told of calls: how many, and how large.

use std::collections::BTreeMap;
use std::sync::Arc;

use whyslow_metrics::{Batch, CallCount, CodeFocus, Focus, Function, Measurement, Metric, Object, SizedCalls, State};

use crate::profile::ratio;
use crate::table::Table;

const MOST_FUNCTIONS: usize = 256;
const MOST_SIZED_PLACES: usize = 512;
/// Calls come in bursts, so a rate needs several windows, or long ones.
const FEWEST_WINDOWS: u32 = 3;
const ENOUGH_WINDOWS: u32 = 8;
const SHORTEST_COUNT_S: f64 = 0.3;
const ENOUGH_COUNT_S: f64 = 1.5;
/// A function that has had no answer by then is given up.
const LONGEST_SUSPICION_S: f64 = 20.0;
/// With fewer calls than this, a rate would be more than a third off.
const FEWEST_CALLS: u64 = 4;

/// One function's windows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Count {
    calls: u64,
    length_s: f64,
    windows: u32,
    /// For how long it has been a suspect with stacks on, and the processor time under it meanwhile.
    watched_s: f64,
    busy_s: f64,
    /// Why it cannot be counted.
    pub(crate) refusal: Option<String>,
}

impl Count {
    pub(crate) fn calls_per_s(&self) -> Option<f64> {
        let is_telling = self.windows >= FEWEST_WINDOWS || self.length_s >= SHORTEST_COUNT_S;
        (is_telling && self.calls >= FEWEST_CALLS && self.length_s > 0.0).then(|| self.calls as f64 / self.length_s)
    }

    /// The computing in one call, with that of its callees.
    pub(crate) fn mean_call_s(&self) -> Option<f64> {
        let threads = ratio(self.busy_s, self.watched_s);
        self.calls_per_s().filter(|_| threads > 0.0).map(|calls_per_s| threads / calls_per_s)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.refusal.is_some()
            || self.watched_s >= LONGEST_SUSPICION_S
            || self.length_s >= ENOUGH_COUNT_S
            || (self.calls_per_s().is_some() && self.windows >= ENOUGH_WINDOWS)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Sizes {
    pub(crate) seen: f64,
    bytes: f64,
    /// The sum of the rates, and the number of batches that gave one.
    rates: f64,
    batches: f64,
}

impl Sizes {
    pub(crate) fn mean_bytes(self) -> f64 {
        ratio(self.bytes, self.seen)
    }

    /// While there are any.
    pub(crate) fn calls_per_s(self) -> Option<f64> {
        (self.batches > 0.0).then(|| self.rates / self.batches)
    }

    /// The calls of two places, over the same time.
    fn beside(self, other: Self) -> Self {
        Self { batches: self.batches.max(other.batches), ..self.then(other) }
    }

    fn then(self, later: Self) -> Self {
        Self {
            seen: self.seen + later.seen,
            bytes: self.bytes + later.bytes,
            rates: self.rates + later.rates,
            batches: self.batches + later.batches,
        }
    }
}

/// The state, the function that made the calls, and their object.
type SizedPlace = (State, Option<Arc<Function>>, Option<Arc<Object>>);

#[derive(Default)]
pub(crate) struct Calls {
    counts: BTreeMap<Arc<Function>, Count>,
    sizes: BTreeMap<SizedPlace, Sizes>,
}

impl Calls {
    /// `table` holds the same batch.
    pub(crate) fn read(&mut self, batch: &Batch, suspects: &[Arc<Function>], table: &Table) {
        for function in suspects {
            let count = self.count_of(function);
            if batch.rates.contains_key(&Measurement::CpuStacks) {
                let under = Focus { code: CodeFocus::Under(Arc::clone(function)), ..Focus::default() };
                count.busy_s += table.select(Metric::UserTime, &under).iter().map(|row| row.amount.time_s).sum::<f64>();
                count.watched_s += table.duration_s();
            }
        }
        for CallCount { function, window } in &batch.call_counts {
            let count = self.count_of(function);
            match window {
                Ok(window) => {
                    count.calls += window.calls;
                    count.length_s += window.length.as_secs_f64();
                    count.windows += 1;
                }
                Err(reason) => count.refusal = Some(reason.clone()),
            }
        }
        self.read_sizes(&batch.sized_calls);
    }

    pub(crate) fn count(&self, function: &Arc<Function>) -> Option<&Count> {
        self.counts.get(function)
    }

    pub(crate) fn refusal(&self, name: &str) -> Option<&str> {
        self.counts.iter().filter(|(function, _)| function.name == name).find_map(|(_, count)| count.refusal.as_deref())
    }

    /// Of the calls on the focus's object, if it has one, that its function makes, if it is one.
    pub(crate) fn sizes(&self, is_wanted: impl Fn(State) -> bool, focus: &Focus) -> Sizes {
        let is_inside = |(state, function, object): &SizedPlace| {
            is_wanted(*state)
                && (focus.object.is_none() || *object == focus.object)
                && !matches!(&focus.code, CodeFocus::Function(wanted) if function.as_ref() != Some(wanted))
        };
        let inside = self.sizes.iter().filter(|(place, _)| is_inside(place));
        inside.map(|(_, sizes)| *sizes).fold(Sizes::default(), Sizes::beside)
    }

    fn count_of(&mut self, function: &Arc<Function>) -> &mut Count {
        if self.counts.len() == MOST_FUNCTIONS && !self.counts.contains_key(function) {
            self.counts.pop_first();
        }
        self.counts.entry(Arc::clone(function)).or_default()
    }

    fn read_sizes(&mut self, calls: &[SizedCalls]) {
        let mut fresh = BTreeMap::<SizedPlace, Sizes>::new();
        for SizedCalls { state, stack, object, seen, bytes, calls_per_s } in calls {
            let (rates, batches) = calls_per_s.map_or((0.0, 0.0), |rate| (rate, 1.0));
            let sum = fresh.entry((*state, stack.own_function().cloned(), object.clone())).or_default();
            *sum = sum.beside(Sizes { seen: f64::from(*seen), bytes: *bytes as f64, rates, batches });
        }
        for (place, fresh) in fresh {
            if self.sizes.len() == MOST_SIZED_PLACES && !self.sizes.contains_key(&place) {
                let least = self.sizes.values().map(|sizes| sizes.seen).fold(f64::INFINITY, f64::min);
                self.sizes.retain(|_, sizes| sizes.seen > least);
            }
            let sum = self.sizes.entry(place).or_default();
            *sum = sum.then(fresh);
        }
    }
}
