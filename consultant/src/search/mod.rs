//! The search graph: which experiments exist, and how each came about.

mod counting;
mod experiment;
mod groups;
mod history;
mod nominate;
mod steering;

use std::collections::BTreeMap;

pub(crate) use experiment::Experiment;
use groups::Groups;
use history::History;
use petgraph::Direction;
use petgraph::stable_graph::{NodeIndex, StableDiGraph};
use steering::Steering;
use whyslow_hypotheses::{Catalogue, HypothesisId};
use whyslow_metrics::{Focus, Grid, Measurement, Metric};

use crate::budget::Demand;
use crate::log::Log;
use crate::table::{Shares, Table};
use crate::timeline;
use crate::view::{Event, ExperimentId, ExperimentView, Span, Status, View};

const MOST_EXPERIMENTS: usize = 256;

#[derive(Default)]
pub(crate) struct Outcome {
    /// Some experiment was found true for the first time.
    pub(crate) confirmed: bool,
    /// Some rejected hypothesis came back.
    pub(crate) surged: bool,
}

pub(crate) struct Search {
    pub(crate) catalogue: Catalogue,
    pub(crate) threshold: f64,
    pub(crate) refusals: BTreeMap<Measurement, String>,
    pub(crate) log: Log,
    pub(crate) grid: Grid,
    pub(crate) groups: Groups,
    pub(crate) now_s: f64,
    pub(crate) dropped_a_confirmation: bool,
    /// An edge leads from an experiment to one that refines it.
    graph: StableDiGraph<Experiment, ()>,
    nodes: BTreeMap<(HypothesisId, Focus), NodeIndex>,
    next_id: u64,
    steering: Steering,
    history: History,
}

impl Search {
    pub(crate) fn new(
        catalogue: Catalogue,
        threshold: f64,
        refusals: BTreeMap<Measurement, String>,
        earlier: &View,
    ) -> Self {
        let mut search = Self {
            history: History::of(earlier, &catalogue),
            groups: Groups::new(&catalogue),
            catalogue,
            threshold,
            refusals,
            log: Log::default(),
            grid: Grid::default(),
            now_s: 0.0,
            dropped_a_confirmation: false,
            graph: StableDiGraph::with_capacity(MOST_EXPERIMENTS, MOST_EXPERIMENTS),
            nodes: BTreeMap::new(),
            next_id: 0,
            steering: Steering::default(),
        };
        search.open_leads();
        search.open_children(None, "the search starts here");
        search
    }

    pub(crate) fn experiments(&self) -> impl Iterator<Item = &Experiment> {
        self.graph.node_weights()
    }

    pub(crate) fn experiment(&self, hypothesis: HypothesisId, focus: &Focus) -> Option<&Experiment> {
        self.nodes.get(&(hypothesis, focus.clone())).map(|node| &self.graph[*node])
    }

    /// All but those that are proved.
    fn sampled_nodes(&self) -> Vec<NodeIndex> {
        self.graph.node_indices().filter(|node| !self.graph[*node].metric.is_proved()).collect()
    }

    /// Gives one batch to every open experiment.
    pub(crate) fn test(&mut self, span: Span, table: &Table) -> Outcome {
        self.groups.record(&mut self.grid, span, table);
        let (mut verdicts, mut outcome) = (Vec::new(), Outcome::default());
        for node in self.sampled_nodes() {
            let experiment = &mut self.graph[node];
            // The counters are read anyway, so their cells are kept up even after a rejection.
            if !(experiment.is_open() || experiment.focus.is_whole_job())
                || table.looks(0, experiment.metric, &experiment.focus) == 0.0
            {
                continue;
            }
            let (metric, focus) = (experiment.metric, &experiment.focus);
            let shares = Shares::total(&table.shares(&table.select(metric, focus), metric, focus));
            if !timeline::owns(metric, focus) {
                self.grid.record(metric, focus, span[0]..span[1], shares.value());
            }
            let duration_s = span[1] - span[0];
            if experiment.is_open() {
                verdicts.extend(experiment.weigh(shares, duration_s, self.now_s).map(|verdict| (node, verdict)));
            } else if experiment.surges(shares, duration_s) && experiment.may_retry(self.now_s) {
                experiment.open(shares.value());
                self.record(node, "its share has leapt");
                outcome.surged = true;
            }
        }
        for (node, verdict) in verdicts {
            self.record_verdict(node, verdict);
            outcome.confirmed |= self.graph[node].confirmed_at_s == Some(self.now_s);
        }
        self.open_deferred_if_due();
        outcome
    }

