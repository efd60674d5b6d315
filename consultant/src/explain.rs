//! Divides the job's costs among foci, so that each cost has the most specific one that explains it.
//!
//! The search runs this on recent samples to nominate experiments, and on the whole run to choose its findings.

use std::collections::HashSet;
use std::sync::Arc;

use whyslow_hypotheses::{Catalogue, Hypothesis, HypothesisId};
use whyslow_metrics::{Axis, CodeFocus, Focus, Function, MachineFocus, State};

use crate::profile::{Site, ratio};
use crate::sketch::{dominant, grouped};
use crate::table::{Row, Table, weight};

/// A cost is narrowed to the function, or to the object or thread, that has this much of it.
const DOMINANT_FUNCTION: f64 = 0.5;
const DOMINANT_RESOURCE: f64 = 0.75;
/// Callees stand for a thinly spread cost if together they hold this much of it.
const COVERING_PART: f64 = 0.5;
/// A broad focus is only the ancestor of specific findings once they explain this much of it.
const EXPLAINED_PART: f64 = 0.2;

pub(crate) struct Explanation<'a> {
    pub(crate) hypothesis: HypothesisId,
    pub(crate) focus: Focus,
    /// `focus`, narrowed to where most of its cost lies.
    pub(crate) narrowed: Focus,
    pub(crate) rows: Vec<Row<'a>>,
}

/// Decides which foci may explain a cost.
pub(crate) trait Judge {
    /// `parent` is the focus that this one narrows.
    fn admits(&mut self, hypothesis: HypothesisId, focus: &Focus, parent: &Focus, rows: &[Row]) -> bool;
}

pub(crate) fn explain<'a>(
    table: &Table<'a>,
    catalogue: &Catalogue,
    threshold: f64,
    judge: &mut dyn Judge,
) -> Vec<Explanation<'a>> {
    let mut explanations: Vec<Explanation> = Vec::new();
    // Children come last in the catalogue, and have the first claim.
    for (id, hypothesis) in catalogue.iter().rev().filter(|(_, hypothesis)| !hypothesis.refine.is_empty()) {
        let least_share = hypothesis.threshold_or(threshold) / 2.0;
        let mut division =
            Division { table, catalogue, id, hypothesis, least_share, judge, rest: Vec::new(), explanations };
        division.run();
        explanations = division.explanations;
    }
    explanations
}

/// The division of one hypothesis's cost.
struct Division<'a, 'b> {
    table: &'b Table<'a>,
    catalogue: &'b Catalogue,
    id: HypothesisId,
    hypothesis: &'b Hypothesis,
    least_share: f64,
    judge: &'b mut dyn Judge,
    /// The rows that nothing explains yet.
    rest: Vec<Row<'a>>,
    explanations: Vec<Explanation<'a>>,
}

/// A focus and the weight of the rows that it would explain.
type Candidate = (Focus, f64);

