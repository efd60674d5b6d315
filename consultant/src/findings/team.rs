//! Findings about a team of threads, whose fix is to spread the work evenly.

use std::collections::BTreeSet;
use std::sync::Arc;

use whyslow_metrics::{CodeFocus, Focus, Frame, LaneId, Metric, Stack};

use super::Cost;
use super::cause::Origin;
use super::place::{self, Spot};
use crate::ledger::Ledger;
use crate::profile::ratio;
use crate::sketch::ranked;
use crate::table::Row;
use crate::view::Place;

const LEAST_SHAREABLE: f64 = 0.25;
/// The waiters name the region if this much of their waiting has a frame of the user's.
const NAMING_PART: f64 = 0.1;

/// With the work spread evenly, the time that some threads stand idle is shared among all of them and saved.
/// Nothing if they only idle while serial code waits: that wait is the finding.
pub(super) fn saving_s(ledger: &Ledger, cost: &Cost, origin: Option<&Origin>) -> Option<f64> {
    let rows = || ledger.table.times().filter(|row| cost.present[row.stretch]);
    let idlers = rows().filter(|row| row.site.state.waits_for_team() && row.amount.working_s > 0.0);
    let slow = origin.into_iter().flat_map(|origin| origin.lanes.iter().copied());
    let team: BTreeSet<LaneId> = idlers.map(|row| row.site.lane).chain(slow).collect();
    let sum_s = |part: fn(&Row) -> f64| rows().filter(|row| team.contains(&row.site.lane)).map(part).sum::<f64>();

    let (duration_s, processors) = ledger.table.extent(&cost.present);
    let size = ratio(sum_s(|row| row.amount.working_s), duration_s).max(2.0);
    let idle_s: f64 = cost.rows.iter().map(|row| row.amount.working_s).sum();
    // Serial computing can be shared out; serial waiting for the outside cannot.
    let shareable = origin.filter(|_| cost.metric == Metric::SerialWait).map_or(1.0, |origin| origin.running_part);
    let useful_s = sum_s(|row| if row.site.state.is_useful() { row.amount.time_s } else { 0.0 });
    (shareable >= LEAST_SHAREABLE).then(|| (shareable * idle_s / size).min(duration_s - useful_s / processors))
}

/// The parallel region: where its threads wait or, as idle workers have no frame of the user's, where the slow ones
/// entered the user's code.
pub(super) fn region(spots: &[Spot], origin: Option<&Origin>) -> Place {
    let own = spots.iter().filter_map(|spot| Some((spot.stack?.own_function()?, spot.weight)));
    let total: f64 = spots.iter().map(|spot| spot.weight).sum();
    let waited_in = ranked(own).into_iter().next().filter(|(_, weight)| *weight >= NAMING_PART * total);
    if let Some((function, _)) = waited_in {
        return place::describe(&Focus { code: CodeFocus::Function(Arc::clone(function)), ..Focus::default() }, spots);
    }
    let entry = origin.and_then(|origin| origin.entry.as_ref());
    Place {
        function: entry.map(|frame| frame.function.name.clone()),
        module: entry.map(|frame| frame.function.module.clone()),
        file: entry.and_then(|frame| frame.file.as_deref()).map(str::to_owned),
        line: entry.and_then(|frame| frame.line),
        ..place::describe(&Focus::default(), spots)
    }
}

/// The frame of the user's that a runtime called last.
pub(super) fn entry(stack: &Stack) -> Option<&Arc<Frame>> {
    stack.frames()[..=stack.own_depth()?].iter().rev().take_while(|frame| !frame.function.runtime).last()
}
