//! The search as it is on show: now, or at a moment of playback.

use whyslow_consultant::{ExperimentView, Finding};

use super::label::label;
use super::outline::Row;
use super::playback::Playback;
use super::tree::Tree;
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

    /// The experiments that the row stands for.
    pub(super) fn members(&self, row: &'a Row) -> impl Iterator<Item = &'a ExperimentView> {
        let nodes = if row.members.is_empty() { std::slice::from_ref(&row.node) } else { &row.members };
        nodes.iter().map(|node| &self.experiments[*node])
    }

    /// With its index in the ranking.
    pub(super) fn finding(&self, row: &Row) -> Option<(usize, &'a Finding)> {
        let rank = self.tree.nodes[row.node].finding?;
        Some((rank, self.scene.run.view.findings.get(rank)?))
    }
}
