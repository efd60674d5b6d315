//! The metric-focus grid.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Bucket, Focus, Histogram, Metric};

/// One metric at one focus, over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The latest value measured.
    pub current: Option<f64>,
    pub histogram: Histogram,
}

impl Cell {
    pub fn record(&mut self, span_s: Range<f64>, value: f64) {
        self.current = Some(value);
        self.histogram.record(span_s, value);
    }

    /// Over the time that was measured.
    pub fn mean(&self) -> Option<f64> {
        self.histogram.over(0.0..f64::INFINITY).value()
    }

    /// Of the histogram's buckets, so it is as coarse as they are.
    pub fn minimum(&self) -> Option<f64> {
        self.values().reduce(f64::min)
    }

    /// Of the histogram's buckets, so it is as coarse as they are.
    pub fn maximum(&self) -> Option<f64> {
        self.values().reduce(f64::max)
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.histogram.buckets().iter().filter_map(Bucket::value)
    }
}

/// Holds a cell only for the pairs that have been measured.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grid {
    rows: BTreeMap<Metric, BTreeMap<Focus, Cell>>,
}

impl Grid {
    pub fn cell(&self, metric: Metric, focus: &Focus) -> Option<&Cell> {
        self.rows.get(&metric)?.get(focus)
    }

    pub fn record(&mut self, metric: Metric, focus: &Focus, span_s: Range<f64>, value: f64) {
        let row = self.rows.entry(metric).or_default();
        match row.get_mut(focus) {
            Some(cell) => cell.record(span_s, value),
            None => row.entry(focus.clone()).or_default().record(span_s, value),
        }
    }

    pub fn insert(&mut self, metric: Metric, focus: Focus, cell: Cell) {
        self.rows.entry(metric).or_default().insert(focus, cell);
    }

    pub fn remove(&mut self, metric: Metric, focus: &Focus) {
        if let Some(row) = self.rows.get_mut(&metric) {
            row.remove(focus);
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = (Metric, &Focus, &Cell)> {
        self.rows.iter().flat_map(|(metric, row)| row.iter().map(|(focus, cell)| (*metric, focus, cell)))
    }
}
