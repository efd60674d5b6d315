//! How well the job uses its threads, in the terms of the POP centre of excellence.

use crate::ledger::Ledger;
use crate::profile::ratio;
use crate::sketch::ranked;
use crate::view::Efficiency;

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
pub(crate) fn efficiency(ledger: &Ledger) -> Option<Efficiency> {
    let table = &ledger.table;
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
