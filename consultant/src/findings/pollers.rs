//! Main threads that sleep in a loop while other threads work.
//!
//! As the job runs, such a thread is taken to be polling once it has idled for a moment. Hindsight corrects both of
//! the mistakes that this makes.

use whyslow_metrics::{LaneId, Wait};

use crate::ledger::Ledger;

/// A thread that sleeps for this much of the run with nobody else at work has reasons of its own.
const LONE_SLEEP_PART: f64 = 0.2;

/// The time for which a lane's sleeps handed the blame on to workers, and the time for which they kept it.
fn sleeps_s(ledger: &Ledger, lane: LaneId) -> (f64, f64) {
    let sleeps = ledger.table.times().filter(|row| row.site.lane == lane && row.site.state.wait() == Some(Wait::Sleep));
    sleeps
        .fold((0.0, 0.0), |(relayed_s, kept_s), row| (relayed_s + row.amount.relayed_s, kept_s + row.amount.critical_s))
}

/// Whether all of the lane's sleeping was polling, even where it was not yet recognised.
pub(super) fn is_poller(ledger: &Ledger, lane: LaneId) -> bool {
    let (relayed_s, kept_s) = sleeps_s(ledger, lane);
    relayed_s > kept_s / 2.0 && !sleeps_alone(ledger, lane)
}

/// Whether none of it was.
pub(super) fn sleeps_alone(ledger: &Ledger, lane: LaneId) -> bool {
    let alone =
        ledger.snapshots().iter().filter(|snapshot| snapshot.critical.contains(lane) && snapshot.active.is_empty());
    let alone_s: f64 = alone.map(|snapshot| snapshot.weight_s).sum();
    alone_s.min(sleeps_s(ledger, lane).1) >= LONE_SLEEP_PART * ledger.table.duration_s()
}
