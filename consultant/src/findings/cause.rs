//! Names who made a focus wait.

use std::collections::HashSet;
use std::sync::Arc;

use whyslow_metrics::{CodeFocus, Focus, Frame, LaneId, Metric, Stack, State, Wait};

use super::place::{self, Spot};
use super::{Cost, locks, ranks, team};
use crate::blame::{Culprit, Link};
use crate::ledger::Ledger;
use crate::profile::{Amount, ratio};
use crate::sketch::{dominant, ranked};
use crate::view::Place;

/// Chains that end in the job must account for this much of a wait for it to have a cause there.
const CAUSED_PART: f64 = 0.3;
/// A kind of wait that took less than this much of another's time is not its cause.
const SLIGHT_PART: f64 = 0.15;
/// A function is named as the cause if it has this much of the culprits' time.
const NAMED_PART: f64 = 0.25;
/// Stacks from the very moments of the wait are used once this part of the culprits' sightings has one.
const PAIRED_PART: f64 = 0.02;

/// What a test leaves of the suspects is believed only if it is at least this much of them.
const HOLDER_PART: f64 = 0.05;

pub(super) struct Origin {
    pub(super) state: State,
    pub(super) focus: Focus,
    pub(super) place: Place,
    pub(super) inferred: bool,
    /// The threads that were waited for most.
    pub(super) lanes: Vec<LaneId>,
    /// The part of the wait for which they were running.
    pub(super) running_part: f64,
    /// Where they entered the user's code.
    pub(super) entry: Option<Arc<Frame>>,
}

pub(super) fn origin(ledger: &Ledger, cost: &Cost) -> Option<Origin> {
    let total_s = |part: fn(&Amount) -> f64| cost.rows.iter().map(|row| part(&row.amount)).sum::<f64>();
    if total_s(|amount| amount.internal_s) < CAUSED_PART * total_s(|amount| amount.working_s) {
        return None;
    }
    let waits: HashSet<_> =
        cost.rows.iter().map(|row| (row.site.state.wait(), row.site.function(), row.site.object.as_ref())).collect();
    let is_ours = |link: &Link| waits.contains(&(Some(link.wait), link.function.as_ref(), link.object.as_ref()));
    let links = ledger.causes.links.iter().filter(|(link, _)| is_ours(link));
    let mut culprits: Vec<(&Culprit, f64)> = links.map(|(link, time_s)| (&link.culprit, *time_s)).collect();
    drop_slight_waits(&mut culprits, ledger, cost);

    let running_s = culprits.iter().filter(|(culprit, _)| culprit.wait.is_none()).map(|(_, time_s)| time_s).sum();
    let running_part = ratio(running_s, culprits.iter().map(|(_, time_s)| time_s).sum());

    // Running threads seldom come with a stack, so the state and the process are settled first, without stacks.
    let kind = |culprit: &Culprit| (culprit.wait, &ledger.table.lane(culprit.lane).process);
    let (chosen, _) = *ranked(culprits.iter().map(|(culprit, time_s)| (kind(culprit), *time_s))).first()?;
    culprits.retain(|(culprit, _)| kind(culprit) == chosen);
    let inferred =
        dominant(culprits.iter().map(|(culprit, time_s)| (culprit.inferred.then_some(()), *time_s)), 0.5).is_some();
    let each =
        |(culprit, time_s): &(&Culprit, f64)| (culprit.lane, time_s / ledger.table.lane(culprit.lane).ranks.copies());
    let lanes = ranked(culprits.iter().map(each));
    let (_, most_s) = *lanes.first()?;
    let lanes: Vec<LaneId> =
        lanes.into_iter().filter(|(_, time_s)| *time_s >= most_s / 2.0).map(|(lane, _)| lane).collect();
    let excess = cost.metric.is_about_ranks().then(|| ranks::excess(ledger, cost, &lanes, chosen.0)).flatten();
    let mut spots = excess.unwrap_or_else(|| spots(ledger, cost, &culprits, chosen.0));
    if inferred && cost.metric == Metric::LockWait {
        keep_likely_holders(&mut spots, ledger, cost);
    }

    let functions = spots.iter().map(|spot| (spot.stack.and_then(|stack| stack.own_function()), spot.weight));
    let focus = Focus {
        code: dominant(functions, NAMED_PART).map_or(CodeFocus::All, |function| CodeFocus::Function(function.clone())),
        object: dominant(spots.iter().map(|spot| (spot.object, spot.weight)), 0.5).cloned(),
        ..Focus::default()
    };
    let inside: Vec<Spot> =
        spots.into_iter().filter(|spot| focus.code.contains(spot.stack.map(AsRef::as_ref))).collect();
    let entries = ranked(inside.iter().filter_map(|spot| Some((team::entry(spot.stack?)?, spot.weight))));
    Some(Origin {
        lanes,
        running_part,
        entry: entries.first().map(|(frame, _)| Arc::clone(frame)),
        state: chosen.0.map_or(State::User, State::Blocked),
        place: place::describe(&focus, &inside),
        focus,
        inferred,
    })
}

