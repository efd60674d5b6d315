//! The search graph as a tree, in which each experiment appears once.

use std::collections::{BTreeSet, HashSet};

use rustc_hash::FxHashMap;

use whyslow_consultant::{ExperimentId, ExperimentView, Finding, Status};

use super::mark::Mark;

/// Its nodes are in the order of the experiments that it was made from.
#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    pub roots: Vec<usize>,
    /// Those in use, for the legend.
    pub marks: BTreeSet<Mark>,
    indices: FxHashMap<u64, usize>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub parent: Option<usize>,
    /// Those that lead to the best findings come first.
    pub children: Vec<usize>,
    /// The index of its best finding.
    pub finding: Option<usize>,
    /// The rank of the best finding here or beneath.
    pub leads_to: Option<usize>,
    /// It and everything beneath it are false, and always were.
    pub is_rejected: bool,
}

impl Tree {
    /// The finding whose index is `lead` ranks above all others.
    pub fn new(experiments: &[ExperimentView], findings: &[Finding], lead: Option<usize>) -> Self {
        let indices = experiments.iter().enumerate().map(|(index, experiment)| (experiment.id.0, index)).collect();
        let node = |experiment| Node { is_rejected: Mark::of(experiment) == Mark::False, ..Node::default() };
        let mut tree = Self { nodes: experiments.iter().map(node).collect(), indices, ..Self::default() };
        let ranked: Vec<usize> = lead.into_iter().chain(0..findings.len()).collect();
        for (rank, finding) in ranked.into_iter().enumerate().rev() {
            if let Some(index) = findings.get(finding).and_then(|finding| tree.find(finding.experiment)) {
                tree.nodes[index] = Node { finding: Some(finding), leads_to: Some(rank), ..Node::default() };
            }
        }
        let mut youngest_first: Vec<usize> = (0..experiments.len()).collect();
        youngest_first.sort_by_key(|index| std::cmp::Reverse(experiments[*index].id));
        for index in youngest_first {
            let experiment = &experiments[index];
            tree.marks.insert(Mark::of(experiment));
            tree.marks.extend(experiment.instrumented.then_some(Mark::Measuring));
            let children = std::mem::take(&mut tree.nodes[index].children);
            tree.nodes[index].children = tree.in_order(children, experiments);
            match tree.nearest_parent(experiment, experiments) {
                Some(parent) => tree.adopt(parent, index),
                None => tree.roots.push(index),
            }
        }
        let roots = std::mem::take(&mut tree.roots);
        tree.roots = tree.in_order(roots, experiments);
        tree
    }

    pub fn find(&self, id: ExperimentId) -> Option<usize> {
        self.indices.get(&id.0).copied()
    }

    /// The node, its parent, and so on up.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |index| self.nodes[*index].parent)
    }

    pub fn with_ancestors(&self, nodes: &HashSet<usize>) -> HashSet<usize> {
        let mut all = HashSet::new();
        for node in nodes {
            // Whatever is above a known node is known too.
            self.lineage(*node).find(|node| !all.insert(*node));
        }
        all
    }

    /// A parent is older than its child. Holding to that leaves a damaged graph no cycle.
    fn nearest_parent(&self, child: &ExperimentView, experiments: &[ExperimentView]) -> Option<usize> {
        let parents = child.parents.iter().filter(|id| **id < child.id).filter_map(|id| self.find(*id));
        parents.max_by_key(|index| (experiments[*index].hypothesis == child.hypothesis, experiments[*index].id))
    }

    fn adopt(&mut self, parent: usize, child: usize) {
        self.nodes[child].parent = Some(parent);
        let Node { leads_to, is_rejected, .. } = self.nodes[child];
        let parent = &mut self.nodes[parent];
        parent.children.push(child);
        parent.leads_to = parent.leads_to.into_iter().chain(leads_to).min();
        parent.is_rejected &= is_rejected;
    }

    /// Not by value, which changes with every batch, so that rows keep still.
    fn in_order(&self, mut siblings: Vec<usize>, experiments: &[ExperimentView]) -> Vec<usize> {
        siblings.sort_by_key(|index| {
            let (node, experiment) = (&self.nodes[*index], &experiments[*index]);
            (
                node.leads_to.unwrap_or(usize::MAX),
                node.is_rejected,
                experiment.status == Status::Unmeasurable,
                experiment.id,
            )
        });
        siblings
    }
}
