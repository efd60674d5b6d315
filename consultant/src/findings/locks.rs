//! A contended lock is a chain of its own: its critical sections run one after another, whoever runs them.

use std::sync::Arc;

use whyslow_metrics::{Function, Object, Wait};

use super::Cost;
use crate::blame::Link;
use crate::ledger::Ledger;
use crate::profile::ratio;
use crate::sketch::ranked;
use crate::table::Row;

/// Of a lock that is waited for less than this part of the elapsed time, too little is known.
const CONTENDED_PART: f64 = 0.005;
/// Critical sections cannot add up to more than the elapsed time, but for sampling error.
pub(super) const MOST_HELD: f64 = 1.1;
/// A function that holders were seen in less often than this was probably caught just outside the lock.
const HOLDING_PART: f64 = 0.03;

/// The most that removing `part` of the cost can save of `duration_s`, before some lock is held all the time.
pub(super) fn cap_s(ledger: &Ledger, cost: &Cost, part: f64, duration_s: f64) -> f64 {
    let is_present = |row: &&Row| cost.present[row.stretch];
    let waits = ledger.table.times().filter(is_present).filter(|row| row.site.state.wait() == Some(Wait::Lock));
    let locks = ranked(waits.filter_map(|row| Some((row.site.object.as_ref()?, row.amount.working_s))));
    let is_fixed = |lock| cost.rows.iter().any(|row| row.site.object.as_ref() == Some(lock));
    let contended =
        locks.into_iter().filter(|(lock, wait_s)| *wait_s >= CONTENDED_PART * duration_s && !is_fixed(*lock));
    let caps_s = contended.map(|(lock, _)| {
        let inside = holding_functions(ledger, lock);
        let time_inside_s = |rows: &[Row]| -> f64 {
            let is_inside = |row: &&Row| row.site.function().is_some_and(|function| inside.contains(&function));
            let own_work = rows.iter().filter(is_present).filter(|row| !row.site.stalled).filter(is_inside);
            own_work.map(|row| row.amount.time_s - row.amount.internal_s).sum()
        };
        let seen_s = time_inside_s(&ledger.table.rows);
        // More than that means that those functions also run outside the lock, so they say nothing of how long it is held.
        let held_s = if seen_s <= MOST_HELD * duration_s { seen_s.min(duration_s) } else { 0.0 };
        duration_s - held_s * (1.0 - part * ratio(time_inside_s(cost.rows), seen_s))
    });
    caps_s.fold(f64::INFINITY, f64::min)
}

fn holding_functions<'a>(ledger: &'a Ledger, lock: &Arc<Object>) -> Vec<&'a Arc<Function>> {
    let links = ledger.causes.links.iter().filter(|(link, _)| link.object.as_ref() == Some(lock) && is_holder(link));
    let seen = ranked(links.filter_map(|(link, time_s)| Some((link.culprit.stack.as_ref()?.own_function()?, *time_s))));
    let total_s: f64 = seen.iter().map(|(_, time_s)| time_s).sum();
    seen.into_iter().filter(|(_, time_s)| *time_s >= HOLDING_PART * total_s).map(|(function, _)| function).collect()
}

/// Where a lock records no owner, its holder is taken to be still inside the function that takes it.
fn is_holder(link: &Link) -> bool {
    let stack_and_locker = link.culprit.stack.as_ref().zip(link.function.as_ref());
    !link.culprit.inferred || stack_and_locker.is_some_and(|(stack, locker)| stack.passes_through(locker))
}
