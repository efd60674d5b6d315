//! The overview of a run: where its time went, what it was cleared of, and what could not be seen.

use whyslow_hypotheses::{Catalogue, Hypothesis, HypothesisId};
use whyslow_metrics::{Focus, Measurement, Metric, State, Wait};

use crate::ledger::Ledger;
use crate::profile::ratio;
use crate::search::Search;
use crate::sketch::ranked;
use crate::table::{Row, Shares};
use crate::view::{Finding, NotTested, Part, Status};

/// A cost that looked small this many times is not worth a mention, though it is not yet ruled out.
const TELLING_LOOKS: f64 = 15.0;

/// What a thread in `state` is doing, in the words of the most specific hypothesis that covers it.
pub(crate) fn activity(catalogue: &Catalogue, state: State) -> &str {
    let covering =
        catalogue.iter().rev().find(|(_, hypothesis)| hypothesis.built_in && hypothesis.metric.includes(state));
    match covering {
        Some((_, hypothesis)) => &hypothesis.activity,
        None if state == State::Stopped => "stopped",
        None => "unaccounted for",
    }
}

pub(crate) fn breakdown(catalogue: &Catalogue, ledger: &Ledger) -> Vec<Part> {
    let states = ranked(ledger.table.times().map(|row| (row.site.state, row.amount.foremost_s)));
    let parts = states.into_iter().map(|(state, time_s)| (activity(catalogue, state), time_s));
    let of_launchers = ledger.table.times().filter(|row| ledger.table.lane(row.site.lane).is_launcher);
    let parts = ranked(parts.chain([("in the launcher", of_launchers.map(|row| row.amount.relayed_s).sum())]));
    let total_s: f64 = parts.iter().map(|(_, time_s)| time_s).sum();
    let parts = parts.into_iter().filter(|(_, time_s)| *time_s > 0.0);
    parts.map(|(activity, time_s)| Part { activity: activity.to_owned(), share: time_s / total_s }).collect()
}

