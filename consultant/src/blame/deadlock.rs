//! Finds a cycle of threads that each wait for the next.

use std::sync::Arc;

use whyslow_metrics::{Awaited, Batch, Doing, LaneId, Moment, Object, Sighting, Stack, Thread, ThreadId, Wait};

use crate::roster::Roster;

/// A moment is not quite one instant, so a cycle counts only once its threads have not run for this long.
const PROOF_S: f64 = 0.19;

pub(crate) struct Waiter {
    pub(crate) thread: Arc<Thread>,
    pub(crate) lane: LaneId,
    pub(crate) stack: Option<Arc<Stack>>,
    pub(crate) object: Option<Arc<Object>>,
}

pub(crate) struct Cycle {
    /// Each waits for the next, and the last for the first.
    pub(crate) waiters: Vec<Waiter>,
    pub(crate) span: [f64; 2],
    pub(crate) proved_at_s: Option<f64>,
    /// Its process has ended, so it can no longer dissolve.
    is_final: bool,
}

#[derive(Default)]
pub(crate) struct Deadlocks {
    cycle: Option<Cycle>,
}

impl Deadlocks {
    pub(crate) fn proved(&self) -> Option<&Cycle> {
        self.cycle.as_ref().filter(|cycle| cycle.proved_at_s.is_some())
    }

    pub(crate) fn examine(&mut self, batch: &Batch, roster: &Roster) {
        let (start_s, end_s) = (batch.start.as_secs_f64(), batch.end.as_secs_f64());
        let Some(cycle) = &mut self.cycle else {
            let waiters = batch.moments.last().and_then(|moment| find(moment, roster));
            self.cycle =
                waiters.map(|waiters| Cycle { waiters, span: [start_s, end_s], proved_at_s: None, is_final: false });
            return;
        };
        if cycle.is_final {
            return;
        }
        let is_member = |id: ThreadId| cycle.waiters.iter().any(|waiter| waiter.thread.id == id);
        let reports = || batch.threads.iter().filter(|report| is_member(report.thread.id));
        let is_proved = cycle.proved_at_s.is_some();
        let has_moved =
            |sighting: &Sighting| is_member(sighting.thread) && awaited(sighting).is_none_or(|id| !is_member(id));
        let has_run = reports().any(|report| report.counts.switches > 0);
        // A signal wakes a deadlocked thread for a moment, but only a lock with a timeout lets it go on.
        let goes_on = || batch.moments.iter().all(|moment| moment.sightings.iter().any(has_moved));
        let ended = reports().find(|report| report.ended).map(|report| report.thread.process);
        let was_killed = batch.threads.iter().all(|report| report.ended || Some(report.thread.process) != ended);
        if is_proved && ended.is_some() && was_killed {
            cycle.is_final = true;
        } else if ended.is_some() || reports().count() == 0 && !is_proved || has_run && (!is_proved || goes_on()) {
            self.cycle = None;
            return;
        } else if end_s - cycle.span[0] >= PROOF_S {
            cycle.proved_at_s.get_or_insert(end_s);
        }
        cycle.span[1] = end_s;
    }
}

fn awaited(sighting: &Sighting) -> Option<ThreadId> {
    match &sighting.doing {
        Doing::Waiting(waiting) if let Awaited::Thread(id) = waiting.awaited => Some(id),
        _ => None,
    }
}

fn find(moment: &Moment, roster: &Roster) -> Option<Vec<Waiter>> {
    let sighting = |id: ThreadId| moment.sightings.iter().find(|sighting| sighting.thread == id);
    let is_on_lock =
        |sighting: &&Sighting| matches!(&sighting.doing, Doing::Waiting(waiting) if waiting.wait == Wait::Lock);
    let cycle = moment.sightings.iter().filter(is_on_lock).find_map(|first| {
        let chain = std::iter::successors(Some(first), |waiter| sighting(awaited(waiter)?));
        let length =
            chain.clone().take(moment.sightings.len()).position(|waiter| awaited(waiter) == Some(first.thread))?;
        Some(chain.take(length + 1))
    })?;
    let waiter = |sighting: &Sighting| {
        let member = roster.members.get(&sighting.thread)?;
        let Doing::Waiting(waiting) = &sighting.doing else { return None };
        let (stack, object) = (sighting.stack.clone(), waiting.object.clone());
        Some(Waiter { thread: Arc::clone(&member.thread), lane: member.lane, stack, object })
    };
    cycle.map(waiter).collect()
}
