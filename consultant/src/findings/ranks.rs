//! Findings about MPI ranks: one for each fix, however many calls it shows in.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use whyslow_metrics::{CodeFocus, Focus, Function, LaneId, Metric, Ranks, Wait};

use super::Cost;
use super::cause::{self, Origin};
use super::place::{self, Spot};
use crate::explain::Explanation;
use crate::ledger::Ledger;
use crate::profile::{Site, ratio};
use crate::search::Search;
use crate::sketch::{dominant, grouped, ranked};
use crate::table::{Row, weight};
use crate::view::Place;

/// What the late ranks do beyond the others is the cause if it comes to this much of each waiting rank's wait.
const EXPLAINING_PART: f64 = 0.5;
/// Another call is worth a mention if it has this much of the waiting.
const MENTIONED_PART: f64 = 0.05;
const MOST_MENTIONED: usize = 4;

/// Puts all the waiting that has one cause into the explanation that has most of it.
pub(super) fn gather<'a>(search: &Search, ledger: &Ledger<'a>, explanations: &mut Vec<Explanation<'a>>) {
    let metric = |found: &Explanation| search.catalogue[found.hypothesis].metric;
    gather_small(ledger, explanations, |found| metric(found) == Metric::SmallMessageTime);
    let mut late: Vec<_> = explanations.extract_if(.., |found| metric(found).is_about_ranks()).collect();
    late.sort_by(|a, b| weight(&b.rows).total_cmp(&weight(&a.rows)));
    let claimed: HashSet<*const Site> = late.iter().flat_map(|found| &found.rows).map(address).collect();
    let mut fixes: Vec<(Explanation, Option<Origin>)> = Vec::new();
    for found in late {
        let threshold = search.catalogue[found.hypothesis].threshold_or(search.threshold);
        let origin = cause::origin(ledger, &Cost::new(&ledger.table, &found, metric(&found), threshold));
        match fixes.iter_mut().find(|(_, known)| known.as_ref().zip(origin.as_ref()).is_some_and(is_same_cause)) {
            Some((fix, _)) => fix.rows.extend(found.rows),
            None => fixes.push((found, origin)),
        }
    }
    let slight = ledger.table.select(Metric::RankWait, &Focus::default());
    let slight: Vec<Row> = slight.into_iter().filter(|row| !claimed.contains(&address(row))).collect();
    for ((wait, function), rows) in grouped(&slight, |row| Some((row.site.state.wait()?, row.site.function()))) {
        let links =
            || ledger.causes.links.iter().filter(|(link, _)| link.wait == wait && link.function.as_ref() == function);
        let is_to_blame = |origin: &Origin| {
            let blames =
                links().map(|(link, time_s)| (origin.lanes.contains(&link.culprit.lane).then_some(()), *time_s));
            dominant(blames, 0.5).is_some()
        };
        if let Some((fix, _)) = fixes.iter_mut().find(|(_, origin)| origin.as_ref().is_some_and(is_to_blame)) {
            fix.rows.extend(rows);
        }
    }
    explanations.extend(fixes.into_iter().map(|(fix, _)| fix));
}

fn address(row: &Row) -> *const Site {
    std::ptr::from_ref(row.site)
}

fn is_same_cause((a, b): (&Origin, &Origin)) -> bool {
    a.focus.code == b.focus.code && a.lanes.iter().any(|lane| b.lanes.contains(lane))
}

/// A call's time has other labels until its messages have been measured, and batching them saves that time too.
fn gather_small<'a>(
    ledger: &Ledger<'a>,
    explanations: &mut Vec<Explanation<'a>>,
    is_small: impl Fn(&Explanation) -> bool,
) {
    let (mut small, mut taken) =
        (explanations.extract_if(.., |found| is_small(found)).collect::<Vec<_>>(), HashSet::new());
    for found in &mut small {
        let calls: HashSet<_> = found.rows.iter().filter_map(call).filter(|call| taken.insert(*call)).collect();
        let is_mislabelled = |row: &Row<'a>| {
            row.site.state.wait() == Some(Wait::Transfer) && call(row).is_some_and(|call| calls.contains(&call))
        };
        explanations.retain_mut(|other| {
            let whole = weight(&other.rows);
            other.rows.retain(|row| !is_mislabelled(row));
            weight(&other.rows) >= whole / 2.0
        });
        found.rows.extend(ledger.table.times().copied().filter(is_mislabelled));
    }
    explanations.extend(small);
}

/// The job's function, and the entry point of MPI that it called.
fn call<'a>(row: &Row<'a>) -> Option<(&'a Arc<Function>, &'a Arc<Function>)> {
    Some((row.site.function()?, row.site.stack.as_ref()?.runtime_call()?))
}