/// The hypotheses that never held, and those that could not be tested. One that goes without saying is left out.
pub(crate) fn clearances(search: &Search, ledger: &Ledger, findings: &[Finding]) -> (Vec<String>, Vec<NotTested>) {
    let catalogue = &search.catalogue;
    let (mut ruled_out, mut not_tested) = (Vec::new(), Vec::new());
    let waits_are_known = critical_share(ledger, |state| state == State::Blocked(Wait::Unknown)) < search.threshold;
    let all_is_seen = critical_share(ledger, |state| state == State::Unknown) < 0.5;
    let is_found = |id: HypothesisId| {
        let mut found = findings.iter().filter_map(|finding| catalogue.find(&finding.hypothesis));
        found.any(|found| catalogue.lineage(found).any(|kind| kind == id))
    };
    let never_decided = |id: HypothesisId| {
        let experiment = search.experiment(id, &catalogue[id].root());
        let shares = Shares::total(&ledger.shares(catalogue[id].metric));
        let looks_small = shares.critical.looks() >= TELLING_LOOKS && shares.value() < search.threshold / 2.0;
        !looks_small
            && experiment.is_some_and(|experiment| experiment.confirmed_at_s.is_none() && !experiment.was_rejected)
    };
    // A parent that only groups others has no line of its own.
    let awaits_parent = |id: HypothesisId| {
        catalogue.parent(id).is_some_and(|parent| catalogue[parent].refine.is_empty() && never_decided(parent))
    };
    let is_cleared = |id: HypothesisId| {
        let hypothesis = &catalogue[id];
        let is_kind_of_wait = catalogue.parent(id).is_some_and(|parent| catalogue[parent].metric == Metric::WaitTime);
        all_is_seen
            && (waits_are_known || !is_kind_of_wait)
            && !is_found(id)
            && relayed_share(ledger, hypothesis.metric) < search.threshold
            && hypothesis.scope.as_ref().is_none_or(|scope| search.groups.was_seen(scope))
            && was_rejected(search, id)
            && !absences(search, ledger, id).contains(&false)
    };
    for (id, hypothesis) in catalogue.iter().filter(|(_, hypothesis)| !hypothesis.refine.is_empty()) {
        if catalogue.parent(id).is_some_and(|parent| !catalogue[parent].refine.is_empty() && is_cleared(parent)) {
            continue;
        }
        let needs_threads =
            matches!(hypothesis.metric, Metric::ConditionWait | Metric::BarrierWait | Metric::SerialWait);
        let has_ranks = ledger.table.lanes.iter().any(|lane| !lane.ranks.is_empty());
        let is_python =
            |row: &Row| row.site.stack.iter().flat_map(|stack| stack.frames()).any(|frame| frame.is_python());
        if (needs_threads && ledger.roster.threads_seen == 1)
            || (hypothesis.metric.is_mpi() && !has_ranks)
            || (hypothesis.metric == Metric::GilWait && !ledger.table.times().any(is_python))
        {
            continue;
        }
        let status = search.experiment(id, &hypothesis.root()).map(|experiment| experiment.status);
        let refusal =
            hypothesis.metric.source(&hypothesis.root()).and_then(|measurement| search.refusals.get(&measurement));
        let topic = hypothesis.topic.clone();
        match (refusal, status) {
            _ if is_cleared(id) => ruled_out.push(topic),
            (Some(reason), _) => not_tested.push(NotTested { topic, reason: reason.clone() }),
            _ if search.is_pruned(id, &hypothesis.root()) => {
                not_tested.push(NotTested { topic, reason: "pruned".to_owned() })
            }
            (None, None) if search.is_deferred(id) => {
                not_tested.push(NotTested { topic, reason: "left for last by --history".to_owned() });
            }
            (None, Some(Status::Queued))
                if ledger.shares(hypothesis.metric).iter().all(|shares| shares.critical.looks() == 0.0) =>
            {
                not_tested.push(NotTested { topic, reason: "the budget could not pay for it".to_owned() });
            }
            _ if !is_found(id) && hides_much(search, ledger, hypothesis) => {
                not_tested.push(NotTested { topic, reason: "too much of the time has no stack".to_owned() });
            }
            (None, status @ (None | Some(Status::Undecided)))
                if !is_found(id) && status.map_or_else(|| awaits_parent(id), |_| never_decided(id)) =>
            {
                not_tested.push(NotTested { topic, reason: "too few samples to decide".to_owned() });
            }
            _ => {}
        }
    }
    not_tested.extend(uncounted(search, ledger, findings));
    (ruled_out, not_tested)
}

/// Short calls are worth a word only where some function's computing is a finding, and was not counted.
fn uncounted(search: &Search, ledger: &Ledger, findings: &[Finding]) -> Option<NotTested> {
    let id = search.hypothesis_on(Metric::SmallCallTime)?;
    let computing = &search.catalogue[search.catalogue.parent(id)?].name;
    let is_suspect = |finding: &&Finding| {
        let is_python = !finding.focus.libraries.is_empty();
        finding.hypothesis == *computing && !finding.spread && !finding.harmless && !is_python
    };
    let mut suspects =
        findings.iter().filter(is_suspect).filter_map(|finding| Some((finding, finding.focus.function.as_ref()?)));
    let (_, function) = suspects.find(|(finding, _)| !finding.evidence.contains_key("calls_per_s"))?;
    let reason = match search.refusals.get(&Measurement::CallCounts) {
        Some(refusal) => refusal.clone(),
        None => format!("{function}: {}", ledger.calls.refusal(function).unwrap_or("too few calls were counted")),
    };
    Some(NotTested { topic: search.catalogue[id].topic.clone(), reason })
}

