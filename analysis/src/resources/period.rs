//! The whole run, or one phase of it.

use whyslow_consultant::{Span, View};
use whyslow_metrics::{Bucket, Cell, Histogram};

#[derive(Clone, Debug, PartialEq)]
pub struct Period {
    phase: Option<u32>,
    spans: Vec<Span>,
}

impl Period {
    /// The whole run, unless it has this phase.
    pub fn new(view: &View, phase: Option<u32>) -> Self {
        match view.phases.iter().find(|known| Some(known.id) == phase) {
            Some(known) => Self { phase, spans: known.spans.clone() },
            None => Self { phase: None, spans: vec![[0.0, view.summary.elapsed_s]] },
        }
    }

    pub fn phase(&self) -> Option<u32> {
        self.phase
    }

    pub fn length_s(&self) -> f64 {
        self.spans.iter().map(|[start, end]| (end - start).max(0.0)).sum()
    }

    /// From its first start to its last end. Other phases may lie between.
    pub fn extent(&self) -> Span {
        self.spans.iter().copied().reduce(|[a, b], [start, end]| [a.min(start), b.max(end)]).unwrap_or_default()
    }

    pub(super) fn includes_phase(&self, phase: u32) -> bool {
        self.phase.is_none_or(|own| own == phase)
    }

    /// The cell without the buckets that lie mostly in other phases, if any are left.
    pub(super) fn clip(&self, cell: Cell) -> Option<Cell> {
        if self.phase.is_none() {
            return Some(cell);
        }
        let width_s = cell.histogram.width_s();
        let clipped = |(index, bucket): (usize, &Bucket)| {
            let middle_s = (index as f64 + 0.5) * width_s;
            let is_inside = self.spans.iter().any(|[start, end]| (*start..*end).contains(&middle_s));
            if is_inside { *bucket } else { Bucket::default() }
        };
        let buckets: Vec<Bucket> = cell.histogram.buckets().iter().enumerate().map(clipped).collect();
        let current = buckets.iter().rev().find_map(Bucket::value)?;
        Some(Cell { current: Some(current), histogram: Histogram::from_parts(width_s, buckets)? })
    }
}
