//! Remembers which unit each rank is in, and how each member has behaved.

use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::{HostId, Ranks};

use super::kinds::{self, Point};
use super::member::{Conduct, Member, common_host};
use super::trend::{Estimate, MEMORY_S, Trend};

/// Near 0 or 1 a few samples are far from normal, so no share is taken to be steadier than this one.
const STEADIEST_SHARE: f64 = 0.15;

/// A rank, or a pool of them.
#[derive(Default)]
pub(super) struct Unit {
    /// Those that have ended or are not heard from stay, since the time of the unit's lanes is theirs too.
    pub(super) ranks: Ranks,
    pub(super) host: HostId,
}

struct Record {
    unit: usize,
    trends: [Trend; 2],
    absent_s: f64,
}

pub(super) struct Units {
    /// Ranks start in the first.
    units: Vec<Unit>,
    records: FxHashMap<Ranks, Record>,
}

impl Units {
    pub(super) fn new() -> Self {
        Self { units: vec![Unit::default()], records: FxHashMap::default() }
    }

    pub(super) fn all(&self) -> &[Unit] {
        &self.units
    }

    /// Gives the unit of each member.
    pub(super) fn assign(&mut self, members: &[Member], length: Duration, most_units: usize) -> Vec<usize> {
        let has_newcomers = self.admit(members, length.as_secs_f64());
        self.observe(members, length);
        let before: Vec<usize> = members.iter().map(|member| self.records[&member.ranks].unit).collect();
        let point = |(index, member): (usize, &Member)| {
            let Record { unit, trends: [outside, computing], .. } = &self.records[&member.ranks];
            let traits = [outside.estimate()?, computing.estimate()?];
            Some((index, Point { unit: *unit, copies: member.ranks.copies(), traits }))
        };
        let (known, mut points): (Vec<usize>, Vec<Point>) = members.iter().enumerate().filter_map(point).unzip();
        (0..2).for_each(|index| Estimate::temper(points.iter_mut().map(|point| &mut point.traits[index]).collect()));
        let mut is_pool = self.units.iter().map(|unit| unit.ranks.count() > 1).collect();
        kinds::sort(&mut points, &mut is_pool, most_units);
        self.units.resize_with(is_pool.len(), Unit::default);
        let mut after = before.clone();
        known.into_iter().zip(points).for_each(|(index, point)| after[index] = point.unit);
        if has_newcomers || after != before {
            self.enrol(members, &after);
        }
        after
    }

    /// Says whether any member is new or back. One that a host has taken out of its pool starts where that pool is.
    fn admit(&mut self, members: &[Member], length_s: f64) -> bool {
        let mut has_newcomers = false;
        self.records.values_mut().for_each(|record| record.absent_s += length_s);
        for Member { ranks, .. } in members {
            if let Some(record) = self.records.get_mut(ranks) {
                has_newcomers |= record.absent_s > length_s;
                let elapsed_s = std::mem::take(&mut record.absent_s);
                record.trends.iter_mut().for_each(|trend| trend.fade(elapsed_s));
            } else {
                let holds_it = |unit: &Unit| ranks.runs().first().is_some_and(|(first, _)| unit.ranks.contains(*first));
                let unit = self.units.iter().position(holds_it).unwrap_or(0);
                self.records.insert(ranks.clone(), Record { unit, trends: Default::default(), absent_s: 0.0 });
                has_newcomers = true;
            }
        }
        self.records.retain(|_, record| record.absent_s < MEMORY_S);
        has_newcomers
    }

    /// Each is held against the same batch's mean, so that a change in the whole job makes nobody odd.
    fn observe(&mut self, members: &[Member], length: Duration) {
        let conducts: Vec<(&Ranks, Conduct)> =
            members.iter().filter_map(|member| Some((&member.ranks, member.conduct(length)?))).collect();
        let copies: f64 = conducts.iter().map(|(ranks, _)| ranks.copies()).sum();
        for index in 0..2 {
            let sum: f64 = conducts.iter().map(|(ranks, conduct)| ranks.copies() * conduct.traits[index]).sum();
            // Ranks that have several threads at work are compared thread for thread.
            let scale = (sum / copies).max(1.0);
            let mean = sum / copies / scale;
            let share = mean.clamp(STEADIEST_SHARE, 1.0 - STEADIEST_SHARE);
            for (ranks, Conduct { traits, samples }) in &conducts {
                let Some(record) = self.records.get_mut(*ranks) else { continue };
                let variance = share * (1.0 - share) / samples;
                record.trends[index].add(traits[index] / scale - mean, variance, samples / ranks.copies());
            }
        }
    }

    fn enrol(&mut self, members: &[Member], assigned: &[usize]) {
        let present: Ranks = members.iter().map(|member| &member.ranks).collect();
        for (index, unit) in self.units.iter_mut().enumerate() {
            let own = || members.iter().zip(assigned).filter(|(_, unit)| **unit == index).map(|(member, _)| member);
            let absent = without(&unit.ranks, &present);
            unit.host = common_host(own().map(|member| member.host).chain((!absent.is_empty()).then_some(unit.host)));
            unit.ranks = own().map(|member| &member.ranks).chain([&absent]).collect();
        }
        for (member, unit) in members.iter().zip(assigned) {
            self.records.get_mut(&member.ranks).into_iter().for_each(|record| record.unit = *unit);
        }
    }
}

fn without(ranks: &Ranks, others: &Ranks) -> Ranks {
    let mut left = Vec::new();
    for &(first, last) in ranks.runs() {
        let mut next = Some(first);
        let from_first = &others.runs()[others.runs().partition_point(|(_, end)| *end < first)..];
        for &(start, end) in from_first.iter().take_while(|(start, _)| *start <= last) {
            left.extend(next.zip(start.checked_sub(1)));
            next = end.checked_add(1);
        }
        left.extend(next.map(|next| (next, last)));
    }
    // This drops the runs that end before they start.
    left.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_ranks_away_leaves_the_rest() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let [all, taken] = [(); 2].map(|()| (0..24).filter(|_| random.bool()).collect::<Ranks>());
            let rest: Ranks = (0..24).filter(|rank| all.contains(*rank) && !taken.contains(*rank)).collect();
            assert_eq!(without(&all, &taken), rest, "{all} without {taken}");
        }
    }
}
