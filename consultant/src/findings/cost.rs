//! The size of one explained cost: when it held, who bore it, and what share of their time it took.

use whyslow_metrics::{LaneId, MachineFocus, Measurement, Metric};

use super::place::{Spot, bearing_ranks};
use crate::evidence::Evidence;
use crate::explain::Explanation;
use crate::profile::ratio;
use crate::sketch::ranked;
use crate::table::{Row, Shares, Table};

/// A lane with less than this part of the usual share does not count among the focus's threads.
const BEARING_PART: f64 = 0.25;

pub(super) struct Cost<'a> {
    pub(super) rows: &'a [Row<'a>],
    pub(super) metric: Metric,
    pub(super) source: Option<Measurement>,
    /// For each phase, whether the cost was a bottleneck in it.
    pub(super) held: Vec<bool>,
    /// For each phase, whether its bearers had enough of it to shape the job.
    pub(super) present: Vec<bool>,
    pub(super) held_s: f64,
    pub(super) bearers: Vec<LaneId>,
    /// The bearers' working time while it held.
    pub(super) bearers_s: f64,
    pub(super) share: Evidence,
}

impl<'a> Cost<'a> {
    pub(super) fn new(table: &Table, explanation: &'a Explanation<'a>, metric: Metric, threshold: f64) -> Self {
        let Explanation { focus, rows, .. } = explanation;
        let source = metric.source(focus);
        let shares = table.shares(rows, metric, focus);
        let mut held: Vec<bool> = shares
            .iter()
            .map(|shares| shares.value() >= threshold && shares.at_least(2.0) >= threshold / 2.0)
            .collect();
        if !held.contains(&true) {
            held.fill(true);
        }
        let phases = || (0..held.len()).filter(|phase| held[*phase]);
        let held_s: f64 = phases().map(|phase| table.profiles[phase].duration_s).sum();
        let looks: f64 = phases().map(|phase| table.looks(phase, metric, focus)).sum();

        let life_s =
            |lane: LaneId| phases().map(|phase| table.working_s(phase, &MachineFocus::Thread(lane))).sum::<f64>();
        let costs =
            ranked(rows.iter().filter(|row| held[row.stretch]).map(|row| (row.site.lane, row.amount.working_s)));
        let mut lanes: Vec<(LaneId, f64, f64)> =
            costs.into_iter().map(|(lane, cost_s)| (lane, cost_s, life_s(lane))).collect();
        let weighted: f64 = lanes.iter().map(|(_, cost_s, life_s)| cost_s * ratio(*cost_s, *life_s)).sum();
        let usual = ratio(weighted, lanes.iter().map(|(_, cost_s, _)| cost_s).sum());
        lanes.retain(|(_, cost_s, life_s)| ratio(*cost_s, *life_s) >= BEARING_PART * usual);
        // The share must be of the ranks that the finding names.
        if !metric.is_about_team() {
            let spots = rows.iter().filter(|row| held[row.stretch]).map(|row| Spot::of(table, row));
            let named = bearing_ranks(&spots.collect::<Vec<_>>());
            lanes.retain(|(lane, ..)| table.lane(*lane).ranks.runs().iter().all(|(first, _)| named.contains(*first)));
        }

        let bearers_s: f64 = lanes.iter().map(|(_, _, life_s)| life_s).sum();
        let share = if bearers_s > 0.0 {
            Evidence::new(
                lanes.iter().map(|(_, cost_s, _)| cost_s).sum::<f64>() / bearers_s,
                // Threads that wait together give one look between them.
                if metric.is_about_team() { looks } else { looks * ratio(bearers_s, held_s) },
            )
        } else {
            Shares::total(&shares).larger()
        };
        let bearers: Vec<LaneId> = lanes.into_iter().map(|(lane, ..)| lane).collect();
        let is_present = |phase: usize| {
            let borne = rows.iter().filter(|row| row.stretch == phase && bearers.contains(&row.site.lane));
            let life_s = bearers.iter().map(|lane| table.working_s(phase, &MachineFocus::Thread(*lane))).sum();
            held[phase] || ratio(borne.map(|row| row.amount.working_s).sum(), life_s) >= threshold / 3.0
        };
        let present = (0..held.len()).map(is_present).collect();
        Self { rows, metric, source, held, present, held_s, bearers, bearers_s, share }
    }

    pub(super) fn held_rows(&self) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(|row| self.held[row.stretch])
    }
}
