//! Follows the user's groups of functions, whether or not any experiment asks.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{Focus, Frame, Grid, Group, Metric, Pattern};

use crate::table::{Shares, Table};
use crate::view::Span;

const MOST_TRIED_FRAMES: usize = 8192;
const MOST_PATTERNS_NAMED: usize = 5;

pub(crate) struct Groups {
    named: Vec<Focus>,
    /// The patterns that no sampled frame has matched yet.
    unmatched: BTreeSet<Pattern>,
    tried: HashSet<Arc<Frame>, FxBuildHasher>,
}

impl Groups {
    pub(super) fn new(catalogue: &Catalogue) -> Self {
        let scopes = catalogue.iter().filter_map(|(_, hypothesis)| hypothesis.scope.as_ref());
        Self {
            named: catalogue.groups().iter().map(Focus::on_group).collect(),
            unmatched: catalogue.groups().iter().chain(scopes).flat_map(|group| group.patterns()).cloned().collect(),
            tried: HashSet::default(),
        }
    }

    /// `table` holds one batch.
    pub(super) fn record(&mut self, grid: &mut Grid, span: Span, table: &Table) {
        let metric = Metric::TotalTime;
        for focus in self.named.iter().filter(|focus| table.looks(0, metric, focus) > 0.0) {
            let shares = Shares::total(&table.shares(&table.select(metric, focus), metric, focus));
            grid.record(metric, focus, span[0]..span[1], shares.value());
        }
        if self.tried.len() >= MOST_TRIED_FRAMES {
            self.tried.clear();
        }
        for frame in table.rows.iter().filter_map(|row| row.site.stack.as_ref()).flat_map(|stack| stack.frames()) {
            if self.unmatched.is_empty() {
                break;
            }
            if self.tried.insert(Arc::clone(frame)) {
                self.unmatched.retain(|pattern| !pattern.matches(frame));
            }
        }
    }

    pub(crate) fn was_seen(&self, group: &Group) -> bool {
        group.patterns().iter().any(|pattern| !self.unmatched.contains(pattern))
    }

    /// A sentence on the patterns that never matched.
    pub(crate) fn limit(&self) -> Option<String> {
        let mut patterns: Vec<String> =
            self.unmatched.iter().take(MOST_PATTERNS_NAMED).map(Pattern::to_string).collect();
        if let Some(rest @ 1..) = self.unmatched.len().checked_sub(MOST_PATTERNS_NAMED) {
            patterns.push(format!("matching {rest} more of the patterns"));
        }
        (!patterns.is_empty()).then(|| {
            format!(
                "No sample was in a function {}. Either that code hardly ran, or it has no symbols, or the pattern is \
                 wrong: it must match a whole name, with * for any text.",
                patterns.join(", or ")
            )
        })
    }
}
