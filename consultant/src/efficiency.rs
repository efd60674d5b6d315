//! How well the job uses its threads or ranks, in the terms of the POP centre of excellence.

use std::collections::BTreeMap;

use whyslow_metrics::{LaneId, Ranks, State, Wait};

use crate::ledger::Ledger;
use crate::profile::ratio;
use crate::sketch::ranked;
use crate::view::{Efficiency, RankEfficiency};

/// A thread with less than this part of the busiest one's useful time is a helper, unless it waits for a team.
const WORKER_PART: f64 = 0.05;
/// The figures compare threads that run side by side, so those that last must do this much of the work.
const LASTING_WORK: f64 = 0.8;
/// They say nothing of a job whose busiest thread computes for less of the time than this.
const LEAST_COMPUTING: f64 = 0.2;

/// Time spent computing, and not spinning, as a number of processors.
pub(crate) fn processors_used(ledger: &Ledger) -> f64 {
    let useful = ledger.table.times().filter(|row| row.site.state.is_useful());
    ratio(useful.map(|row| row.amount.time_s).sum(), ledger.table.duration_s())
}

/// Only for a job whose work is done by several threads that live through most of it.
pub(crate) fn of_threads(ledger: &Ledger) -> Option<Efficiency> {
    let table = &ledger.table;
    if table.lanes.iter().any(|lane| !lane.ranks.is_empty()) {
        return None;
    }
    let lives_s = ranked(table.times().map(|row| (row.site.lane, row.amount.time_s)));
    let useful_s = ranked(
        table
            .times()
            .filter(|row| row.site.state.is_useful() && row.site.state.wait().is_none())
            .map(|row| (row.site.lane, row.amount.time_s)),
    );
    let (_, busiest_s) = *useful_s.first().filter(|(_, time_s)| *time_s >= LEAST_COMPUTING * table.duration_s())?;
    let is_worker = |&&(lane, time_s): &&(_, f64)| {
        let lasts = lives_s.iter().any(|(other, life_s)| *other == lane && *life_s >= table.duration_s() / 4.0);
        let is_in_team = || {
            table
                .times()
                .any(|row| row.site.lane == lane && row.site.state.waits_for_team() && row.amount.working_s > 0.0)
        };
        table.lane(lane).tid.is_some() && lasts && (time_s >= WORKER_PART * busiest_s || is_in_team())
    };
    let workers_s: Vec<f64> = useful_s.iter().filter(is_worker).map(|(_, time_s)| *time_s).collect();
    let total_s: f64 = workers_s.iter().sum();
    let mean_s = ratio(total_s, workers_s.len() as f64);
    (workers_s.len() > 1 && total_s >= LASTING_WORK * useful_s.iter().map(|(_, time_s)| time_s).sum::<f64>()).then(
        || Efficiency {
            threads: workers_s.len() as u32,
            load_balance: ratio(mean_s, workers_s[0]),
            parallel: ratio(mean_s, table.duration_s()),
        },
    )
}

#[derive(Default)]
struct RankTime {
    life_s: f64,
    /// In MPI.
    inside_s: f64,
    outside_s: f64,
}

/// A rank's useful time is what its busiest caller of MPI spends outside it. Only for a job of several ranks.
pub(crate) fn of_ranks(ledger: &Ledger) -> Option<RankEfficiency> {
    let table = &ledger.table;
    let mut lanes = BTreeMap::<LaneId, RankTime>::new();
    for row in table.times().filter(|row| !table.lane(row.site.lane).ranks.is_empty()) {
        let lane = lanes.entry(row.site.lane).or_default();
        lane.life_s += row.amount.time_s;
        match row.site.state {
            state if state.wait().is_some_and(Wait::is_mpi) => lane.inside_s += row.amount.time_s,
            // A queue for a processor has no stack, and may be on either side.
            State::Runnable | State::Throttled | State::Unknown => {}
            _ => lane.outside_s += row.amount.time_s,
        }
    }
    // Shares and not times, since a rank that stands out has a lane of its own only from when that is noticed.
    let mut inside = BTreeMap::<&Ranks, f64>::new();
    let longest_s = |ranks: &Ranks| {
        lanes.iter().filter(|(id, _)| table.lane(**id).ranks == *ranks).map(|(_, lane)| lane.life_s).fold(0.0, f64::max)
    };
    for (id, RankTime { life_s, inside_s, outside_s }) in &lanes {
        let ranks = &table.lane(*id).ranks;
        if *life_s >= longest_s(ranks) / 2.0 && *life_s / ranks.copies() >= table.duration_s() / 4.0 {
            let most = inside.entry(ranks).or_default();
            *most = most.max(ratio(*inside_s, inside_s + outside_s));
        }
    }
    let count = inside.keys().copied().collect::<Ranks>().count();
    let copies: f64 = inside.keys().map(|ranks| ranks.copies()).sum();
    let mean = ratio(inside.iter().map(|(ranks, share)| ranks.copies() * (1.0 - share)).sum(), copies);
    let most = inside.values().map(|share| 1.0 - share).fold(0.0, f64::max);
    // With no time seen inside MPI, it was not looked for.
    (count > 1 && mean < 1.0).then(|| RankEfficiency { count, load_balance: ratio(mean, most), communication: most })
}
