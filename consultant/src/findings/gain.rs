//! What removing a cost would save.
//!
//! The saving starts as the cost's critical time, and is capped by whatever would hold the job up next: another
//! thread's chain of work, a lock that is nearly always held, or the processors' capacity.

use std::collections::BTreeMap;

use whyslow_metrics::{Lane, LaneId, Metric, Wait};

use super::{Cost, locks, pollers};
use crate::blame::{LaneSet, Snapshot};
use crate::evidence::Evidence;
use crate::ledger::Ledger;
use crate::profile::{Amount, ratio};
use crate::sketch::ranked;
use crate::table::Row;

/// With fewer snapshots than this, nothing reliable can be said of other chains.
const FEWEST_SNAPSHOTS: usize = 20;
/// A lane that is critical for this much of its time is one that the job really waits for.
const AWAITED_PART: f64 = 0.08;
/// Work that a team shares is at most about half on any one thread, so a cost with more than this is not such work.
const SERIAL_PART: f64 = 0.75;

/// The seconds saved if `part` of the cost vanished.
pub(super) fn saving_s(ledger: &Ledger, cost: &Cost, part: f64) -> f64 {
    if cost.rows.iter().all(|row| row.site.state.is_queued()) {
        let lost_s: f64 = cost.rows.iter().map(|row| row.amount.critical_s * (1.0 - row.amount.internal_part())).sum();
        return (part * lost_s).min(ledger.table.duration_s() - busiest_thread_s(ledger)).max(0.0);
    }
    let (present, slight): (Vec<Row>, Vec<Row>) = cost.rows.iter().partition(|row| cost.present[row.stretch]);
    let slight_s: f64 = slight.iter().map(|row| row.amount.critical_s).sum();
    let fix = Fix::new(ledger, cost, &present, part);
    part * slight_s + fix.saving_s().min(locks::cap_s(ledger, cost, part, fix.duration_s)).max(0.0)
}

/// The most useful processor time of any thread that the job waits for. No number of processors shortens that.
fn busiest_thread_s(ledger: &Ledger) -> f64 {
    let is_awaited = |row: &&Row| row.amount.critical_s >= AWAITED_PART * row.amount.time_s;
    let work = ledger.table.times().filter(is_awaited).filter(|row| row.site.state.is_useful());
    let of_threads = work.map(|row| (row, ledger.table.lane(row.site.lane))).filter(|(_, lane)| lane.is_distinct());
    ranked(of_threads.map(|(row, lane)| (row.site.lane, row.amount.time_s / lane.ranks.copies())))
        .first()
        .map_or(0.0, |(_, time_s)| *time_s)
}

/// The part of `rows` that is in the threads and functions that an idle team was often seen to wait for.
fn serial_part(ledger: &Ledger, rows: &[Row]) -> f64 {
    let links = ledger.causes.links.iter().filter(|(link, _)| link.wait == Wait::Serial);
    let mut serial = ranked(links.filter_map(|(link, time_s)| {
        Some(((link.culprit.lane, link.culprit.stack.as_ref()?.own_function()?), *time_s))
    }));
    let least_s = AWAITED_PART * serial.iter().map(|(_, time_s)| time_s).sum::<f64>();
    serial.retain(|(_, time_s)| *time_s >= least_s);
    let is_seen = |row: &&Row| {
        serial.iter().any(|((lane, function), _)| *lane == row.site.lane && row.site.function() == Some(function))
    };
    ratio(
        rows.iter().filter(is_seen).map(|row| row.amount.time_s).sum(),
        rows.iter().map(|row| row.amount.time_s).sum(),
    )
}

fn is_judged(lane: &Lane) -> bool {
    lane.is_distinct() && !lane.is_launcher
}

/// One lane's time in the phases that have the cost: for ranks that are folded into one, their mean.
#[derive(Clone, Copy, Default)]
struct LaneTime {
    life_s: f64,
    /// Critical, with no wait but supervision before it.
    foremost_s: f64,
    at_barrier_s: f64,
    /// Asleep, with the blame handed on to workers.
    polling_s: f64,
    /// Waiting for the job's other threads.
    held_up_s: f64,

    queued_s: f64,
    /// What the fix removes, but for waits on other threads: those are no part of the lane's own chain.
    removed_s: f64,
    /// What the fix removes of its waits for locks.
    lock_wait_s: f64,
}

