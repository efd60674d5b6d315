//! Folds ranks that behave alike into one, so that the search costs the same however many there are.
//!
//! What comes in are *members*: ranks, or pools that a host has made. What goes out are *units*, each of which looks
//! like one rank whose threads have the sums of its members'. All start in one unit, and those that differ leave it.

mod bystanders;
mod kinds;
mod member;
mod moments;
mod seats;
mod sum;
mod trend;
mod units;

use std::collections::BTreeMap;

use whyslow_metrics::{Batch, Census, Ranks, Thread, ThreadReport};

use self::member::{Member, is_working};
use self::moments::Fates;
use self::seats::{NO_UNIT, Seats};
use self::sum::Sum;
use self::units::Units;

/// How many units a host's collector keeps.
pub const HOST_UNITS: usize = 8;
/// How many units the front end keeps.
pub const FRONT_END_UNITS: usize = 24;

/// So few ranks are followed singly, unless they have too many threads.
const FEW_RANKS: u32 = 16;
/// The search has lanes for this many, and never frees one.
const MOST_WORKING_THREADS: usize = 150;
/// However many threads a rank has, there is room for a pool and two odd ones.
const FEWEST_UNITS: usize = 3;

/// Give it each batch of one stream, in order. A job with few ranks passes unchanged.
pub struct Folder {
    most_units: usize,
    random: fastrand::Rng,
    census: Census,
    has_folded: bool,
    /// From when there are too many ranks until the last of them ends.
    folding: Option<Folding>,
}

impl Folder {
    pub fn new(most_units: usize, seed: u64) -> Self {
        let (random, census) = (fastrand::Rng::with_seed(seed), Census::default());
        Self { most_units: most_units.clamp(FEWEST_UNITS, NO_UNIT), random, census, has_folded: false, folding: None }
    }

    pub fn fold(&mut self, mut batch: Batch) -> Batch {
        let newcomers = self.census.count(&batch);
        if self.folding.is_none() && is_crowded(&batch) {
            (self.folding, self.has_folded) = (Some(Folding { units: Units::new(), seats: Seats::default() }), true);
        }
        if self.has_folded {
            batch.newcomers = Some(newcomers);
        }
        if let Some(folding) = &mut self.folding {
            folding.fold(&mut batch, self.most_units, &mut self.random);
            // A script may go on to launch other ranks, or to do something else.
            if have_all_ended(&batch) == Some(true) {
                self.folding = None;
            }
        }
        batch
    }
}

/// Nothing if the batch has no ranks.
pub(crate) fn have_all_ended(batch: &Batch) -> Option<bool> {
    of_ranks(batch).map(|report| report.ended).reduce(|a, b| a && b)
}

fn of_ranks(batch: &Batch) -> impl Iterator<Item = &ThreadReport> {
    batch.threads.iter().filter(|report| !report.thread.ranks.is_empty())
}

fn is_crowded(batch: &Batch) -> bool {
    let ranks = of_ranks(batch).map(|report| &report.thread.ranks).collect::<Ranks>().count();
    let lasting_workers = || of_ranks(batch).filter(|report| !report.ended && is_working(report)).count();
    ranks > FEW_RANKS || (ranks as usize > FEWEST_UNITS && lasting_workers() > MOST_WORKING_THREADS)
}

struct Folding {
    units: Units,
    seats: Seats,
}

impl Folding {
    fn fold(&mut self, batch: &mut Batch, most_units: usize, random: &mut fastrand::Rng) {
        let workers = of_ranks(batch).filter(|report| !report.ended && is_working(report)).count();
        let members = Member::gather(batch.threads.extract_if(.., |report| !report.thread.ranks.is_empty()));
        let room = MOST_WORKING_THREADS * members.len() / workers.max(1);
        let assigned = self.units.assign(&members, batch.length(), room.clamp(FEWEST_UNITS, most_units));

        let mut fates = Fates::default();
        let mut sums = self.add_up(members, &assigned, &mut fates);
        for Sum { thread, .. } in &mut sums {
            thread.parent = thread.parent.map(|id| fates.process(id)).filter(|id| *id != thread.process);
        }
        sums.extend(bystanders::thin_out(&mut batch.threads, batch.root, &mut batch.limits));
        fates.threads.extend(batch.threads.iter().map(|report| (report.thread.id, (None, report.thread.id))));
        batch.threads.extend(sums.into_iter().map(|sum| sum.finish(random)));
        batch.moments.iter_mut().for_each(|moment| fates.fold(moment, self.units.all().len(), random));
        batch.root = batch.root.map(|id| fates.process(id));
    }

    fn add_up(&mut self, members: Vec<Member>, assigned: &[usize], fates: &mut Fates) -> Vec<Sum> {
        let seats = self.seats.assign(&members);
        let mut sums = BTreeMap::new();
        for (index, (member, seats)) in members.into_iter().zip(seats).enumerate() {
            let unit = &self.units.all()[assigned[index]];
            fates.members.push((assigned[index], member.ranks.copies()));
            for (report, seat) in member.reports.into_iter().zip(seats) {
                let (process, id) = seat.ids(assigned[index]);
                fates.threads.insert(report.thread.id, (Some(index), id));
                fates.processes.insert(report.thread.process, process);
                // Even a thread that few members have gets all the ranks, since those tell whose thread it is.
                let folded = || Thread {
                    id,
                    process,
                    host: unit.host,
                    ranks: unit.ranks.clone(),
                    ..Thread::clone(&report.thread)
                };
                sums.entry(id).or_insert_with(|| Sum::new(folded())).add(report);
            }
        }
        sums.into_values().collect()
    }
}
