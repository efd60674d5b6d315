//! What changed between two runs, or differs between two parts of one.
//!
//! Findings only say what to look at. Each cost is measured anew in both profiles, as a range that allows for what a
//! side could not see, and a change is a gap between the ranges that noise cannot explain.

mod judge;
mod side;
mod subject;

use serde::Serialize;
use whyslow_consultant::Finding;
use whyslow_metrics::Metric;

use judge::Judge;
pub use side::{Part, Side};
use subject::{Code, Subject};

/// Twice what identical runs differ by on a quiet machine.
pub const USUAL_NOISE: f64 = 0.1;
const MOST_FINDINGS: usize = 64;
const FUNCTIONS_JUDGED: usize = 8;
const MOST_FUNCTIONS: usize = 5;
/// A cost under this share of both parts of a run belongs to some other part.
const PRESENT_SHARE: f64 = 0.02;

/// In the order in which they are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Fixed,
    Better,
    New,
    Worse,
    /// With `More`, stands for the four above where the sides are not two whole jobs.
    Less,
    More,
    CannotTell,
    Unchanged,
}

impl Change {
    pub fn is_change(self) -> bool {
        !matches!(self, Self::CannotTell | Self::Unchanged)
    }
}

/// Why a change cannot be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    TooShort,
    Unmeasurable,
    Pruned,
    NoStacks,
    Stripped,
    Moved,
    BusyMachine,
    FewSamples,
    /// A side is not a whole job, so its length says nothing.
    Partial,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    Seconds,
    Share,
}

/// One cost on both sides, the earlier first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Difference {
    pub change: Change,
    pub doubt: Option<Doubt>,
    /// Thread time. None where the side could not see it.
    pub seconds: [Option<f64>; 2],
    /// Of the time of the threads that bear it.
    pub shares: [Option<f64>; 2],
    /// The difference that noise could make, in the unit of the basis.
    pub margin: f64,
}

#[derive(Clone, Debug)]
pub struct FindingChange<'a> {
    /// As the earlier side has it, if it does.
    pub finding: &'a Finding,
    /// Whether each side's report lists it.
    pub listed: [bool; 2],
    /// The elapsed time that the earlier run said its removal would save.
    pub predicted_s: Option<f64>,
    pub difference: Difference,
}

#[derive(Clone, Debug)]
pub struct FunctionChange<'a> {
    pub name: &'a str,
    /// The base name.
    pub module: &'a str,
    pub waiting: bool,
    pub difference: Difference,
}

pub struct Comparison<'a> {
    pub sides: [Side<'a>; 2],
    pub basis: Basis,
    /// The part of a time by which identical runs are taken to differ, with the machine's load allowed for.
    pub noise: f64,
    pub elapsed: Difference,
    pub findings: Vec<FindingChange<'a>>,
    /// Only those that changed, the greatest change first.
    pub functions: Vec<FunctionChange<'a>>,
}

impl<'a> Comparison<'a> {
    /// `noise` is the part by which identical runs may differ on a quiet machine.
    pub fn new(sides: [Side<'a>; 2], noise: f64) -> Self {
        let judge = Judge::new(&sides, noise);
        let (findings, functions) = (findings(&sides, &judge), functions(&sides, &judge));
        Self { basis: judge.basis, noise: judge.noise, elapsed: judge.elapsed(), findings, functions, sides }
    }

    pub fn is_within_run(&self) -> bool {
        self.sides[0].part != Part::Whole
    }

    /// The elapsed time saved, where both sides are whole jobs.
    pub fn achieved_s(&self) -> Option<f64> {
        (self.elapsed.doubt != Some(Doubt::Partial)).then(|| self.sides[0].duration_s - self.sides[1].duration_s)
    }
}

fn findings<'a>(sides: &[Side<'a>; 2], judge: &Judge<'_, 'a>) -> Vec<FindingChange<'a>> {
    let mut groups: Vec<(Subject, &Finding, [Vec<&Finding>; 2])> = Vec::new();
    for (index, side) in sides.iter().enumerate() {
        for finding in side.run.view.findings.iter().take(MOST_FINDINGS) {
            let subject = Subject::of_finding(finding, &side.run.view, sides);
            let known = groups.iter().position(|(other, ..)| *other == subject).unwrap_or_else(|| {
                groups.push((subject, finding, Default::default()));
                groups.len() - 1
            });
            groups[known].2[index].push(finding);
        }
    }
    let subjects: Vec<&Subject> = groups.iter().map(|(subject, ..)| subject).collect();
    let changes = groups.iter().map(|(subject, finding, lists)| {
        let listed = lists.each_ref().map(|list| !list.is_empty());
        let gain: f64 = lists[0].iter().map(|finding| finding.gain).sum();
        let is_predicted = listed[0] && judge.whole_jobs && gain >= 0.0;
        FindingChange {
            finding,
            listed,
            predicted_s: is_predicted.then(|| gain.min(1.0) * sides[0].duration_s),
            difference: judge.finding(subject, &subjects, finding, listed),
        }
    });
    let is_present = |difference: &Difference| difference.shares.iter().any(|s| s.is_none_or(|s| s >= PRESENT_SHARE));
    let mut changes: Vec<_> =
        changes.filter(|each| sides[0].part == Part::Whole || is_present(&each.difference)).collect();
    changes.sort_by_key(|each| each.difference.change);
    changes
}

fn functions<'a>(sides: &[Side<'a>; 2], judge: &Judge<'_, 'a>) -> Vec<FunctionChange<'a>> {
    let mut changes = Vec::new();
    for metric in [Metric::UserTime, Metric::WaitTime] {
        let mut growths = judge.growths(&Subject::of_functions(metric, Code::All, sides));
        growths.sort_by(|a, b| b.growth.abs().total_cmp(&a.growth.abs()));
        for place in growths.iter().take(FUNCTIONS_JUDGED) {
            let code = Code::Function(place.name, subject::shared_module(place.module, sides));
            let difference = judge.function(&Subject::of_functions(metric, code, sides));
            let waiting = metric == Metric::WaitTime;
            let change = FunctionChange { name: place.name, module: place.module, waiting, difference };
            changes.extend(difference.change.is_change().then_some((place.growth.abs(), change)));
        }
    }
    changes.sort_by(|a, b| b.0.total_cmp(&a.0));
    changes.into_iter().take(MOST_FUNCTIONS).map(|(_, change)| change).collect()
}
