//! Asks for the probes that tell how a confirmed cost is made up, and judges whether its calls are too short.

use std::collections::BTreeMap;
use std::sync::Arc;

use whyslow_hypotheses::HypothesisId;
use whyslow_metrics::{CodeFocus, Focus, Function, Measurement, Metric, State};

use super::{Experiment, Search};
use crate::budget::Demand;
use crate::calls::Calls;
use crate::view::Status;

const MOST_COUNTED_AT_ONCE: usize = 4;
/// A call and its return take about 2 ns, and cost as much again in lost optimisation. Past this length they are a
/// small part of the whole.
const LONGEST_SMALL_CALL_S: f64 = 20e-9;
const ENOUGH_ALLOCATIONS: f64 = 200.0;
/// An allocator that has shown no call by then cannot be probed.
const LONGEST_SIZING_S: f64 = 10.0;

impl Search {
    /// The functions whose computing is confirmed and whose calls are yet to be counted, the costliest first.
    pub(crate) fn suspects(&self, calls: &Calls) -> Vec<Arc<Function>> {
        let Some(id) = self.small_calls().filter(|_| !self.refusals.contains_key(&Measurement::CallCounts)) else {
            return Vec::new();
        };
        let mut hot: Vec<&Experiment> = self.holding(Metric::UserTime).collect();
        hot.sort_by(|a, b| b.expected_share().total_cmp(&a.expected_share()));
        let mut suspects = Vec::new();
        for experiment in hot {
            if let CodeFocus::Function(function) = &experiment.focus.code
                && !(suspects.contains(function) || calls.count(function).is_some_and(|count| count.is_done()))
                && !self.is_pruned(id, &experiment.focus)
            {
                suspects.push(Arc::clone(function));
            }
        }
        suspects.truncate(MOST_COUNTED_AT_ONCE);
        suspects
    }

    pub(crate) fn add_probe_demands(&self, calls: &Calls, demands: &mut BTreeMap<Measurement, Demand>) {
        if !self.suspects(calls).is_empty() {
            // A count soon comes to an end, and precision can wait for that.
            demands.values_mut().for_each(|demand| demand.eager = false);
            demands.insert(Measurement::CallCounts, Demand { expected_gain: 1.0, urgent: true, eager: true });
        }
        let lacks_sizes = |experiment: &Experiment| {
            experiment.confirmed_at_s.is_some_and(|at_s| self.now_s < at_s + LONGEST_SIZING_S)
                && calls.sizes(|state| state == State::Allocating, &experiment.focus).seen < ENOUGH_ALLOCATIONS
        };
        if self.holding(Metric::AllocatorTime).any(lacks_sizes) {
            demands.insert(Measurement::AllocationSizes, Demand { eager: true, ..Demand::default() });
        }
    }

    /// Returns whether some function's calls are newly known to be too short.
    pub(crate) fn judge_calls(&mut self, suspects: &[Arc<Function>], calls: &Calls) -> bool {
        let (Some(id), mut is_news) = (self.small_calls(), false) else { return false };
        for (function, count) in suspects.iter().filter_map(|function| Some((function, calls.count(function)?))) {
            let (status, reason) = match (&count.refusal, count.mean_call_s()) {
                (_, Some(call_s)) => (
                    if call_s <= LONGEST_SMALL_CALL_S { Status::True } else { Status::False },
                    format!("a counter shows that a call takes about {:.0} ns", call_s * 1e9),
                ),
                (Some(refusal), None) => (Status::Unmeasurable, refusal.clone()),
                (None, None) if count.is_done() => (Status::Unmeasurable, "too few calls were counted".to_owned()),
                (None, None) => (Status::Undecided, "a counter is to be put into it".to_owned()),
            };
            let key = (id, in_function(function));
            let node = match self.nodes.get(&key).copied() {
                Some(node) if self.graph[node].status == status => continue,
                Some(node) => node,
                None if self.has_room() => self.add(key, None),
                None => continue,
            };
            let experiment = &mut self.graph[node];
            experiment.status = status;
            experiment.confirmed_at_s = (status == Status::True).then_some(self.now_s);
            is_news |= status == Status::True;
            self.record(node, &reason);
        }
        is_news
    }

    /// The experiment that has shown this function's calls to be too short.
    pub(crate) fn proof_of_small_calls(&self, function: &Arc<Function>) -> Option<&Experiment> {
        self.experiment(self.small_calls()?, &in_function(function)).filter(|proof| proof.status == Status::True)
    }

    fn small_calls(&self) -> Option<HypothesisId> {
        self.hypothesis_on(Metric::SmallCallTime)
    }

    fn holding(&self, metric: Metric) -> impl Iterator<Item = &Experiment> {
        self.experiments().filter(move |experiment| experiment.metric == metric && experiment.status == Status::True)
    }
}

fn in_function(function: &Arc<Function>) -> Focus {
    Focus { code: CodeFocus::Function(Arc::clone(function)), ..Focus::default() }
}
