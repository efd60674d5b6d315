//! Chooses the findings among the confirmed experiments, and works out what to say of each.

mod calls;
mod cause;
mod cost;
mod deadlock;
mod draft;
mod figures;
mod gain;
mod libraries;
mod locks;
mod loops;
mod place;
mod pollers;
mod ranks;
mod team;
mod wording;

use cost::Cost;
use draft::{Draft, draft};
use whyslow_hypotheses::HypothesisId;
use whyslow_metrics::{Focus, Metric};

use crate::explain::{Explanation, Judge, explain};
use crate::ledger::Ledger;
use crate::search::Search;
use crate::table::{Row, Shares, Table, weight};
use crate::view::Finding;

/// Gains that are closer than this cannot be told apart.
const GAIN_ERROR: f64 = 0.05;

pub(crate) fn findings(search: &Search, ledger: &Ledger) -> Vec<Finding> {
    let mut judge = Confirmed { search, table: &ledger.table };
    let mut explanations = explain(&ledger.table, &search.catalogue, search.threshold, &mut judge);
    explanations.retain(|found| !search.is_pruned(found.hypothesis, &found.focus));
    settle_stalls(&mut explanations);
    calls::add_wrappers(&ledger.table, &mut explanations);
    ranks::gather(search, ledger, &mut explanations);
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
        let mut finding = calls::complete(draft.finding.clone(), search, ledger.calls, draft.explanation);
        if let Some(cause) = &mut finding.cause {
            cause.finding = cause_among(draft, &drafts, ledger);
        }
        let id = search.catalogue.find(&finding.hypothesis).unwrap_or(draft.explanation.hypothesis);
        let (hypothesis, facts) = (&search.catalogue[id], wording::facts(&finding));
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
        // A pruned cost is still claimed, or it would come back as a finding on its caller.
        self.search.is_pruned(hypothesis, focus)
            || self.search.experiment(hypothesis, focus).is_some_and(|experiment| {
                let phases = self.table.shares(rows, experiment.metric, focus);
                let mut stretches = phases.iter().copied().chain([Shares::total(&phases)]);
                experiment.confirmed_at_s.is_some()
                    && stretches.any(|shares| shares.at_least(2.0) > experiment.threshold)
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

/// The draft whose cost is what `victim` waits for.
fn cause_among(victim: &Draft, drafts: &[Draft], ledger: &Ledger) -> Option<usize> {
    let origin = victim.origin.as_ref()?;
    let is_origin = |row: &&Row| {
        row.site.state.wait() == origin.state.wait()
            && row.site.is_in(&origin.focus, ledger.table.lanes)
            && !ledger.table.lane(row.site.lane).is_launcher
            && origin.place.process.as_ref().is_none_or(|process| *process == ledger.table.lane(row.site.lane).process)
    };
    let overlap = |draft: &Draft| draft.explanation.rows.iter().filter(is_origin).map(Row::weight).sum::<f64>();
    let total: f64 = ledger.table.times().filter(is_origin).map(Row::weight).sum();
    let candidates = drafts.iter().enumerate().filter(|(_, draft)| draft.origin.is_none());
    let (index, overlap) =
        candidates.map(|(index, draft)| (index, overlap(draft))).max_by(|a, b| a.1.total_cmp(&b.1))?;
    (overlap > total / 2.0).then_some(index)
}