/// With the work spread evenly, the time that some ranks wait is shared among all of them and saved.
pub(super) fn saving_s(ledger: &Ledger, cost: &Cost) -> f64 {
    let table = &ledger.table;
    let in_phase = |phase: usize| {
        let rows = || table.times().filter(move |row| row.stretch == phase);
        let lanes: HashSet<LaneId> = rows().map(|row| row.site.lane).collect();
        let ranks: Ranks = lanes.into_iter().map(|lane| &table.lane(lane).ranks).collect();
        let idle_s: f64 = cost.rows.iter().filter(|row| row.stretch == phase).map(|row| row.amount.time_s).sum();
        let useful_s: f64 = rows().filter(|row| row.site.state.is_useful()).map(|row| row.amount.time_s).sum();
        let profile = table.profiles[phase];
        let spare_s = profile.duration_s * (1.0 - ratio(useful_s, profile.capacity_s));
        (idle_s / ranks.copies()).min(spare_s).max(0.0)
    };
    (0..table.profiles.len()).map(in_phase).sum()
}

/// What the `late` lanes spend more time on than the waiting ones do, if that explains the wait. What they are doing
/// during it is a poorer guide: a rank that fell behind earlier is then only catching up on work that all of them do.
pub(super) fn excess<'a>(
    ledger: &'a Ledger,
    cost: &Cost,
    late: &[LaneId],
    wait: Option<Wait>,
) -> Option<Vec<Spot<'a>>> {
    let table = &ledger.table;
    let punctual: Vec<LaneId> = cost.bearers.iter().copied().filter(|lane| !late.contains(lane)).collect();
    let is_work = |row: &&Row| cost.held[row.stretch] && row.site.state.wait() == wait && row.site.has_frames();
    let rows = |lanes: &[LaneId]| -> Vec<&Row> {
        table.times().filter(is_work).filter(|row| lanes.contains(&row.site.lane)).collect()
    };
    // A rank that stands out from a pool has lanes only from when that was noticed, so times are scaled to one span.
    let held = table.times().filter(|row| cost.held[row.stretch]);
    let lives_s = ranked(held.map(|row| (row.site.lane, row.amount.time_s)));
    let presence = |lanes: &[LaneId]| {
        let ranks = lanes.iter().map(|lane| &table.lane(*lane).ranks).collect::<BTreeSet<_>>();
        let longest_s =
            |ranks: &Ranks| lives_s.iter().find(|(lane, _)| table.lane(*lane).ranks == *ranks).map(|(_, s)| *s);
        ratio(ranks.into_iter().filter_map(longest_s).sum(), cost.held_s)
    };
    let means_s = |lanes: &[LaneId]| -> BTreeMap<Option<&Arc<Function>>, f64> {
        let copies = presence(lanes);
        ranked(rows(lanes).into_iter().map(|row| (row.site.function(), ratio(row.amount.time_s, copies))))
            .into_iter()
            .collect()
    };
    let (theirs_s, usual_s) = (means_s(late), means_s(&punctual));
    let excess_s = |function| (theirs_s[&function] - usual_s.get(&function).unwrap_or(&0.0)).max(0.0);
    let waited_s = ratio(cost.held_rows().map(|row| row.amount.time_s).sum(), presence(&cost.bearers));
    let explains = theirs_s.keys().map(|function| excess_s(*function)).sum::<f64>() >= EXPLAINING_PART * waited_s;
    let spot = |row: &'a Row| {
        let function = row.site.function();
        Spot { weight: row.amount.time_s * ratio(excess_s(function), theirs_s[&function]), ..Spot::of(table, row) }
    };
    (explains && !punctual.is_empty()).then(|| rows(late).into_iter().map(spot).collect())
}

/// The metric of the kind of wait that most of the costliest call is.
pub(super) fn main_kind(cost: &Cost) -> Option<Metric> {
    let kinds = [Metric::LateSenderWait, Metric::LateReceiverWait, Metric::CollectiveWait];
    let kind = |row: &Row| kinds.into_iter().find(|kind| kind.includes(row.site.state));
    let calls = ranked(cost.held_rows().filter_map(|row| Some((call(row)?, row.weight()))));
    let in_costliest = cost.held_rows().filter(|row| calls.first().is_none_or(|(first, _)| call(row) == Some(*first)));
    ranked(in_costliest.map(|row| (kind(row), row.weight()))).first()?.0
}

/// Each call that a cost shows in, the costliest first.
pub(super) fn calls(spots: &[Spot]) -> Vec<Place> {
    let total: f64 = spots.iter().map(|spot| spot.weight).sum();
    let sum = |spots: &[Spot]| spots.iter().map(|spot| spot.weight).sum::<f64>();
    let mut calls = grouped(spots, |spot| Some((spot.stack?.own_function()?, spot.stack?.runtime_call())));
    calls.sort_by(|_, a, _, b| sum(b).total_cmp(&sum(a)));
    let describe = |((function, _), spots): ((&Arc<Function>, _), Vec<Spot>)| {
        place::describe(&Focus { code: CodeFocus::Function(Arc::clone(function)), ..Focus::default() }, &spots)
    };
    let large = calls.into_iter().take_while(|(_, spots)| sum(spots) >= MENTIONED_PART * total);
    let mut places: Vec<Place> = Vec::new();
    // A call has several names where a profiling layer stands in front of it.
    for place in large.map(describe) {
        let is_new = |known: &Place| (&known.function, &known.call) != (&place.function, &place.call);
        if places.len() <= MOST_MENTIONED && places.iter().all(is_new) {
            places.push(place);
        }
    }
    places
}
