//! The rows of the Grid: a hierarchy after folding, filtering and sorting.

use std::collections::HashSet;

use whyslow_analysis::resources::{Node, Resource, Resources, Statistic};

use super::{Column, labels};
use crate::pane::Scene;

/// The resources from the whole job down to a row. It finds that row again after a refresh.
pub(super) type Path = Vec<Resource>;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sort {
    /// By name without one.
    pub(super) metric: Option<Column>,
    pub(super) reversed: bool,
}

pub(super) struct Row {
    pub(super) node: usize,
    /// The index of its parent's row.
    pub(super) parent: Option<usize>,
    pub(super) depth: usize,
    pub(super) is_open: bool,
}

pub(super) struct Outline<'a> {
    pub(super) table: &'a Resources,
    pub(super) scene: &'a Scene<'a>,
    pub(super) sort: Sort,
    pub(super) statistic: Statistic,
    /// Functions begin closed and all else open. These are the other way round.
    pub(super) toggled: &'a HashSet<Path>,
}

impl Outline<'_> {
    pub(super) fn rows(&self) -> Vec<Row> {
        let (nodes, admitted) = (self.table.nodes(), self.admitted());
        let (mut rows, mut path) = (Vec::new(), Path::new());
        let mut pending = vec![(0, None, 0)];
        while let Some((index, parent, depth)) = pending.pop() {
            let node: &Node = &nodes[index];
            path.truncate(depth);
            path.push(node.resource.clone());
            let is_open = depth == 0 || matches!(node.resource, Resource::Function(_)) == self.toggled.contains(&path);
            if is_open {
                let children = self.sorted(node.children.iter().copied().filter(|child| admitted[*child]));
                pending.extend(children.into_iter().rev().map(|child| (child, Some(rows.len()), depth + 1)));
            }
            rows.push(Row { node: index, parent, depth, is_open });
        }
        rows
    }

    /// For each node, whether it, or something above or below it, passes the filter.
    fn admitted(&self) -> Vec<bool> {
        let nodes = self.table.nodes();
        let matches = |node: &Node| match &node.resource {
            _ if self.scene.filter.is_empty() => true,
            Resource::Job | Resource::Loop(_) | Resource::Line(_) | Resource::Caller(_) => false,
            Resource::Function(function) => self.scene.admits(&function.name),
            other => self.scene.admits(&labels::resource(other, &self.scene.run.view)),
        };
        let mut admitted: Vec<bool> = nodes.iter().map(matches).collect();
        for (index, node) in nodes.iter().enumerate() {
            node.children.iter().for_each(|child| admitted[*child] |= admitted[index]);
        }
        for (index, node) in nodes.iter().enumerate().rev() {
            admitted[index] |= node.children.iter().any(|child| admitted[*child]);
        }
        admitted
    }

    /// Probes come first, lines stay before callers, and remainders last. Rows without the statistic go by their mean.
    fn sorted(&self, children: impl Iterator<Item = usize>) -> Vec<usize> {
        let (nodes, view) = (self.table.nodes(), &self.scene.run.view);
        let keyed = |index: usize| {
            let value = |statistic| self.sort.metric?.value(self.table, view, &nodes[index], statistic);
            let resource = &nodes[index].resource;
            let is_timed = !matches!(resource, Resource::Probed(_));
            let group = (is_timed, resource.is_remainder(), matches!(resource, Resource::Caller(_)));
            let name = self.sort.metric.is_none().then(|| labels::resource(resource, view).to_lowercase());
            (index, group, [self.statistic, Statistic::Mean].map(value), name)
        };
        let mut children: Vec<_> = children.map(keyed).collect();
        children.sort_by(|(a, a_group, a_values, a_name), (b, b_group, b_values, b_name)| {
            let by_value = b_values.partial_cmp(a_values).unwrap_or(std::cmp::Ordering::Equal);
            let order = by_value.then_with(|| (a_name, &nodes[*a].resource).cmp(&(b_name, &nodes[*b].resource)));
            a_group.cmp(b_group).then(if self.sort.reversed { order.reverse() } else { order })
        });
        children.into_iter().map(|(index, ..)| index).collect()
    }
}

pub(super) fn path(table: &Resources, rows: &[Row], index: usize) -> Path {
    let upwards = std::iter::successors(rows.get(index), |row| rows.get(row.parent?));
    let mut path: Path = upwards.map(|row| table.nodes()[row.node].resource.clone()).collect();
    path.reverse();
    path
}

/// The row at the end of the path, or as far along it as is shown.
pub(super) fn find(table: &Resources, rows: &[Row], path: &[Resource]) -> usize {
    rows.iter().enumerate().fold(0, |found, (index, row)| {
        let is_next = row.parent == Some(found) && path.get(row.depth) == Some(&table.nodes()[row.node].resource);
        if is_next { index } else { found }
    })
}
