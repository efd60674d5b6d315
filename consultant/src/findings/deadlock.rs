//! The finding for a deadlock, which is proved by seeing its cycle and not by a share.

use whyslow_metrics::{CodeFocus, Focus, Lane, Metric};

use super::place::{self, Spot};
use crate::blame::{Cycle, Waiter};
use crate::explain::Explanation;
use crate::ledger::Ledger;
use crate::search::Search;
use crate::table::{Row, weight};
use crate::view::{Cause, Finding, Place};

/// Adds the cycle's waits to `explanations`, in place of any that took them for contention.
pub(super) fn explain<'a>(search: &Search, ledger: &Ledger<'a>, explanations: &mut Vec<Explanation<'a>>) {
    let Some((cycle, hypothesis)) = ledger.deadlock.zip(search.hypothesis_on(Metric::DeadlockTime)) else { return };
    let is_in_cycle = |row: &&Row| {
        row.site.counts_towards(Metric::WaitTime)
            && cycle.waiters.iter().any(|waiter| row.site.stack == waiter.stack && row.site.object == waiter.object)
    };
    explanations.retain(|other| {
        other.rows.iter().filter(is_in_cycle).map(Row::weight).sum::<f64>() <= weight(&other.rows) / 2.0
    });
    let rows = ledger.table.rows.iter().filter(is_in_cycle).copied().collect();
    explanations.push(Explanation { hypothesis, focus: Focus::default(), narrowed: Focus::default(), rows });
}

/// Completes a draft that knows only the waits' time.
pub(super) fn complete(draft: Finding, cycle: &Cycle, ledger: &Ledger, explanation: &Explanation) -> Finding {
    let places: Vec<Place> = cycle.waiters.iter().map(|waiter| place_of(waiter, ledger)).collect();
    let critical_s: f64 = explanation.rows.iter().map(|row| row.amount.critical_s + row.amount.relayed_s).sum();
    let holds_up_job = critical_s >= (cycle.span[1] - cycle.span[0]) / 4.0;
    let cause = |place: &Place| Cause { place: place.clone(), activity: draft.activity.clone(), ..Cause::default() };
    Finding {
        // A job that cannot end has everything to gain.
        gain: if holds_up_job { 1.0 } else { draft.gain },
        harmless: false,
        share: 1.0,
        interval: [1.0, 1.0],
        threads: places.len() as u32,
        when: vec![cycle.span],
        focus: places[0].clone(),
        spread: false,
        cause: places.get(1).map(cause),
        cycle: places.clone(),
        evidence: Default::default(),
        ..draft
    }
}

fn place_of(waiter: &Waiter, ledger: &Ledger) -> Place {
    let Waiter { thread, stack, object, .. } = waiter;
    // The thread may share its lane with others, and here it must be named.
    let named = (Some(thread.pid), Some(thread.name.clone()), Some(thread.tid));
    let lane = Lane { pid: named.0, thread: named.1, tid: named.2, ..ledger.table.lane(waiter.lane).clone() };
    let code =
        stack.as_ref().and_then(|stack| stack.own_function()).cloned().map_or(CodeFocus::All, CodeFocus::Function);
    let spot = Spot { lane: &lane, stack: stack.as_ref(), object: object.as_ref(), weight: 1.0 };
    place::describe(&Focus { code, object: object.clone(), ..Focus::default() }, &[spot])
}
