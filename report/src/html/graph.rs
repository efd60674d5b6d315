//! The search graph as nested folds.

use whyslow_consultant::View;

use super::length;
use crate::document::Chapter;
use crate::search::{Folds, Key, Mark, Outline, Row, Tree, row_label};
use crate::words::percent;

const MOST_ROWS: usize = 1500;
const DEEPEST: usize = 24;
const LABEL_COLUMNS: usize = 100;

pub(super) struct Graph {
    /// Each comes before those beneath it.
    pub(super) entries: Vec<Entry>,
    pub(super) marks: Vec<Mark>,
    pub(super) left_out: u64,
}

pub(super) struct Entry {
    pub(super) mark: Mark,
    pub(super) label: String,
    pub(super) gauge: Option<Gauge>,
    /// The number of the chapter that it heads.
    pub(super) chapter: Option<usize>,
    pub(super) is_finding: bool,
    /// Absent if there is nothing beneath it.
    pub(super) is_open: Option<bool>,
    /// How many folds end with it.
    pub(super) closes: usize,
}

pub(super) struct Gauge {
    pub(super) figure: String,
    pub(super) value: String,
    pub(super) threshold: String,
}

impl Graph {
    pub(super) fn new(view: &View, chapters: &[Chapter]) -> Self {
        let experiments = &view.experiments;
        let lead = chapters.first().and_then(|chapter| view.findings.element_offset(chapter.lead));
        let (tree, mut folds) = (Tree::new(experiments, &view.findings, lead), Folds::default());
        folds.toggle_all();
        let mut rows = Outline { experiments, tree: &tree, folds: &folds, revealed: None, admitted: None }.rows();
        let all = rows.len();
        // The deepest go first, so that every branch keeps its top.
        let fits = |depth: &usize| rows.iter().filter(|row| row.depth <= *depth).count() <= MOST_ROWS;
        let deepest = (0..=DEEPEST).rev().find(fits).unwrap_or(0);
        rows.retain(|row| row.depth <= deepest);
        rows.truncate(MOST_ROWS);

        let entry = |(index, row): (usize, &Row)| {
            let (experiment, node) = (&experiments[row.node], &tree.nodes[row.node]);
            let next_depth = rows.get(index + 1).map_or(0, |next| next.depth);
            let is_single = matches!(row.key, Key::Experiment(_));
            let value = experiment.value.filter(|value| is_single && value.is_finite());
            Entry {
                mark: Mark::of(experiment),
                label: row_label(row, &tree, experiments, &view.lanes, LABEL_COLUMNS),
                gauge: value.map(|value| Gauge {
                    figure: if value > 0.0 && value < 0.01 { "<1%".to_owned() } else { percent(value) },
                    value: length(value),
                    threshold: length(experiment.threshold),
                }),
                chapter: (1..).zip(chapters).find(|(_, it)| it.lead.experiment == experiment.id).map(|(rank, _)| rank),
                is_finding: node.finding.is_some(),
                is_open: (next_depth > row.depth)
                    .then(|| node.children.iter().any(|child| tree.nodes[*child].leads_to.is_some())),
                closes: row.depth.saturating_sub(next_depth),
            }
        };
        Self {
            entries: rows.iter().enumerate().map(entry).collect(),
            marks: tree.marks.iter().copied().filter(|mark| *mark != Mark::Measuring).collect(),
            left_out: (all - rows.len()) as u64,
        }
    }
}
