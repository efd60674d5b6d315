//! Chooses the findings among the confirmed experiments, and works out what to say of each.

mod cause;
mod cost;
mod deadlock;
mod figures;
mod gain;
mod locks;
mod place;
mod team;
mod wording;

use cost::Cost;
use place::Spot;
use whyslow_hypotheses::HypothesisId;
use whyslow_metrics::{CodeFocus, Focus, Metric, Wait};

use crate::explain::{Explanation, Judge, explain};
use crate::ledger::Ledger;
use crate::phases::joined;
use crate::profile::ratio;
use crate::search::Search;
use crate::summary::activity;
use crate::table::{Row, Shares, Table, weight};
use crate::view::{Cause, Finding};

/// A cost is harmless if a fix would save less than this part of it.
const HARMLESS_PART: f64 = 0.15;
/// Gains that are closer than this cannot be told apart.
const GAIN_ERROR: f64 = 0.05;

pub(crate) fn findings(search: &Search, ledger: &Ledger) -> Vec<Finding> {
    let mut judge = Confirmed { search, table: &ledger.table };
    let mut explanations = explain(&ledger.table, &search.catalogue, search.threshold, &mut judge);
    settle_stalls(&mut explanations);
    deadlock::explain(search, ledger, &mut explanations);
    let mut drafts: Vec<Draft> =
        explanations.iter().filter_map(|explanation| draft(search, ledger, explanation)).collect();

    // A cause comes before its victims, unless it is only a part of what they wait for.
    for index in 0..drafts.len() {
        if let Some(cause) = cause_among(&drafts[index], &drafts, ledger) {
            let (cause_gain, gain) = (drafts[cause].finding.gain, &mut drafts[index].finding.gain);
            if *gain < cause_gain + GAIN_ERROR {
                *gain = gain.min(cause_gain);
            }
        }
    }
    drafts.sort_by(|a, b| {
        let key = |draft: &Draft| (draft.finding.gain, draft.origin.is_none(), draft.finding.share);
        key(b).partial_cmp(&key(a)).unwrap_or(std::cmp::Ordering::Equal)
    });
    let finish = |draft: &Draft| {
        let mut finding = draft.finding.clone();
        if let Some(cause) = &mut finding.cause {
            cause.finding = cause_among(draft, &drafts, ledger);
        }
        let (hypothesis, facts) = (&search.catalogue[draft.explanation.hypothesis], wording::facts(&finding));
        Finding { title: hypothesis.title(&facts), advice: hypothesis.advice(&facts), ..finding }
    };
    drafts.iter().map(finish).collect()
}

/// Admits what fresh samples confirmed, provided that the whole of some phase, or of the run, bears it out.
struct Confirmed<'a> {
    search: &'a Search,
    table: &'a Table<'a>,
}

impl Judge for Confirmed<'_> {
    fn admits(&mut self, hypothesis: HypothesisId, focus: &Focus, _: &Focus, rows: &[Row]) -> bool {
        self.search.experiment(hypothesis, focus).is_some_and(|experiment| {
            let phases = self.table.shares(rows, experiment.metric, focus);
            let mut stretches = phases.iter().copied().chain([Shares::total(&phases)]);
            experiment.confirmed_at_s.is_some() && stretches.any(|shares| shares.at_least(2.0) > experiment.threshold)
        })
    }
}

/// Stalls are part of computing, so where both are found in one place, only the better explanation stays.
fn settle_stalls(explanations: &mut Vec<Explanation>) {
    let is_stall = |explanation: &Explanation| explanation.rows.iter().any(|row| row.site.stalled);
    let is_beaten = |this: &Explanation| {
        let is_computing =
            |explanation: &Explanation| explanation.rows.iter().all(|row| row.site.counts_towards(Metric::UserTime));
        explanations.iter().filter(|other| other.focus == this.focus).any(|other| {
            let (ours, theirs) = (weight(&this.rows), weight(&other.rows));
            (is_stall(this) && is_computing(other) && ours < theirs / 2.0)
                || (is_computing(this) && is_stall(other) && theirs >= ours / 2.0)
        })
    };
    let mut beaten = explanations.iter().map(is_beaten).collect::<Vec<_>>().into_iter();
    explanations.retain(|_| beaten.next() == Some(false));
}

