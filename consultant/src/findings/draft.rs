//! Puts together what is known of one explained cost.

use whyslow_metrics::{Axis, CodeFocus, Focus, Metric, Wait};

use super::place::{self, Spot};
use super::{Cost, cause, deadlock, figures, gain, libraries, pollers, ranks, team};
use crate::explain::Explanation;
use crate::ledger::Ledger;
use crate::phases::joined;
use crate::profile::ratio;
use crate::search::Search;
use crate::sketch::dominant;
use crate::summary::activity;
use crate::table::Row;
use crate::view::{Cause, Finding};

/// A cost is harmless if a fix would save less than this part of it.
const HARMLESS_PART: f64 = 0.15;
const OUTSTANDING_PART: f64 = 0.25;

/// A finding that is not yet ranked or worded.
pub(super) struct Draft<'a> {
    pub(super) finding: Finding,
    pub(super) explanation: &'a Explanation<'a>,
    pub(super) origin: Option<cause::Origin>,
}

pub(super) fn draft<'a>(search: &Search, ledger: &Ledger, explanation: &'a Explanation<'a>) -> Option<Draft<'a>> {
    let table = &ledger.table;
    let hypothesis = &search.catalogue[explanation.hypothesis];
    let experiment = search.experiment(explanation.hypothesis, &explanation.focus)?;
    let cost = Cost::new(table, explanation, experiment.metric, experiment.threshold);
    let share = cost.share.share()?;
    if experiment.metric == Metric::SleepTime && cost.bearers.iter().all(|lane| pollers::is_poller(ledger, *lane)) {
        return None;
    }
    let gain_of = |part: f64| ratio(gain::saving_s(ledger, &cost, part), table.duration_s()).clamp(0.0, 1.0);
    let origin = cause::origin(ledger, &cost);
    let is_about_team = experiment.metric.is_about_team();
    let is_about_ranks = experiment.metric.is_about_ranks();
    let gain = if is_about_ranks {
        ratio(ranks::saving_s(ledger, &cost), table.duration_s()).clamp(0.0, 1.0)
    } else if is_about_team {
        ratio(team::saving_s(ledger, &cost, origin.as_ref())?, table.duration_s()).clamp(0.0, 1.0)
    } else {
        gain_of(1.0)
    };
    let spots: Vec<Spot> = cost.held_rows().map(|row| Spot::of(table, row)).collect();
    let has_peer = cost.held_rows().all(|row| matches!(row.site.state.wait(), Some(Wait::Network | Wait::Pipe)));
    let internal: f64 = cost.held_rows().map(|row| row.weight() * row.amount.internal_part()).sum();
    let (narrowed, groups) = (&explanation.narrowed, search.catalogue.groups());
    let is_broad = hypothesis.scope.is_none() && !matches!(narrowed.code, CodeFocus::Function(_));
    let mut calls = if is_about_ranks { ranks::calls(&spots) } else { Vec::new() }.into_iter();
    let (mut focus, spread) = if let Some(costliest) = calls.next() {
        (costliest, false)
    } else if is_about_team {
        (team::region(&spots, origin.as_ref()), false)
    } else if is_broad && hypothesis.refine.contains(&Axis::Code) && !is_thin(&spots, share, experiment.threshold) {
        (place::describe(&Focus { code: CodeFocus::All, ..narrowed.clone() }, &spots), false)
    } else {
        (place::describe_with_groups(narrowed, &spots, hypothesis, groups), is_broad)
    };
    match experiment.metric {
        Metric::UserTime => focus.libraries = libraries::beneath_python(&spots),
        // The interpreter makes this call, and not the job's code.
        Metric::GilWait => focus.call = None,
        _ => {}
    }
    let slow_lanes = origin.iter().filter(|_| is_about_team && !is_about_ranks).flat_map(|origin| &origin.lanes);
    // Waits that are too small singly are found together, and go by the name of the largest.
    let kind = ranks::main_kind(&cost).filter(|_| is_about_ranks && hypothesis.built_in);
    let named = kind.and_then(|kind| search.hypothesis_on(kind)).map_or(hypothesis, |id| &search.catalogue[id]);
    let finding = Finding {
        experiment: experiment.id,
        hypothesis: named.name.clone(),
        title: String::new(),
        gain,
        gain_if_halved: matches!(experiment.metric, Metric::UserTime | Metric::TotalTime).then(|| gain_of(0.5)),
        harmless: gain < experiment.threshold && gain * table.duration_s() < HARMLESS_PART * share * cost.held_s,
        share,
        interval: cost.share.interval(),
        threads: ratio(cost.bearers_s, cost.held_s).round().max(1.0) as u32,
        activity: hypothesis.activity.clone(),
        confirmed_at_s: experiment.confirmed_at_s?,
        when: joined(ledger.spans(&cost.held)),
        history: search
            .grid
            .cell(experiment.metric, &experiment.focus)
            .map(|cell| cell.histogram.clone())
            .unwrap_or_default(),
        focus,
        spread,
        cycle: Vec::new(),
        other_calls: calls.collect(),
        slow_threads: slow_lanes.filter_map(|lane| table.lane(*lane).tid).collect(),
        cause: origin.as_ref().map(|origin| Cause {
            place: origin.place.clone(),
            activity: activity(&search.catalogue, origin.state).to_owned(),
            inferred: origin.inferred,
            finding: None,
        }),
        outside_job: has_peer && internal < 0.1 * cost.held_rows().map(Row::weight).sum::<f64>(),
        evidence: figures::figures(table, &cost),
        advice: String::new(),
    };
    Some(match ledger.deadlock.filter(|_| experiment.metric == Metric::DeadlockTime) {
        Some(cycle) => {
            Draft { finding: deadlock::complete(finding, cycle, ledger, explanation), explanation, origin: None }
        }
        None => Draft { finding, explanation, origin },
    })
}

/// Whether the samples show that no function stands out, and were not merely too few to confirm one.
fn is_thin(spots: &[Spot], share: f64, threshold: f64) -> bool {
    let total: f64 = spots.iter().map(|spot| spot.weight).sum();
    let unsampled: f64 = spots
        .iter()
        .filter(|spot| spot.stack.is_none_or(|stack| stack.frames().is_empty()))
        .map(|spot| spot.weight)
        .sum();
    let functions = spots.iter().map(|spot| (spot.stack.and_then(|stack| stack.own_function()), spot.weight));
    unsampled < total / 2.0 && dominant(functions, OUTSTANDING_PART.max(2.0 * threshold / share)).is_none()
}