struct Fix<'a> {
    ledger: &'a Ledger<'a>,
    lanes: BTreeMap<LaneId, LaneTime>,
    /// The lanes that have the cost.
    bearers: LaneSet,
    metric: Metric,
    /// Whether the cost is a wait for the job's other threads.
    is_internal: bool,
    /// How much of it may lie in serial code. A team's idle time in one kind of stretch is no slack in the other.
    serial_part: f64,
    snapshots: Vec<&'a Snapshot>,
    /// Turns the snapshots' weights into seconds.
    snapshot_scale: f64,
    looks: f64,
    duration_s: f64,
    processors: f64,
    critical_s: f64,
    critical_queued_s: f64,
    work_s: f64,
    removed_work_s: f64,
}

impl<'a> Fix<'a> {
    fn new(ledger: &'a Ledger<'a>, cost: &Cost, rows: &[Row], part: f64) -> Self {
        let (duration_s, processors) = ledger.table.extent(&cost.present);
        let phases = ledger.table.profiles.iter().zip(&cost.present).filter(|(_, present)| **present);
        let snapshots = ledger.snapshots_in(&cost.present);
        let mut fix = Self {
            ledger,
            lanes: BTreeMap::new(),
            bearers: cost.bearers.iter().copied().collect(),
            metric: cost.metric,
            is_internal: rows.iter().map(|row| 2.0 * row.amount.internal_s - row.amount.time_s).sum::<f64>() > 0.0,
            serial_part: serial_part(ledger, rows),
            snapshot_scale: ratio(duration_s, snapshots.iter().map(|snapshot| snapshot.weight_s).sum()),
            snapshots,
            looks: phases.map(|(profile, _)| profile.looks_by(cost.source)).sum(),
            duration_s,
            processors,
            critical_s: 0.0,
            critical_queued_s: 0.0,
            work_s: 0.0,
            removed_work_s: 0.0,
        };
        let each = |lane: LaneId, amount: &Amount| amount.scaled(1.0 / ledger.table.lane(lane).ranks.copies());
        for Row { site, amount, .. } in ledger.table.times().filter(|row| cost.present[row.stretch]) {
            let (lane, each) = (fix.lanes.entry(site.lane).or_default(), each(site.lane, amount));
            lane.life_s += each.time_s;
            lane.polling_s += if site.state.wait() == Some(Wait::Sleep) { amount.relayed_s } else { 0.0 };
            lane.at_barrier_s += if site.state.wait() == Some(Wait::Barrier) { each.working_s } else { 0.0 };
            lane.foremost_s += amount.foremost_s + amount.relayed_s;
            if site.state.is_queued() {
                lane.queued_s += each.time_s;
                fix.critical_queued_s += amount.critical_s;
            } else {
                lane.held_up_s += each.internal_s;
            }
            fix.work_s += if site.state.is_useful() { amount.time_s } else { 0.0 };
        }
        for Row { site, amount, .. } in rows {
            let (lane, each) = (fix.lanes.entry(site.lane).or_default(), each(site.lane, amount));
            lane.removed_s += part * (each.time_s - each.internal_s);
            lane.lock_wait_s += if cost.metric.is_about_lock() { part * each.time_s } else { 0.0 };
            fix.critical_s += part * amount.critical_s;
            fix.removed_work_s += if site.state.is_useful() { part * amount.time_s } else { 0.0 };
        }
        fix
    }

    fn saving_s(&self) -> f64 {
        // Less work also means less waiting for a processor.
        let direct_s = self.critical_s + self.critical_queued_s * ratio(self.removed_work_s, self.work_s);
        let capacity_cap_s = self.duration_s - (self.work_s - self.removed_work_s) / self.processors;
        if self.snapshots.len() < FEWEST_SNAPSHOTS {
            return direct_s.min(capacity_cap_s);
        }
        let threads = || self.lanes.iter().filter(|(id, _)| is_judged(self.ledger.table.lane(**id)));
        // Blame is split among threads that work side by side, but the last of them to finish deserves it all.
        let stragglers = threads().filter(|(id, _)| self.bearers.contains(**id) && self.is_awaited(**id));
        let awaited: Vec<&LaneTime> = stragglers.map(|(_, lane)| lane).collect();
        // Blame that goes to whoever is working skips those who queue for a lock, though they would be working too.
        let queueing_s = ratio(awaited.iter().map(|lane| lane.lock_wait_s).sum(), awaited.len() as f64);
        let hoped_s = awaited.iter().map(|lane| lane.removed_s).fold(direct_s.max(queueing_s), f64::max);
        let chain_caps_s = threads().filter_map(|(id, lane)| self.chain_cap_s(*id, lane));
        chain_caps_s.chain(self.team_cap_s()).fold(hoped_s.min(capacity_cap_s), f64::min)
    }

