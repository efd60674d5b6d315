//! The share of a thread's running time that it spends inside one system call instruction, by caller.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use whyslow_metrics::Object;
use whyslow_symbols::Trace;

use super::scouting::Site;
use crate::agent::arch::Transfer;
use crate::agent::raw::CallPlace;

/// About this many of the latest looks count.
const MEMORY: f64 = 32.0;
const MOST_CALLERS: usize = 64;

/// One finished call.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Caller {
    pub trace: Trace,
    pub object: Option<Arc<Object>>,
    pub transfer: Option<Transfer>,
    pub is_small: bool,
}

#[derive(Default)]
struct Counts {
    /// Of the site's recent looks.
    inside: f64,
    // In the open batch.
    samples: u32,
    seen: u32,
    bytes: u64,
}

pub(super) struct Tally {
    pub site: Site,
    looks: f64,
    callers: FxHashMap<Caller, Counts>,
    /// Absent where the site makes any call, as `syscall` does.
    fixed_number: Option<i64>,
    /// A call's number is gone when it returns, so it is remembered from an entry with the same stack.
    numbers: FxHashMap<Trace, i64>,
}

impl Tally {
    pub(super) fn new(site: Site, number: i64) -> Self {
        let fixed_number = site.apparent_number.filter(|&apparent| apparent == number);
        Self { site, looks: 0.0, callers: FxHashMap::default(), fixed_number, numbers: FxHashMap::default() }
    }

    pub(super) fn needs_stack_at_entry(&self) -> bool {
        self.fixed_number.is_none()
    }

    pub(super) fn note_entry(&mut self, number: i64, trace: Option<Trace>) {
        self.fixed_number.take_if(|fixed| *fixed != number);
        if self.numbers.len() == MOST_CALLERS {
            self.numbers.clear();
        }
        self.numbers.extend(trace.map(|trace| (trace, number)));
    }

    pub(super) fn number(&self, trace: &Trace) -> Option<i64> {
        self.fixed_number.or_else(|| self.numbers.get(trace).copied())
    }

    pub(super) fn share(&self) -> f64 {
        self.callers.values().map(|counts| self.share_of(counts)).sum()
    }

    /// The first few looks are not taken at their word, as one lucky hit would claim all of the time.
    fn share_of(&self, counts: &Counts) -> f64 {
        counts.inside / self.looks.max(4.0)
    }

    /// How much another look is worth.
    pub(super) fn interest(&self) -> f64 {
        self.share() + 1.0 / (2.0 + self.looks)
    }

    /// Whether a call here may be long enough to outlast a look.
    pub(super) fn is_worth_waiting_for(&self) -> bool {
        self.looks < 4.0 || self.share() > 0.05
    }

    /// Adds a look that stands for `weight` instants, with the call that it saw end and the bytes that this moved.
    pub(super) fn add(&mut self, weight: f64, was_inside: bool, call: Option<(Caller, u64)>) {
        let fading = (-weight / MEMORY).exp();
        self.looks = self.looks * fading + weight;
        self.callers.values_mut().for_each(|counts| counts.inside *= fading);
        if let Some((caller, bytes)) = call
            && (self.callers.len() < MOST_CALLERS || was_inside)
        {
            let counts = self.callers.entry(caller).or_default();
            (counts.seen, counts.bytes) = (counts.seen + 1, counts.bytes.saturating_add(bytes));
            if was_inside {
                (counts.inside, counts.samples) = (counts.inside + weight, counts.samples + 1);
            }
        }
    }

    pub(super) fn end_batch(&mut self, places: &mut Vec<(Option<Transfer>, CallPlace)>) {
        places.extend(self.callers.iter().map(|(caller, counts)| {
            let Caller { trace, object, transfer, is_small } = caller.clone();
            let Counts { samples, seen, bytes, .. } = *counts;
            let share = self.share_of(counts);
            (transfer, CallPlace { trace, object, is_small, share, samples, seen, bytes, calls_per_s: None })
        }));
        self.callers.retain(|_, counts| {
            *counts = Counts { inside: counts.inside, ..Counts::default() };
            counts.inside > 0.05
        });
    }
}