/// Sentences on the parts of the critical time that nothing could look into.
pub(crate) fn blind_spots(search: &Search, ledger: &Ledger) -> Vec<String> {
    let unplaced = |wanted: fn(State) -> bool| {
        let rows = ledger.table.times().filter(|row| wanted(row.site.state) && !row.site.has_frames());
        ratio(rows.map(|row| row.amount.critical_s).sum(), ledger.table.duration_s())
    };
    let truncated =
        ledger.table.times().filter(|row| row.site.stack.as_ref().is_some_and(|stack| stack.is_truncated()));
    let spots = [
        (
            unplaced(|state| state == State::User),
            "was computing that no sample reached, so its place in the code is unknown",
        ),
        (
            unplaced(|state| state == State::Kernel),
            "was in the kernel, and could not be traced to the calls that took it",
        ),
        (unplaced(|state| state == State::Blocked(Wait::Unknown)), "was waiting of a kind that could not be told"),
        (
            unplaced(|state| state == State::Unknown),
            "could not be accounted for: threads were too brief to read, or a hypervisor took it",
        ),
        (
            ratio(truncated.map(|row| row.amount.critical_s).sum(), ledger.table.duration_s()),
            "has stacks that could not be followed to their start, so callers may be missing",
        ),
    ];
    let large = spots.into_iter().filter(|(share, _)| *share >= search.threshold);
    large.map(|(share, clause)| format!("{:.0}% of the time {clause}.", 100.0 * share.min(1.0))).collect()
}

/// A wait that only hands the blame on is no finding, but the user who sees it would not call it ruled out.
fn relayed_share(ledger: &Ledger, metric: Metric) -> f64 {
    let rows = ledger.table.times().filter(|row| metric.includes(row.site.state));
    let rows = rows.filter(|row| !ledger.table.lane(row.site.lane).is_launcher);
    ratio(rows.map(|row| row.amount.relayed_s).sum(), ledger.table.duration_s())
}

fn critical_share(ledger: &Ledger, wanted: fn(State) -> bool) -> f64 {
    let rows = ledger.table.times().filter(|row| wanted(row.site.state));
    ratio(rows.map(|row| row.amount.critical_s).sum(), ledger.table.duration_s())
}

fn was_rejected(search: &Search, id: HypothesisId) -> bool {
    search.experiment(id, &search.catalogue[id].root()).is_some_and(|experiment| experiment.was_rejected)
        || search.catalogue.parent(id).is_some_and(|parent| was_rejected(search, parent))
}

/// For each phase, whether the cost stayed under its threshold. Where it went unmeasured, only its parent can tell.
fn absences(search: &Search, ledger: &Ledger, id: HypothesisId) -> Vec<bool> {
    let hypothesis = &search.catalogue[id];
    let of_parent = search.catalogue.parent(id).map(|parent| absences(search, ledger, parent));
    let is_absent = |(phase, shares): (usize, Shares)| {
        if shares.critical.looks() > 0.0 {
            shares.value() < hypothesis.threshold_or(search.threshold)
        } else {
            of_parent.as_ref().is_some_and(|absences| absences[phase])
        }
    };
    let (metric, root) = (hypothesis.metric, hypothesis.root());
    // Time with no stack may have been under the hypothesis's functions.
    let mut rows = ledger.table.select(metric, &root);
    rows.extend(unplaced(ledger, hypothesis));
    ledger.table.shares(&rows, metric, &root).into_iter().enumerate().map(is_absent).collect()
}

/// The time that might belong to a hypothesis's scope, if it has one, but has no stack to tell.
fn unplaced<'a>(ledger: &Ledger<'a>, hypothesis: &Hypothesis) -> Vec<Row<'a>> {
    let rows = hypothesis.scope.iter().flat_map(|_| ledger.table.select(hypothesis.metric, &Focus::default()));
    rows.filter(|row| !row.site.has_frames()).collect()
}

fn hides_much(search: &Search, ledger: &Ledger, hypothesis: &Hypothesis) -> bool {
    let hidden_s: f64 = unplaced(ledger, hypothesis).iter().map(|row| row.amount.critical_s).sum();
    ratio(hidden_s, ledger.table.duration_s()) >= hypothesis.threshold_or(search.threshold)
}
