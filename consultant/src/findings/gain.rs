//! What removing a cost would save.
//!
//! The saving starts as the cost's critical time, and is capped by whatever would hold the job up next: another
//! thread's chain of work, a lock that is nearly always held, or the processors' capacity.

use std::collections::BTreeMap;

use whyslow_metrics::{LaneId, Metric, Wait};

use super::{Cost, locks};
use crate::blame::{Instant, LaneSet};
use crate::evidence::Evidence;
use crate::ledger::Ledger;
use crate::profile::ratio;
use crate::table::Row;

/// With fewer instants than this, nothing reliable can be said of other chains.
const FEWEST_INSTANTS: usize = 20;
/// A lane that is critical for this much of its time is one that the job really waits for.
const AWAITED_PART: f64 = 0.08;
/// Work that a team shares is at most about half on any one thread, so a cost with more than this is not such work.
const SERIAL_PART: f64 = 0.75;
const OWN_SLEEP_PART: f64 = 0.2;

/// The seconds saved if `part` of the cost vanished.
pub(super) fn saving_s(ledger: &Ledger, cost: &Cost, part: f64) -> f64 {
    if cost.rows.iter().all(|row| row.site.state.is_queued()) {
        return part
            * cost.rows.iter().map(|row| row.amount.critical_s * (1.0 - row.amount.internal_part())).sum::<f64>();
    }
    let (present, slight): (Vec<Row>, Vec<Row>) = cost.rows.iter().partition(|row| cost.present[row.stretch]);
    let slight_s: f64 = slight.iter().map(|row| row.amount.critical_s).sum();
    let fix = Fix::new(ledger, cost, &present, part);
    part * slight_s + fix.saving_s().min(locks::cap_s(ledger, cost, part, fix.duration_s)).max(0.0)
}

/// Whether an idle team was seen to wait for these threads in this code.
fn is_serial(ledger: &Ledger, rows: &[Row]) -> bool {
    let links = ledger.causes.links.iter().filter(|(link, _)| link.wait == Wait::Serial);
    let serial: Vec<_> =
        links.filter_map(|(link, _)| Some((link.culprit.lane, link.culprit.stack.as_ref()?.own_function()?))).collect();
    let is_seen = |row: &&Row| row.site.function().is_some_and(|function| serial.contains(&(row.site.lane, function)));
    let total_s: f64 = rows.iter().map(|row| row.amount.time_s).sum();
    rows.iter().filter(is_seen).map(|row| row.amount.time_s).sum::<f64>() > SERIAL_PART * total_s
}

/// One lane's time in the phases that have the cost.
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
}