    /// Opens experiments for what `table` suggests.
    pub(crate) fn refine(&mut self, table: &Table) {
        for nomination in nominate::nominate(table, &self.catalogue, self.threshold) {
            let reason = || format!("recent samples put {:.0}% here", 100.0 * nomination.share);
            let parent = (nomination.focus != nomination.parent).then_some(&nomination.parent);
            self.open(nomination.hypothesis, &nomination.focus, parent, nomination.share, &reason);
        }
        self.refine_as_asked(table);
    }

    /// The first that tests `metric`.
    pub(crate) fn hypothesis_on(&self, metric: Metric) -> Option<HypothesisId> {
        self.catalogue.iter().find(|(_, hypothesis)| hypothesis.metric == metric).map(|(id, _)| id)
    }

    /// Returns whether a deadlock is news.
    pub(crate) fn note_deadlock(&mut self, exists: bool) -> bool {
        let Some(key) = self.hypothesis_on(Metric::DeadlockTime).map(|id| (id, Focus::default())) else { return false };
        let node = match self.nodes.get(&key).copied() {
            Some(node) if (self.graph[node].status == Status::True) != exists => node,
            None if exists => self.add(key, None),
            _ => return false,
        };
        let experiment = &mut self.graph[node];
        experiment.status = if exists { Status::True } else { Status::False };
        experiment.confirmed_at_s = exists.then_some(self.now_s);
        self.record(node, if exists { "threads wait for each other in a cycle" } else { "the cycle has dissolved" });
        exists
    }

    /// A verdict is about one phase, so a new phase puts them in doubt.
    pub(crate) fn start_phase(&mut self) {
        for node in self.sampled_nodes() {
            let experiment = &mut self.graph[node];
            experiment.forgive();
            if experiment.is_open() {
                experiment.open(0.0);
                self.record(node, "a new phase began");
            }
        }
        self.open_children(None, "a new phase began");
    }

    /// What the open experiments ask for.
    pub(crate) fn demands(&self) -> BTreeMap<Measurement, Demand> {
        let mut demands = BTreeMap::<Measurement, Demand>::new();
        for experiment in self.experiments().filter(|experiment| !experiment.metric.is_proved()) {
            let wanted = experiment.wants().into_iter().chain(experiment.also_wants().iter().copied());
            for wanted in wanted.filter(|wanted| !self.refusals.contains_key(wanted)) {
                let demand = demands.entry(wanted).or_default();
                demand.expected_gain = demand.expected_gain.max(experiment.expected_share());
                demand.urgent |= experiment.is_urgent();
            }
        }
        self.add_asked_demands(&mut demands);
        demands
    }

    /// Moves experiments into and out of the queue, as their measurements are refused and granted.
    pub(crate) fn note_grants(&mut self, rates: &BTreeMap<Measurement, f64>) {
        for node in self.sampled_nodes() {
            let experiment = &mut self.graph[node];
            let granted = experiment.source().is_none_or(|source| rates.contains_key(&source));
            let (status, reason) = match (experiment.status, granted) {
                (Status::Undecided, false) => (Status::Queued, "the budget cannot pay for its measurement yet"),
                (Status::Queued, true) => (Status::Undecided, "its measurement is on"),
                _ => continue,
            };
            experiment.status = status;
            self.record(node, reason);
        }
    }

    pub(crate) fn views(&self, rates: &BTreeMap<Measurement, f64>) -> Vec<ExperimentView> {
        let view = |node: NodeIndex| {
            let experiment = &self.graph[node];
            let evidence = experiment.fresh.larger();
            ExperimentView {
                id: experiment.id,
                parents: self
                    .graph
                    .neighbors_directed(node, Direction::Incoming)
                    .map(|parent| self.graph[parent].id)
                    .collect(),
                hypothesis: self.catalogue[experiment.hypothesis].name.clone(),
                metric: experiment.metric,
                focus: experiment.focus.clone(),
                status: experiment.status,
                instrumented: experiment.wants().is_some_and(|wanted| rates.contains_key(&wanted)),
                threshold: experiment.threshold,
                value: evidence.share(),
                interval: evidence.share().map(|_| evidence.interval()),
                created_at_s: experiment.created_at_s,
                confirmed_at_s: experiment.confirmed_at_s,
            }
        };
        let mut views: Vec<ExperimentView> = self.graph.node_indices().map(view).collect();
        views.sort_by_key(|view| view.id);
        views
    }

    fn record_verdict(&mut self, node: NodeIndex, verdict: Status) {
        let experiment = &self.graph[node];
        let [low, high] = experiment.fresh.larger().interval().map(|end| 100.0 * end);
        let reason =
            format!("its share is {low:.0} to {high:.0}%, against a threshold of {:.0}%", 100.0 * experiment.threshold);
        let refines_why = (verdict == Status::True && self.is_root(experiment)).then_some(experiment.hypothesis);
        self.record(node, &reason);
        if let Some(parent) = refines_why {
            self.open_children(Some(parent), "its parent holds");
        }
    }