    fn is_awaited(&self, id: LaneId) -> bool {
        let critical_s = self.time_s(|snapshot| snapshot.critical.contains(id));
        critical_s > AWAITED_PART * self.time_s(|snapshot| snapshot.busy.contains(id))
    }

    /// Whether the cost could be running up in that snapshot.
    fn may_accrue(&self, snapshot: &Snapshot) -> bool {
        let lanes = if self.is_internal { snapshot.critical } else { snapshot.busy };
        let is_its_stretch = if snapshot.is_serial { self.serial_part > 0.0 } else { self.serial_part <= SERIAL_PART };
        is_its_stretch && !lanes.and(self.bearers).is_empty()
    }

    /// A thread that has to finish can give up only its own share of the cost, and the time for which it stood idle
    /// while the cost's bearers went on.
    fn chain_cap_s(&self, id: LaneId, lane: &LaneTime) -> Option<f64> {
        let takes_part = match self.metric {
            // With a lock gone, a thread that mattered only for holding it no longer does.
            Metric::LockWait | Metric::GilWait => lane.foremost_s >= AWAITED_PART * lane.life_s,
            _ => lane.held_up_s.max(lane.foremost_s) >= AWAITED_PART * lane.life_s || self.is_awaited(id),
        };
        if !(takes_part || self.ledger.roster.ended_before_root(id)) {
            return None;
        }
        let own_sleep_s =
            if lane.polling_s > 0.0 && pollers::sleeps_alone(self.ledger, id) { lane.polling_s } else { 0.0 };
        // The sleeps of a poller, or of a monitor that nobody waits for, shrink with the job.
        let waits_count = takes_part && !(lane.polling_s > 0.0 && pollers::is_poller(self.ledger, id));
        let is_busy =
            |snapshot: &Snapshot| if waits_count { snapshot.busy.contains(id) } else { snapshot.active.contains(id) };
        let seen_idle_s = self.time_s(|snapshot| self.may_accrue(snapshot) && !is_busy(snapshot));
        // Looking delays a thread that is waking, so moments see a little less waiting than the counters know of.
        let idle_s = seen_idle_s.max(lane.held_up_s - self.time_s(|snapshot| !self.may_accrue(snapshot)));
        Some(self.removed_from_s(id, lane) + self.spared_queueing_s(lane) + (idle_s - own_sleep_s).max(0.0))
    }

    /// A team moves in step, so each round gains only the time for which all who lack the cost were done.
    fn team_cap_s(&self) -> Option<f64> {
        let is_in_team = |lane: &LaneTime| lane.at_barrier_s > 0.0;
        let others = || self.lanes.iter().filter(|(id, lane)| is_in_team(lane) && !self.bearers.contains(**id));
        let spared_s = others().map(|(_, lane)| lane.removed_s + self.spared_queueing_s(lane)).reduce(f64::max)?;
        let others: LaneSet = others().map(|(id, _)| *id).collect();
        Some(spared_s + self.time_s(|snapshot| self.may_accrue(snapshot) && snapshot.busy.and(others).is_empty()))
    }

    fn spared_queueing_s(&self, lane: &LaneTime) -> f64 {
        if self.removed_work_s > 0.0 { lane.queued_s } else { 0.0 }
    }

    /// The least of many noisy figures is too low, so a lane that could be like the others is taken to be.
    fn removed_from_s(&self, id: LaneId, lane: &LaneTime) -> f64 {
        let bearers = || self.lanes.iter().filter(|(id, _)| self.bearers.contains(**id)).map(|(_, lane)| lane);
        let mean = ratio(bearers().map(|lane| lane.removed_s).sum(), bearers().map(|lane| lane.life_s).sum());
        let error = Evidence::new(mean, self.looks * ratio(lane.life_s, self.duration_s)).error();
        let is_typical = self.bearers.contains(id) && (ratio(lane.removed_s, lane.life_s) - mean).abs() < 3.0 * error;
        if is_typical { mean * lane.life_s } else { lane.removed_s }
    }

    fn time_s(&self, holds: impl Fn(&Snapshot) -> bool) -> f64 {
        self.snapshot_scale
            * self.snapshots.iter().filter(|snapshot| holds(snapshot)).map(|snapshot| snapshot.weight_s).sum::<f64>()
    }
}
