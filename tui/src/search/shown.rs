//! The search as it is on show: now, or at a moment of playback.

use std::collections::HashSet;

use whyslow_consultant::{ExperimentView, Finding};
use whyslow_report::search::{Row, Tree, label};

use super::playback::Playback;
use crate::pane::Scene;

pub(super) struct Shown<'a> {
    pub(super) scene: &'a Scene<'a>,
    pub(super) experiments: &'a [ExperimentView],
    pub(super) tree: &'a Tree,
    pub(super) playback: Option<&'a Playback>,
}

impl<'a> Shown<'a> {
    /// After the end nothing is measured, whatever the last view says.
    pub(super) fn is_measuring(&self) -> bool {
        self.scene.live || self.playback.is_some()
    }

    pub(super) fn parent(&self, node: usize) -> Option<&'a ExperimentView> {
        self.tree.nodes[node].parent.map(|parent| &self.experiments[parent])
    }

    pub(super) fn label(&self, node: usize) -> String {
        label(&self.experiments[node], self.parent(node), &self.scene.run.view.lanes)
    }

    /// The nodes whose label or hypothesis the filter admits.
    pub(super) fn matches(&self) -> HashSet<usize> {
        let admits = |node: &usize| {
            self.scene.admits(&self.label(*node)) || self.scene.admits(&self.experiments[*node].hypothesis)
        };
        (0..self.experiments.len()).filter(admits).collect()
    }

    /// The experiments that the row stands for.
    pub(super) fn members(&self, row: &'a Row) -> impl Iterator<Item = &'a ExperimentView> {
        let nodes = if row.members.is_empty() { std::slice::from_ref(&row.node) } else { &row.members };
        nodes.iter().map(|node| &self.experiments[*node])
    }

    pub(super) fn finding(&self, row: &Row) -> Option<&'a Finding> {
        self.scene.run.view.findings.get(self.tree.nodes[row.node].finding?)
    }
}