    fn is_root(&self, experiment: &Experiment) -> bool {
        experiment.focus == self.catalogue[experiment.hypothesis].root()
    }

    fn record(&mut self, node: NodeIndex, reason: &str) {
        let Experiment { id, status, .. } = self.graph[node];
        self.log.record(self.now_s, Event::Experiment { id, status }, reason);
    }

    fn sampled_children(&self, parent: Option<HypothesisId>) -> Vec<HypothesisId> {
        self.catalogue.children(parent).into_iter().filter(|child| !self.catalogue[*child].metric.is_proved()).collect()
    }

    fn open_children(&mut self, parent: Option<HypothesisId>, reason: &str) {
        for child in self.sampled_children(parent) {
            if !self.is_deferred(child) {
                self.open(child, &self.catalogue[child].root(), None, 1.0, &|| reason.to_owned());
            }
        }
    }

    /// `narrows` is the focus that this one refines; with none, it refines its hypothesis's parent.
    fn open(
        &mut self,
        id: HypothesisId,
        focus: &Focus,
        narrows: Option<&Focus>,
        suspicion: f64,
        reason: &dyn Fn() -> String,
    ) {
        let key = (id, focus.clone());
        let node = match self.nodes.get(&key).copied() {
            Some(node) if self.graph[node].may_retry(self.now_s) => node,
            Some(_) => return,
            None if self.is_pruned(id, focus) => return,
            None if !self.has_room() => return,
            None => self.add(key, narrows),
        };
        self.test_afresh(node, suspicion, &reason());
    }

    fn test_afresh(&mut self, node: NodeIndex, suspicion: f64, reason: &str) {
        let experiment = &mut self.graph[node];
        experiment.open(suspicion);
        match experiment.source().and_then(|source| self.refusals.get(&source)).cloned() {
            Some(refusal) => {
                experiment.status = Status::Unmeasurable;
                self.record(node, &refusal);
            }
            None => self.record(node, reason),
        }
    }

    fn threshold_of(&self, id: HypothesisId) -> f64 {
        let hypothesis = &self.catalogue[id];
        // One that only groups others must not hide a child whose threshold is lower.
        let grouped = self.catalogue.children(Some(id)).into_iter().filter(|_| hypothesis.refine.is_empty());
        let thresholds = grouped.map(|child| self.catalogue[child].threshold_or(self.threshold));
        thresholds.fold(hypothesis.threshold_or(self.threshold), f64::min)
    }

    fn add(&mut self, (id, focus): (HypothesisId, Focus), narrows: Option<&Focus>) -> NodeIndex {
        let (metric, threshold) = (self.catalogue[id].metric, self.threshold_of(id));
        let experiment = Experiment::new(ExperimentId(self.next_id), id, metric, focus.clone(), threshold, self.now_s);
        self.next_id += 1;

        let by_where = narrows.into_iter().flat_map(|parent| [(id, parent.clone()), (id, Focus::default())]);
        let lineage = self.catalogue.lineage(id).skip(1);
        let nearest = by_where
            .chain(lineage.map(|ancestor| (ancestor, self.catalogue[ancestor].root())))
            .find_map(|key| self.nodes.get(&key));
        let by_why = self.catalogue.parent(id).and_then(|parent| self.nodes.get(&(parent, focus.clone())));
        let node = self.graph.add_node(experiment);
        for parent in nearest.into_iter().chain(by_why) {
            self.graph.update_edge(*parent, node, ());
        }
        self.nodes.insert((id, focus), node);
        node
    }

    fn has_room(&mut self) -> bool {
        self.graph.node_count() < MOST_EXPERIMENTS || self.evict()
    }

    /// Makes room by forgetting the oldest leaf that is least missed.
    fn evict(&mut self) -> bool {
        let is_leaf = |node: &NodeIndex| self.graph.neighbors(*node).next().is_none();
        let spare = |node: &NodeIndex| {
            !matches!(self.graph[*node].status, Status::True | Status::Pruned) && !self.is_root(&self.graph[*node])
        };
        let worth = |node: &NodeIndex| {
            let experiment = &self.graph[*node];
            (experiment.is_open(), experiment.confirmed_at_s.is_some(), experiment.id)
        };
        let node = self.graph.node_indices().filter(spare).filter(is_leaf).min_by_key(worth);
        let Some(experiment) = node.and_then(|node| self.graph.remove_node(node)) else { return false };
        self.dropped_a_confirmation |= experiment.confirmed_at_s.is_some();
        if !timeline::owns(experiment.metric, &experiment.focus) {
            self.grid.remove(experiment.metric, &experiment.focus);
        }
        self.nodes.remove(&(experiment.hypothesis, experiment.focus));
        true
    }
}
