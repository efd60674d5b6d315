//! The user's changes to the search graph.

use std::collections::BTreeMap;

use petgraph::stable_graph::NodeIndex;
use petgraph::visit::{Dfs, Walker};
use whyslow_hypotheses::HypothesisId;
use whyslow_metrics::{Axis, CodeFocus, Focus, Measurement};

use super::Search;
use crate::budget::Demand;
use crate::explain::narrow;
use crate::sketch::ranked;
use crate::table::Table;
use crate::view::{ExperimentId, Status};

/// For how long a refinement that the user asked for gathers samples, and opens experiments on what they show.
const REFINING_S: f64 = 5.0;
/// How many of the costliest foci along each axis it tests at a time.
const REFINEMENTS_ON_AN_AXIS: usize = 4;
const MOST_PRUNINGS_NAMED: usize = 5;

type Key = (HypothesisId, Focus);

#[derive(Default)]
pub(super) struct Steering {
    /// No more than there are experiments, since a pruned one is never forgotten.
    pruned: Vec<Key>,
    /// With when each ends.
    refining: BTreeMap<Key, f64>,
}

impl Search {
    pub(crate) fn is_pruned(&self, id: HypothesisId, focus: &Focus) -> bool {
        self.steering.pruned.iter().any(|pruned| self.covers(pruned, id, focus))
            || self.experiment(id, focus).is_some_and(|experiment| experiment.status == Status::Pruned)
    }

    pub(crate) fn can_steer(&self, id: ExperimentId) -> bool {
        self.find(id).is_some()
    }

    pub(crate) fn prune(&mut self, id: ExperimentId) {
        let Some((top, key)) = self.find(id) else { return };
        for node in self.inside(top, &key) {
            if std::mem::replace(&mut self.graph[node].status, Status::Pruned) != Status::Pruned {
                self.record(node, "you pruned it");
            }
        }
        let mut pruned = std::mem::take(&mut self.steering.pruned);
        if !pruned.iter().any(|broader| self.covers(broader, key.0, &key.1)) {
            pruned.retain(|(id, focus)| !self.covers(&key, *id, focus));
            pruned.push(key);
        }
        self.steering.pruned = pruned;
    }

    /// A pruning that covers the experiment is undone whole.
    pub(crate) fn refine_at(&mut self, id: ExperimentId) {
        let Some((top, key)) = self.find(id) else { return };
        let mut pruned = std::mem::take(&mut self.steering.pruned);
        let mut freed = self.inside(top, &key);
        let overlaps = |other: &mut Key| self.covers(other, key.0, &key.1) || self.covers(&key, other.0, &other.1);
        for undone in pruned.extract_if(.., overlaps) {
            freed.extend(self.nodes.get(&undone).into_iter().flat_map(|node| self.inside(*node, &undone)));
        }
        self.steering.pruned = pruned;
        for node in freed {
            let status = self.graph[node].status;
            if status == Status::Pruned || (node == top && status == Status::False) {
                self.test_afresh(node, 1.0, "you asked for it");
            }
        }
        let reason = || "you asked to refine its parent".to_owned();
        for child in self.sampled_children(Some(key.0)) {
            let focus = if key.1.is_whole_job() { self.catalogue[child].root() } else { key.1.clone() };
            if self.catalogue[child].scope.is_none() || key.1.is_whole_job() {
                self.open(child, &focus, None, 1.0, &reason);
            }
        }
        self.steering.refining.insert(key, self.now_s + REFINING_S);
    }

    pub(crate) fn set_threshold(&mut self, threshold: f64) {
        self.threshold = threshold;
        for node in self.sampled_nodes() {
            let threshold = self.threshold_of(self.graph[node].hypothesis);
            let experiment = &mut self.graph[node];
            let old = std::mem::replace(&mut experiment.threshold, threshold);
            // A rejection says nothing against a lower threshold, nor a confirmation for a higher one.
            experiment.was_rejected &= threshold >= old;
            let doubted = if threshold < old { Status::False } else { Status::True };
            if threshold != old && experiment.status == doubted {
                self.test_afresh(node, 1.0, "you changed the threshold");
            }
        }
    }

    /// Opens experiments on the costliest parts of what the user is refining.
    pub(super) fn refine_as_asked(&mut self, table: &Table) {
        let now_s = self.now_s;
        self.steering.refining.retain(|_, until_s| now_s < *until_s);
        for (id, focus) in self.steering.refining.keys().cloned().collect::<Vec<_>>() {
            let rows = table.select(self.catalogue[id].metric, &focus);
            for axis in self.catalogue[id].refine.clone() {
                // A caller, module or group is refined to the functions inside it.
                let is_broad_code = axis == Axis::Code && !matches!(focus.code, CodeFocus::Function(_));
                let from = if is_broad_code { Focus { code: CodeFocus::All, ..focus.clone() } } else { focus.clone() };
                let foci =
                    rows.iter().filter_map(|row| Some((narrow(table, &from, axis, row.site)?, row.amount.time_s)));
                for (narrower, _) in ranked(foci).into_iter().take(REFINEMENTS_ON_AN_AXIS) {
                    if self.experiment(id, &narrower).is_none() {
                        self.open(id, &narrower, Some(&focus), 1.0, &|| "you asked to refine its parent".to_owned());
                    }
                }
            }
        }
    }

    /// The measurements that the user's refinements are waiting for.
    pub(super) fn add_asked_demands(&self, demands: &mut BTreeMap<Measurement, Demand>) {
        let refining = self.steering.refining.keys().filter(|(id, focus)| !self.is_pruned(*id, focus));
        for wanted in refining.filter_map(|(id, _)| self.catalogue[*id].metric.explained_by()) {
            demands.insert(wanted, Demand { expected_gain: 1.0, urgent: true, eager: true });
        }
    }

    /// A sentence on what was pruned.
    pub(crate) fn pruning_limit(&self, table: &Table) -> Option<String> {
        let name = |(id, focus): &Key| format!("{}{}", self.catalogue[*id].name, focus.qualifier(table.lanes));
        let mut names: Vec<String> = self.steering.pruned.iter().take(MOST_PRUNINGS_NAMED).map(name).collect();
        if let Some(rest @ 1..) = self.steering.pruned.len().checked_sub(MOST_PRUNINGS_NAMED) {
            names.push(format!("{rest} more"));
        }
        (!names.is_empty())
            .then(|| format!("Pruned from the search, and left out of the findings: {}.", names.join("; ")))
    }

    fn find(&self, id: ExperimentId) -> Option<(NodeIndex, Key)> {
        let node = self.sampled_nodes().into_iter().find(|node| self.graph[*node].id == id)?;
        Some((node, (self.graph[node].hypothesis, self.graph[node].focus.clone())))
    }

    /// `top`, what the graph shows under it, and whatever else tests a part of its cost.
    fn inside(&self, top: NodeIndex, key: &Key) -> Vec<NodeIndex> {
        let below: Vec<NodeIndex> = Dfs::new(&self.graph, top).iter(&self.graph).collect();
        let is_inside = |node: &NodeIndex| {
            below.contains(node) || self.covers(key, self.graph[*node].hypothesis, &self.graph[*node].focus)
        };
        self.sampled_nodes().into_iter().filter(is_inside).collect()
    }

    fn covers(&self, (broad_id, broad): &Key, id: HypothesisId, focus: &Focus) -> bool {
        self.catalogue.lineage(id).any(|ancestor| ancestor == *broad_id) && broad.includes(focus)
    }
}
