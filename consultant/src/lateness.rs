//! Tells waiting for a late rank from communication. A call's stack is the same either way, so it takes the other
//! ranks to tell: while all of them are inside MPI, none is late.

use std::collections::BTreeMap;
use std::sync::Arc;

use whyslow_metrics::{
    Awaited, Batch, Doing, Function, Moment, Ranks, Slice, Stack, Thread, ThreadId, Wait, is_rank_at_work,
};

const MOST_SITES: usize = 512;
/// How much of its evidence a call site keeps from one batch to the next.
const KEPT: f64 = 0.7;

/// A kind of wait, and the function that called MPI.
type CallSite = (Wait, Option<Arc<Function>>);

#[derive(Clone, Copy, Default)]
struct Sightings {
    all: f64,
    late: f64,
}

impl Sightings {
    fn add(&mut self, is_late: bool) {
        self.all += 1.0;
        self.late += f64::from(is_late);
    }

    fn fade(&mut self) {
        self.all *= KEPT;
        self.late *= KEPT;
    }

    /// `guess` counts as one sighting.
    fn late_part(self, guess: f64) -> f64 {
        (self.late + guess) / (self.all + 1.0)
    }
}

#[derive(Default)]
pub(crate) struct Lateness {
    sites: BTreeMap<CallSite, Sightings>,
    everywhere: Sightings,
}

impl Lateness {
    /// Makes [`Wait::Transfer`] of the waiting for which no rank was to blame.
    pub(crate) fn separate(&mut self, batch: &mut Batch) {
        let of_ranks = batch.threads.iter().map(|report| &report.thread).filter(|thread| !thread.ranks.is_empty());
        let threads: BTreeMap<ThreadId, Arc<Thread>> = of_ranks.map(|thread| (thread.id, Arc::clone(thread))).collect();
        if !batch.moments.is_empty() {
            self.sites.values_mut().chain([&mut self.everywhere]).for_each(Sightings::fade);
        }
        batch.moments.iter_mut().for_each(|moment| self.judge(moment, &threads));
        for report in &mut batch.threads {
            let transfers: Vec<Slice> = report.slices.iter_mut().filter_map(|slice| self.split(slice)).collect();
            report.slices.extend(transfers);
        }
    }

    fn judge(&mut self, moment: &mut Moment, threads: &BTreeMap<ThreadId, Arc<Thread>>) {
        let mut doings = BTreeMap::<&Ranks, Vec<&Doing>>::new();
        for sighting in &moment.sightings {
            if let Some(thread) = threads.get(&sighting.thread) {
                doings.entry(&thread.ranks).or_default().push(&sighting.doing);
            }
        }
        doings.retain(|_, doings| is_rank_at_work(doings.iter().copied()));
        let workers: Vec<&Ranks> = doings.into_keys().collect();
        for sighting in &mut moment.sightings {
            let Doing::Waiting(waiting) = &mut sighting.doing else { continue };
            if waiting.wait.is_for_rank() {
                let own = threads.get(&sighting.thread).map(|thread| &thread.ranks);
                let is_late = moment.has_unseen_worker || workers.iter().any(|ranks| Some(*ranks) != own);
                self.note(site(waiting.wait, sighting.stack.as_deref()), is_late);
                waiting.wait = if is_late { waiting.wait } else { Wait::Transfer };
            }
            if waiting.wait.is_mpi() {
                waiting.awaited = if waiting.wait.is_for_rank() { Awaited::Sibling } else { Awaited::Outside };
            }
        }
    }

    fn note(&mut self, site: CallSite, is_late: bool) {
        if self.sites.len() == MOST_SITES && !self.sites.contains_key(&site) {
            self.sites.clear();
        }
        self.sites.entry(site).or_default().add(is_late);
        self.everywhere.add(is_late);
    }

    /// Takes the communication out of a wait for a rank. Until some rank has been seen to be late, none is.
    fn split(&self, slice: &mut Slice) -> Option<Slice> {
        let wait = slice.state.wait().filter(|wait| wait.is_for_rank())?;
        let sightings = self.sites.get(&site(wait, slice.stack.as_deref())).copied().unwrap_or_default();
        let transfer = 1.0 - sightings.late_part(self.everywhere.late / self.everywhere.all.max(f64::MIN_POSITIVE));
        Some(slice.split_off(transfer, Wait::Transfer))
    }
}

fn site(wait: Wait, stack: Option<&Stack>) -> CallSite {
    (wait, stack.and_then(Stack::own_function).cloned())
}