/// Moments miss brief waits, and so favour the culprits of long ones. None can have caused more than it lasted itself.
fn drop_slight_waits(culprits: &mut Vec<(&Culprit, f64)>, ledger: &Ledger, cost: &Cost) {
    let least_s = SLIGHT_PART * cost.share.share().unwrap_or(0.0) * cost.held_s;
    let rows = ledger.table.times().filter(|row| cost.held[row.stretch]);
    let waits_s = ranked(rows.filter_map(|row| Some((row.site.state.wait()?, row.amount.time_s))));
    let is_ample = |wait| waits_s.iter().any(|&(kind, time_s)| kind == wait && time_s >= least_s);
    culprits.retain(|(culprit, _)| culprit.wait.is_none_or(is_ample));
}

/// Of all the threads that ran while a lock with no recorded owner was waited for, only one held it.
fn keep_likely_holders(spots: &mut Vec<Spot>, ledger: &Ledger, cost: &Cost) {
    let running = ledger.table.times().filter(|row| cost.held[row.stretch] && row.site.state.is_useful());
    let times_s = ranked(running.filter_map(|row| Some((row.site.function()?, row.amount.time_s))));
    let parallel: Vec<_> =
        times_s.into_iter().take_while(|(_, time_s)| *time_s > locks::MOST_HELD * cost.held_s).collect();
    let lockers: HashSet<_> = cost.rows.iter().filter_map(|row| row.site.function()).collect();
    let tests: [&dyn Fn(&Stack) -> bool; 2] = [
        // Code that runs on several threads at once is not under the lock.
        &|stack| !parallel.iter().any(|(function, _)| Some(*function) == stack.own_function()),
        // The function that takes a lock is usually still on the holder's stack.
        &|stack| lockers.iter().any(|locker| stack.passes_through(locker)),
    ];
    for test in tests {
        let passes = |spot: &Spot| spot.stack.is_some_and(|stack| test(stack));
        let total: f64 = spots.iter().map(|spot| spot.weight).sum();
        if spots.iter().filter(|spot| passes(spot)).map(|spot| spot.weight).sum::<f64>() >= HOLDER_PART * total {
            spots.retain(passes);
        }
    }
}

/// Where the culprits were during the wait or, if that was too seldom seen, where they usually are.
fn spots<'a>(ledger: &'a Ledger, cost: &Cost, culprits: &[(&'a Culprit, f64)], wait: Option<Wait>) -> Vec<Spot<'a>> {
    let spot = |&(culprit, weight): &(&'a Culprit, f64)| Spot {
        lane: ledger.table.lane(culprit.lane),
        stack: culprit.stack.as_ref(),
        object: culprit.object.as_ref(),
        weight,
    };
    let paired: Vec<Spot> = culprits.iter().map(spot).filter(|spot| spot.stack.is_some()).collect();
    let total_s: f64 = culprits.iter().map(|(_, time_s)| time_s).sum();
    if paired.iter().map(|spot| spot.weight).sum::<f64>() >= PAIRED_PART * total_s {
        return paired;
    }
    let blame = ranked(culprits.iter().map(|(culprit, time_s)| (culprit.lane, *time_s)));
    let rows = ledger
        .table
        .times()
        .filter(|row| cost.held[row.stretch] && row.site.state.wait() == wait && row.site.stack.is_some());
    let usual = rows.filter_map(|row| {
        let (_, blame_s) = blame.iter().find(|(lane, _)| *lane == row.site.lane)?;
        Some(Spot { weight: row.amount.time_s * blame_s, ..Spot::of(&ledger.table, row) })
    });
    let usual: Vec<Spot> = usual.collect();
    if usual.is_empty() { culprits.iter().map(spot).collect() } else { usual }
}
