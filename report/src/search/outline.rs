//! The rows on show: the tree with its folds, and a filter, applied.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use whyslow_consultant::{ExperimentId, ExperimentView};
use whyslow_metrics::MachineFocus;

use super::mark::Mark;
use super::tree::Tree;

/// Threads whose shares differ by no more than this behave alike.
const ALIKE: f64 = 0.05;

/// Names a row in a way that outlasts a refresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Experiment(ExperimentId),
    /// The rejected children of this parent.
    Rejected(Option<ExperimentId>),
    /// This thread's experiment and its like.
    Alike(ExperimentId),
}

/// What the user has folded and unfolded. Otherwise experiments are open, and groups of them are not.
#[derive(Default)]
pub struct Folds {
    chosen: BTreeMap<Key, bool>,
    all_open: bool,
}

impl Folds {
    pub fn set(&mut self, key: Key, open: bool) {
        self.chosen.insert(key, open);
    }

    pub fn toggle_all(&mut self) {
        *self = Self { chosen: BTreeMap::new(), all_open: !self.all_open };
    }

    fn is_open(&self, key: Key) -> bool {
        self.chosen.get(&key).copied().unwrap_or(self.all_open || matches!(key, Key::Experiment(_)))
    }
}

pub struct Row {
    pub key: Key,
    /// The index of its experiment, or of a group's first.
    pub node: usize,
    /// Empty unless the row is a group.
    pub members: Vec<usize>,
    /// Absent if there is nothing beneath it.
    pub is_open: Option<bool>,
    pub depth: usize,
    /// Bit n is set if the ancestor n levels up has a later sibling. Bit 0 is for the row itself.
    pub continues: u64,
}

pub struct Outline<'a> {
    pub experiments: &'a [ExperimentView],
    pub tree: &'a Tree,
    pub folds: &'a Folds,
    /// No fold hides this node.
    pub revealed: Option<usize>,
    /// Under a filter, the nodes that match and their ancestors. Nothing is grouped then.
    pub admitted: Option<HashSet<usize>>,
}

impl Outline<'_> {
    pub fn rows(&self) -> Vec<Row> {
        let on_path: FxHashSet<usize> = self.revealed.into_iter().flat_map(|node| self.tree.lineage(node)).collect();
        let (mut rows, mut pending) = (Vec::with_capacity(self.experiments.len()), Vec::new());
        stack(&mut pending, self.grouped(&self.tree.roots, None), None);
        while let Some(mut row) = pending.pop() {
            let beneath = if row.members.is_empty() { &self.tree.nodes[row.node].children } else { &row.members };
            let is_open = self.folds.is_open(row.key) || beneath.iter().any(|node| on_path.contains(node));
            row.is_open = (!beneath.is_empty()).then_some(is_open);
            if row.is_open == Some(true) {
                let children = match row.key {
                    Key::Experiment(id) => self.grouped(beneath, Some(id)),
                    _ => beneath.iter().map(|node| self.single(*node)).collect(),
                };
                stack(&mut pending, children, Some(&row));
            }
            rows.push(row);
        }
        rows
    }

    fn grouped(&self, siblings: &[usize], parent: Option<ExperimentId>) -> Vec<Row> {
        if let Some(admitted) = &self.admitted {
            return siblings.iter().filter(|node| admitted.contains(node)).map(|node| self.single(*node)).collect();
        }
        let (mut rows, mut threads, mut rejected) = (Vec::new(), Vec::new(), Vec::new());
        for &index in siblings {
            let node = &self.tree.nodes[index];
            match self.experiments[index].focus.machine {
                _ if node.is_rejected => rejected.push(index),
                MachineFocus::Thread(_) if node.leads_to.is_none() => threads.push(index),
                _ => rows.push(self.single(index)),
            }
        }
        for alike in self.alike(threads) {
            rows.extend(self.group(Key::Alike(self.experiments[alike[0]].id), alike));
        }
        rows.extend(self.group(Key::Rejected(parent), rejected));
        rows
    }

    /// Divides experiments on single threads into sets that differ in little but the thread. No set is empty.
    fn alike(&self, mut threads: Vec<usize>) -> Vec<Vec<usize>> {
        let kind = |index: usize| {
            let experiment @ ExperimentView { hypothesis, focus, value, .. } = &self.experiments[index];
            (Mark::of(experiment), value.is_some(), hypothesis, &focus.code, &focus.object)
        };
        let value = |index: usize| self.experiments[index].value.unwrap_or_default();
        // Hashing each long name once is much quicker than comparing them in a sort. Shares sort as their bits do.
        threads.sort_by_cached_key(|thread| (FxBuildHasher.hash_one(kind(*thread)), value(*thread).to_bits()));
        let mut sets: Vec<Vec<usize>> = Vec::new();
        for thread in threads {
            match sets.last_mut() {
                Some(set) if kind(set[0]) == kind(thread) && value(thread) - value(set[0]) <= ALIKE => set.push(thread),
                _ => sets.push(vec![thread]),
            }
        }
        sets.iter_mut().for_each(|set| set.sort_unstable());
        sets.sort_unstable();
        sets
    }

    fn single(&self, node: usize) -> Row {
        let key = Key::Experiment(self.experiments[node].id);
        Row { key, node, members: Vec::new(), is_open: None, depth: 0, continues: 0 }
    }

    fn group(&self, key: Key, members: Vec<usize>) -> Option<Row> {
        let first = self.single(*members.first()?);
        Some(if members.len() == 1 { first } else { Row { key, members, ..first } })
    }
}

/// Puts siblings on the stack so that the first comes off first.
fn stack(pending: &mut Vec<Row>, siblings: Vec<Row>, parent: Option<&Row>) {
    let (depth, above) = parent.map_or((0, 0), |parent| (parent.depth + 1, parent.continues << 1));
    let placed = |(later, row)| Row { depth, continues: above | u64::from(later > 0), ..row };
    pending.extend(siblings.into_iter().rev().enumerate().map(placed));
}