/// A finding that is not yet ranked or worded.
struct Draft<'a> {
    finding: Finding,
    explanation: &'a Explanation<'a>,
    origin: Option<cause::Origin>,
}

fn draft<'a>(search: &Search, ledger: &Ledger, explanation: &'a Explanation<'a>) -> Option<Draft<'a>> {
    let table = &ledger.table;
    let hypothesis = &search.catalogue[explanation.hypothesis];
    let experiment = search.experiment(explanation.hypothesis, &explanation.focus)?;
    let cost = Cost::new(table, explanation, experiment.metric, experiment.threshold);
    let share = cost.share.share()?;
    let gain_of = |part: f64| ratio(gain::saving_s(ledger, &cost, part), table.duration_s()).clamp(0.0, 1.0);
    let origin = cause::origin(ledger, &cost);
    let is_about_team = team::is_about_team(experiment.metric);
    let gain = if is_about_team {
        ratio(team::saving_s(ledger, &cost, origin.as_ref())?, table.duration_s()).clamp(0.0, 1.0)
    } else {
        gain_of(1.0)
    };
    let spots: Vec<Spot> = cost.held_rows().map(|row| spot(table, row)).collect();
    let has_peer = cost.held_rows().all(|row| matches!(row.site.state.wait(), Some(Wait::Network | Wait::Pipe)));
    let internal: f64 = cost.held_rows().map(|row| row.weight() * row.amount.internal_part()).sum();
    let finding = Finding {
        experiment: experiment.id,
        hypothesis: hypothesis.name.clone(),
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
        focus: if is_about_team {
            team::region(&spots, origin.as_ref())
        } else {
            place::describe_with_groups(&explanation.narrowed, &spots, hypothesis, search.catalogue.groups())
        },
        cycle: Vec::new(),
        slow_threads: origin
            .iter()
            .filter(|_| is_about_team)
            .flat_map(|origin| &origin.lanes)
            .filter_map(|lane| table.lane(*lane).tid)
            .collect(),
        spread: !is_about_team
            && hypothesis.scope.is_none()
            && !matches!(explanation.narrowed.code, CodeFocus::Function(_)),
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

fn spot<'a>(table: &Table<'a>, row: &Row<'a>) -> Spot<'a> {
    // Off the critical path too, a working thread's part of a cost is part of where it lies.
    let weight = row.weight().max(row.amount.working_s);
    Spot { lane: table.lane(row.site.lane), stack: row.site.stack.as_ref(), object: row.site.object.as_ref(), weight }
}

/// The draft whose cost is what `victim` waits for.
fn cause_among(victim: &Draft, drafts: &[Draft], ledger: &Ledger) -> Option<usize> {
    let origin = victim.origin.as_ref()?;
    let is_origin = |row: &&Row| {
        row.site.state.wait() == origin.state.wait()
            && row.site.is_in(&origin.focus, ledger.table.lanes)
            && origin.place.process.as_ref().is_none_or(|process| *process == ledger.table.lane(row.site.lane).process)
    };
    let overlap = |draft: &Draft| draft.explanation.rows.iter().filter(is_origin).map(Row::weight).sum::<f64>();
    let total: f64 = ledger.table.times().filter(is_origin).map(Row::weight).sum();
    let candidates = drafts.iter().enumerate().filter(|(_, draft)| draft.origin.is_none());
    let (index, overlap) =
        candidates.map(|(index, draft)| (index, overlap(draft))).max_by(|a, b| a.1.total_cmp(&b.1))?;
    (overlap > total / 2.0).then_some(index)
}