struct Fix<'a> {
    ledger: &'a Ledger<'a>,
    lanes: BTreeMap<LaneId, LaneTime>,
    /// The lanes that have the cost.
    bearers: LaneSet,
    metric: Metric,
    /// Whether the cost is a wait for the job's other threads.
    is_internal: bool,
    /// Whether it lies in serial code. A team's idle time in one kind of stretch is no slack in the other.
    is_serial: bool,
    instants: Vec<&'a Instant>,
    /// Turns the instants' weights into seconds.
    instant_scale: f64,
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
        let profiles = || {
            ledger.table.profiles.iter().zip(&cost.present).filter(|(_, present)| **present).map(|(profile, _)| profile)
        };
        let duration_s = profiles().map(|profile| profile.duration_s).sum();
        let instants = ledger.instants_in(&cost.present);
        let mut fix = Self {
            ledger,
            lanes: BTreeMap::new(),
            bearers: cost.bearers.iter().copied().collect(),
            metric: cost.metric,
            is_internal: rows.iter().map(|row| 2.0 * row.amount.internal_s - row.amount.time_s).sum::<f64>() > 0.0,
            is_serial: is_serial(ledger, rows),
            instant_scale: ratio(duration_s, instants.iter().map(|instant| instant.weight_s).sum()),
            instants,
            looks: profiles().map(|profile| profile.looks_by(cost.source)).sum(),
            duration_s,
            processors: ratio(profiles().map(|profile| profile.capacity_s).sum(), duration_s).max(1.0),
            critical_s: 0.0,
            critical_queued_s: 0.0,
            work_s: 0.0,
            removed_work_s: 0.0,
        };
        for Row { site, amount, .. } in ledger.table.times().filter(|row| cost.present[row.stretch]) {
            let lane = fix.lanes.entry(site.lane).or_default();
            lane.life_s += amount.time_s;
            lane.polling_s += if site.state.wait() == Some(Wait::Sleep) { amount.relayed_s } else { 0.0 };
            lane.at_barrier_s += if site.state.wait() == Some(Wait::Barrier) { amount.working_s } else { 0.0 };
            lane.foremost_s += amount.foremost_s + amount.relayed_s;
            if site.state.is_queued() {
                lane.queued_s += amount.time_s;
                fix.critical_queued_s += amount.critical_s;
            } else {
                lane.held_up_s += amount.internal_s;
            }
            fix.work_s += if site.state.is_useful() { amount.time_s } else { 0.0 };
        }
        for Row { site, amount, .. } in rows {
            fix.lanes.entry(site.lane).or_default().removed_s += part * (amount.time_s - amount.internal_s);
            fix.critical_s += part * amount.critical_s;
            fix.removed_work_s += if site.state.is_useful() { part * amount.time_s } else { 0.0 };
        }
        fix
    }

    fn saving_s(&self) -> f64 {
        // Less work also means less waiting for a processor.
        let direct_s = self.critical_s + self.critical_queued_s * ratio(self.removed_work_s, self.work_s);
        let capacity_cap_s = self.duration_s - (self.work_s - self.removed_work_s) / self.processors;
        if self.instants.len() < FEWEST_INSTANTS {
            return direct_s.min(capacity_cap_s);
        }
        let threads = || self.lanes.iter().filter(|(id, _)| self.ledger.table.lane(**id).tid.is_some());
        // Blame is split among threads that work side by side, but the last of them to finish deserves it all.
        let stragglers = threads().filter(|(id, _)| self.bearers.contains(**id) && self.is_awaited(**id));
        let hoped_s = stragglers.map(|(_, lane)| lane.removed_s).fold(direct_s, f64::max);
        let chain_caps_s = threads().filter_map(|(id, lane)| self.chain_cap_s(*id, lane));
        chain_caps_s.chain(self.team_cap_s()).fold(hoped_s.min(capacity_cap_s), f64::min)
    }

    fn is_awaited(&self, id: LaneId) -> bool {
        let critical_s = self.time_s(|instant| instant.critical.contains(id));
        critical_s > AWAITED_PART * self.time_s(|instant| instant.busy.contains(id))
    }

    /// Whether the cost could be running up at that instant.
    fn may_accrue(&self, instant: &Instant) -> bool {
        let lanes = if self.is_internal { instant.critical } else { instant.busy };
        !lanes.and(self.bearers).is_empty() && instant.is_serial == self.is_serial
    }

    /// A thread that has to finish can give up only its own share of the cost, and the time for which it stood idle
    /// while the cost's bearers went on.
    fn chain_cap_s(&self, id: LaneId, lane: &LaneTime) -> Option<f64> {
        let takes_part = match self.metric {
            // With a lock gone, a thread that mattered only for holding it no longer does.
            Metric::LockWait => lane.foremost_s >= AWAITED_PART * lane.life_s,
            _ => lane.held_up_s.max(lane.foremost_s) >= AWAITED_PART * lane.life_s || self.is_awaited(id),
        };
        if !(takes_part || self.ledger.roster.ended_before_root(id)) {
            return None;
        }
        // The sleeps of a thread that nobody waits for, such as a monitor's, shrink with the job.
        let is_busy =
            |instant: &Instant| if takes_part { instant.busy.contains(id) } else { instant.active.contains(id) };
        let idle_s = self.time_s(|instant| self.may_accrue(instant) && !is_busy(instant));
        Some(
            self.removed_from_s(id, lane)
                + self.spared_queueing_s(lane)
                + (idle_s - self.own_sleep_s(id, lane)).max(0.0),
        )
    }

    /// A main thread that sleeps beside workers is taken to poll them. If it sleeps on for long without any, it had
    /// reasons of its own.
    fn own_sleep_s(&self, id: LaneId, lane: &LaneTime) -> f64 {
        let table = &self.ledger.table;
        let sleeps = table.times().filter(|row| row.site.lane == id && row.site.state.wait() == Some(Wait::Sleep));
        let is_own = || sleeps.map(|row| row.amount.critical_s).sum::<f64>() >= OWN_SLEEP_PART * table.duration_s();
        if lane.polling_s > 0.0 && is_own() { lane.polling_s } else { 0.0 }
    }

    /// A team moves in step, so each round gains only the time for which all who lack the cost were done.
    fn team_cap_s(&self) -> Option<f64> {
        let is_in_team = |lane: &LaneTime| lane.at_barrier_s > 0.0;
        let others = || self.lanes.iter().filter(|(id, lane)| is_in_team(lane) && !self.bearers.contains(**id));
        let spared_s = others().map(|(_, lane)| lane.removed_s + self.spared_queueing_s(lane)).reduce(f64::max)?;
        let others: LaneSet = others().map(|(id, _)| *id).collect();
        Some(spared_s + self.time_s(|instant| self.may_accrue(instant) && instant.busy.and(others).is_empty()))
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

    fn time_s(&self, holds: impl Fn(&Instant) -> bool) -> f64 {
        self.instant_scale
            * self.instants.iter().filter(|instant| holds(instant)).map(|instant| instant.weight_s).sum::<f64>()
    }
}