impl<'a> Division<'a, '_> {
    fn run(&mut self) {
        let root = self.hypothesis.root();
        self.rest = self.table.select(self.hypothesis.metric, &root);
        if !self.could_matter(&self.rest) {
            return;
        }
        let claimed: HashSet<*const Site> =
            self.explanations.iter().flat_map(|found| &found.rows).map(|row| std::ptr::from_ref(row.site)).collect();
        self.rest.retain(|row| !claimed.contains(&std::ptr::from_ref(row.site)));
        // Stalls have rows of their own, but are part of the computing that a user's hypothesis has claimed.
        for found in self.explanations.iter().filter(|found| self.catalogue[found.hypothesis].scope.is_some()) {
            if found.rows.iter().any(|row| row.site.state == State::User) {
                self.rest.retain(|row| !(row.site.stalled && row.site.is_in(&found.focus, self.table.lanes)));
            }
        }
        if self.hypothesis.scope.is_some() {
            if self.admits(&root, &self.rest.clone()) {
                self.claim(root);
            }
            return;
        }

        let axes = &self.hypothesis.refine;
        for &axis in axes.iter().filter(|axis| **axis != Axis::Machine) {
            self.claim_each(|this, site| narrow(this.table, &Focus::default(), axis, site), false);
        }
        if axes.contains(&Axis::Code) && axes.contains(&Axis::Machine) {
            self.claim_each(|this, site| narrow(this.table, &thread_of(this.table, site)?, Axis::Code, site), false);
        }
        if axes.contains(&Axis::Code) {
            self.claim_groups();
        }
        for (focus, _) in self.homes_of_thin_cost() {
            self.claim(focus);
        }
        if self.admits_broad(&Focus::default(), &self.rest.clone()) {
            self.claim(Focus::default());
        }
        // Beside other findings, a thread that samples happened to miss is probably more of the same.
        if self.explanations.iter().any(|found| found.hypothesis == self.id) {
            self.rest.retain(|row| row.site.is_examined());
        }
        if axes.contains(&Axis::Machine) {
            self.claim_each(|this, site| thread_of(this.table, site), true);
        }
    }

    fn claim_each(&mut self, focus_of: impl Fn(&Self, &Site) -> Option<Focus>, broad: bool) {
        for (focus, rows) in grouped(&self.rest, |row| focus_of(self, row.site)) {
            if if broad { self.admits_broad(&focus, &rows) } else { self.admits(&focus, &rows) } {
                self.claim(focus);
            }
        }
    }

    /// A group that the user named is a better home for a thin cost than any caller. Inner groups come first.
    fn claim_groups(&mut self) {
        let rest_in = |this: &Self, focus: &Focus| -> Vec<Row<'a>> {
            this.rest.iter().filter(|row| row.site.is_in(focus, this.table.lanes)).copied().collect()
        };
        let foci = self.catalogue.groups().iter().map(Focus::on_group);
        let mut groups: Vec<Candidate> = foci.map(|focus| (focus.clone(), weight(&rest_in(self, &focus)))).collect();
        groups.sort_by(|a, b| a.1.total_cmp(&b.1));
        for (focus, _) in groups {
            if self.admits_broad(&focus, &rest_in(self, &focus)) {
                self.claim(focus);
            }
        }
    }

    fn claim(&mut self, focus: Focus) {
        let lanes = self.table.lanes;
        let rows: Vec<Row> = self.rest.extract_if(.., |row| row.site.is_in(&focus, lanes)).collect();
        if self.could_matter(&rows) {
            let narrowed = self.narrowed(&focus, &rows);
            self.explanations.push(Explanation { hypothesis: self.id, focus, narrowed, rows });
        }
    }

    fn narrowed(&mut self, focus: &Focus, rows: &[Row<'a>]) -> Focus {
        let mut narrowed = focus.clone();
        for &axis in &self.hypothesis.refine {
            let part = if axis == Axis::Code { DOMINANT_FUNCTION } else { DOMINANT_RESOURCE };
            let foci = rows.iter().map(|row| (narrow(self.table, &narrowed, axis, row.site), row.weight()));
            let Some(narrower) = dominant(foci, part) else { continue };
            let inside: Vec<Row> =
                rows.iter().filter(|row| row.site.is_in(&narrower, self.table.lanes)).copied().collect();
            if self.judge.admits(self.id, &narrower, &narrowed, &inside) {
                narrowed = narrower;
            }
        }
        narrowed
    }

    /// The deepest callers, or else the modules or processes, that hold a cost which no function does.
    fn homes_of_thin_cost(&mut self) -> Vec<Candidate> {
        let rest = self.rest.clone();
        let mut best = Vec::new();
        let module = |site: &Site| Some(in_code(CodeFocus::Module(site.function()?.module.clone())));
        let process = |site: &Site| {
            let machine = MachineFocus::Process(self.table.lane(site.lane).process.clone());
            Some(Focus { machine, ..Focus::default() })
        };
        let mut coarser = Vec::new();
        if self.hypothesis.refine.contains(&Axis::Code) {
            best = self.deepest_callers(&rest, 0);
            coarser.push(grouped(&rest, |row| module(row.site)));
        }
        // A shortage of processors is one problem, however many processes feel it.
        if self.hypothesis.refine != [Axis::Machine] {
            coarser.push(grouped(&rest, |row| process(row.site)));
        }
        for groups in coarser {
            if held_by(&best) >= COVERING_PART * weight(&rest) {
                break;
            }
            let admitted = groups.into_iter().filter(|(focus, rows)| self.admits_broad(focus, rows));
            let candidates: Vec<Candidate> = admitted.map(|(focus, rows)| (focus, weight(&rows))).collect();
            if held_by(&best) < COVERING_PART * held_by(&candidates) {
                best = candidates;
            }
        }
        best
    }

    /// `rows` share their outermost `depth` frames.
    fn deepest_callers(&mut self, rows: &[Row<'a>], depth: usize) -> Vec<Candidate> {
        let callee = |row: &Row<'a>| -> Option<&'a Arc<Function>> {
            let stack = row.site.stack.as_ref()?;
            (depth <= stack.own_depth()?).then(|| &stack.frames()[depth].function)
        };
        let mut callers = Vec::new();
        for (function, rows) in grouped(rows, callee) {
            if !self.could_matter(&rows) {
                continue;
            }
            let deeper = self.deepest_callers(&rows, depth + 1);
            let focus = in_code(CodeFocus::Under(Arc::clone(function)));
            let is_needed = held_by(&deeper) < COVERING_PART * weight(&rows);
            if is_needed && !function.runtime && function.is_named() && self.admits_broad(&focus, &rows) {
                callers.push((focus, weight(&rows)));
            } else {
                callers.extend(deeper);
            }
        }
        callers
    }

    fn admits(&mut self, focus: &Focus, rows: &[Row]) -> bool {
        self.could_matter(rows) && self.judge.admits(self.id, focus, &Focus::default(), rows)
    }

    fn admits_broad(&mut self, focus: &Focus, rows: &[Row]) -> bool {
        self.could_matter(rows) && !self.is_explained(focus, rows) && self.admits(focus, rows)
    }

    /// Whether findings inside `focus` account for it, in the phases in which `rows` would make it one too.
    fn is_explained(&self, focus: &Focus, rows: &[Row]) -> bool {
        let shares = self.shares_by_stretch(rows);
        let inside = |row: &&Row| {
            shares[row.stretch] >= self.least_share
                && row.site.counts_towards(self.hypothesis.metric)
                && row.site.is_in(focus, self.table.lanes)
        };
        let is_thin = |found: &Explanation| {
            matches!(found.focus.code, CodeFocus::Under(_) | CodeFocus::Module(_) | CodeFocus::Group(_))
                && self.catalogue[found.hypothesis].scope.is_none()
        };
        let found = self.explanations.iter().filter(|found| found.hypothesis == self.id || !is_thin(found));
        let explained: f64 = found.flat_map(|found| &found.rows).filter(inside).map(Row::weight).sum();
        let unexplained: f64 = rows.iter().filter(inside).map(Row::weight).sum();
        explained > EXPLAINED_PART * (explained + unexplained)
    }

    /// A quick test that spares the judge the many foci that are far too small.
    fn could_matter(&self, rows: &[Row]) -> bool {
        self.shares_by_stretch(rows).iter().any(|share| *share >= self.least_share)
    }

    fn shares_by_stretch(&self, rows: &[Row]) -> Vec<f64> {
        let mut shares = vec![0.0; self.table.profiles.len()];
        for row in rows {
            shares[row.stretch] += ratio(row.weight(), self.table.span_s(row.stretch, self.hypothesis.metric));
        }
        shares
    }
}

/// `focus`, confined along `axis` to where `site` is, unless that says nothing new.
pub(crate) fn narrow(table: &Table, focus: &Focus, axis: Axis, site: &Site) -> Option<Focus> {
    match axis {
        Axis::Code if focus.code == CodeFocus::All => {
            Some(Focus { code: CodeFocus::Function(Arc::clone(site.function()?)), ..focus.clone() })
        }
        Axis::Object if focus.object.is_none() => Some(Focus { object: Some(site.object.clone()?), ..focus.clone() }),
        Axis::Machine if !matches!(focus.machine, MachineFocus::Thread(_)) => {
            Some(Focus { machine: thread_of(table, site)?.machine, ..focus.clone() })
        }
        _ => None,
    }
}

fn thread_of(table: &Table, site: &Site) -> Option<Focus> {
    let distinct = table.lane(site.lane).is_distinct() && table.working_lanes() > 1;
    distinct.then(|| Focus { machine: MachineFocus::Thread(site.lane), ..Focus::default() })
}

fn in_code(code: CodeFocus) -> Focus {
    Focus { code, ..Focus::default() }
}

fn held_by(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|(_, weight)| weight).sum()
}
