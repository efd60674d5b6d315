//! One reason why a job may be slow, and the words for it.

use std::sync::Arc;

use whyslow_metrics::{Axis, Focus, Group, Metric};
use wildmatch::WildMatch;

use crate::template::{Fact, Facts, Template};

#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub name: String,
    /// False for one that the user added.
    pub built_in: bool,
    /// The hypothesis that this one refines. It is tested once that one holds.
    pub parent: Option<String>,
    pub metric: Metric,
    /// Only time under these functions counts, and all of it is one finding.
    pub scope: Option<Arc<Group>>,
    /// A fraction. Without it, the search's own threshold applies.
    pub threshold: Option<f64>,
    /// The first axis divides a cost into findings, and the others narrow them. With none, it is never a finding.
    pub refine: Vec<Axis>,
    /// Its name in a list of what was ruled out.
    pub topic: String,
    /// What a thread does while it holds.
    pub activity: String,
    pub(crate) titles: Vec<Template>,
    pub(crate) advice: Vec<Advice>,
}

#[derive(Clone, Debug)]
pub(crate) struct Advice {
    /// Patterns, one of which the finding's runtime call must match.
    pub(crate) calls: Vec<String>,
    pub(crate) harmless: Option<bool>,
    pub(crate) text: Template,
}

impl Hypothesis {
    /// As a fraction.
    pub fn threshold_or(&self, default: f64) -> f64 {
        self.threshold.unwrap_or(default)
    }

    /// The broadest focus at which it is tested.
    pub fn root(&self) -> Focus {
        self.scope.as_ref().map(Focus::on_group).unwrap_or_default()
    }

    /// The first title whose facts are known.
    pub fn title(&self, facts: &Facts) -> String {
        self.titles.iter().find_map(|title| title.fill(facts)).unwrap_or_default()
    }

    /// The first advice that fits and whose facts are known or, failing that, the last that fits.
    pub fn advice(&self, facts: &Facts) -> String {
        let fitting = || self.advice.iter().filter(|advice| advice.fits(facts));
        let last_resort = || Some(fitting().next_back()?.text.fill_anyway(facts));
        fitting().find_map(|advice| advice.text.fill(facts)).or_else(last_resort).unwrap_or_default()
    }
}

impl Advice {
    pub(crate) fn is_general(&self) -> bool {
        self.calls.is_empty() && self.harmless.is_none()
    }

    fn fits(&self, facts: &Facts) -> bool {
        let call = facts.values.get(&Fact::Call);
        let matches = |pattern: &String| call.is_some_and(|call| WildMatch::new(pattern).matches(call));
        self.harmless.is_none_or(|harmless| harmless == facts.harmless)
            && (self.calls.is_empty() || self.calls.iter().any(matches))
    }
}
