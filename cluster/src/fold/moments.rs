//! Folds what was seen at each moment: one member, drawn at random, speaks for each unit.

use rustc_hash::FxHashMap;
use whyslow_metrics::{Awaited, Doing, Moment, ProcessId, Sighting, ThreadId, is_rank_at_work};

/// What became of one batch's threads and processes.
#[derive(Default)]
pub(super) struct Fates {
    /// For each thread that is still to be sighted: its member, if it has one, and its id from now on.
    pub(super) threads: FxHashMap<ThreadId, (Option<usize>, ThreadId)>,
    /// Only those of ranks.
    pub(super) processes: FxHashMap<ProcessId, ProcessId>,
    /// For each member, its unit and how many ranks it has.
    pub(super) members: Vec<(usize, f64)>,
}

impl Fates {
    pub(super) fn process(&self, id: ProcessId) -> ProcessId {
        self.processes.get(&id).copied().unwrap_or(id)
    }

    pub(super) fn fold(&self, moment: &mut Moment, units: usize, random: &mut fastrand::Rng) {
        let place = |sighting: Sighting| {
            let (member, thread) = *self.threads.get(&sighting.thread)?;
            Some((member, Sighting { thread, ..sighting }))
        };
        let mut sightings: Vec<_> = moment.sightings.drain(..).filter_map(place).collect();
        sightings.sort_by_key(|(member, _)| *member);
        // For each unit: the member drawn so far, and how many ranks it was drawn from.
        let mut speakers = vec![(0, 0.0); units];
        let mut workers = Vec::new();
        for seen in sightings.chunk_by(|a, b| a.0 == b.0) {
            let Some(member) = seen[0].0 else { continue };
            let (unit, copies) = self.members[member];
            let (speaker, total) = &mut speakers[unit];
            *total += copies;
            if random.f64() * *total < copies {
                *speaker = member;
            }
            workers.extend(is_rank_at_work(seen.iter().map(|(_, sighting)| &sighting.doing)).then_some(member));
        }
        let speaks = |member: usize| speakers[self.members[member].0].0 == member;
        moment.has_unseen_worker |= workers.into_iter().any(|member| !speaks(member));
        let heard = sightings.into_iter().filter(|(member, _)| member.is_none_or(speaks));
        moment.sightings = heard.map(|(_, sighting)| self.redirect(sighting)).collect();
        // Threads that did not fit share a seat.
        moment.sightings.sort_by_key(|sighting| sighting.thread);
        moment.sightings.dedup_by_key(|sighting| sighting.thread);
    }

    fn redirect(&self, mut sighting: Sighting) -> Sighting {
        if let Doing::Waiting(waiting) = &mut sighting.doing {
            match &mut waiting.awaited {
                Awaited::Thread(id) => *id = self.threads.get(id).map_or(*id, |(_, folded)| *folded),
                Awaited::Processes(ids) => {
                    ids.iter_mut().for_each(|id| *id = self.process(*id));
                    ids.sort_unstable();
                    ids.dedup();
                }
                Awaited::Outside | Awaited::Sibling => {}
            }
        }
        sighting
    }
}
