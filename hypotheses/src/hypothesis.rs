//! One reason why a job may be slow, and the words for it.

use serde::Deserialize;
use whyslow_metrics::{Axis, Metric};
use wildmatch::WildMatch;

use crate::template::{Fact, Facts, Template};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hypothesis {
    pub name: String,
    /// The hypothesis that this one refines. It is tested once that one holds.
    pub parent: Option<String>,
    pub metric: Metric,
    /// In percent. Without it, the search's own threshold applies.
    threshold: Option<f64>,
    /// The first axis divides a cost into findings, and the others narrow them. With none, it is never a finding.
    #[serde(default)]
    pub refine: Vec<Axis>,
    /// Its name in a list of what was ruled out.
    pub topic: String,
    /// What a thread does while it holds.
    pub activity: String,
    #[serde(default)]
    titles: Vec<Template>,
    #[serde(default)]
    advice: Vec<Advice>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Advice {
    /// Patterns, one of which the finding's runtime call must match.
    #[serde(default)]
    calls: Vec<String>,
    harmless: Option<bool>,
    text: Template,
}

impl Hypothesis {
    /// As a fraction.
    pub fn threshold_or(&self, default: f64) -> f64 {
        self.threshold.map_or(default, |percent| percent / 100.0)
    }

    /// The first title whose facts are known.
    pub fn title(&self, facts: &Facts) -> String {
        self.titles.iter().find_map(|title| title.fill(facts)).unwrap_or_else(|| self.name.clone())
    }

    /// The first advice that fits and whose facts are known.
    pub fn advice(&self, facts: &Facts) -> String {
        let mut fitting = self.advice.iter().filter(|advice| advice.fits(facts));
        fitting.find_map(|advice| advice.text.fill(facts)).unwrap_or_default()
    }
}

impl Advice {
    fn fits(&self, facts: &Facts) -> bool {
        let call = facts.values.get(&Fact::Call);
        let matches = |pattern: &String| call.is_some_and(|call| WildMatch::new(pattern).matches(call));
        self.harmless.is_none_or(|harmless| harmless == facts.harmless)
            && (self.calls.is_empty() || self.calls.iter().any(matches))
    }
}
