//! A time-histogram of fixed size.

use std::ops::Range;

use serde::{Deserialize, Serialize};

const BUCKETS: usize = 128;
const FIRST_WIDTH_S: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    /// The value, integrated over the covered time.
    pub total_s: f64,
    /// How much of the bucket was measured.
    pub covered_s: f64,
}

impl Bucket {
    /// Absent where nothing was measured, which is not the same as zero.
    pub fn value(&self) -> Option<f64> {
        (self.covered_s > 0.0).then(|| self.total_s / self.covered_s)
    }

    fn merged(self, other: &Self) -> Self {
        Self { total_s: self.total_s + other.total_s, covered_s: self.covered_s + other.covered_s }
    }
}

/// A value over time, from the start of the run. When the buckets run out their width doubles, so a week takes as
/// much room as a minute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    width_s: f64,
    buckets: Vec<Bucket>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { width_s: FIRST_WIDTH_S, buckets: Vec::with_capacity(BUCKETS) }
    }
}

impl Histogram {
    /// Rebuilds a saved histogram, unless the parts could not have come from one.
    pub fn from_parts(width_s: f64, buckets: Vec<Bucket>) -> Option<Self> {
        (width_s.is_finite() && width_s > 0.0 && buckets.len() <= BUCKETS).then_some(Self { width_s, buckets })
    }

    pub fn width_s(&self) -> f64 {
        self.width_s
    }

    /// Up to the last one measured.
    pub fn buckets(&self) -> &[Bucket] {
        &self.buckets
    }

    /// Records that `value` held throughout `span_s`.
    pub fn record(&mut self, span_s: Range<f64>, value: f64) {
        if !(span_s.start >= 0.0 && span_s.start < span_s.end && span_s.end.is_finite()) {
            return;
        }
        while span_s.end > self.width_s * BUCKETS as f64 {
            self.fold();
        }
        let end = ((span_s.end / self.width_s).ceil() as usize).min(BUCKETS);
        if self.buckets.len() < end {
            self.buckets.resize(end, Bucket::default());
        }
        for index in (span_s.start / self.width_s) as usize..end {
            let covered_s = self.overlap_s(index, &span_s);
            self.buckets[index] = self.buckets[index].merged(&Bucket { total_s: value * covered_s, covered_s });
        }
    }

    /// The part that lies in `span_s`, taking each bucket to be even within itself.
    pub fn over(&self, span_s: Range<f64>) -> Bucket {
        // Rounding must not let in a sliver of a neighbour, which would turn a gap into a value.
        const ROUNDING: f64 = 1e-9;
        let (first, end) = (span_s.start / self.width_s + ROUNDING, (span_s.end / self.width_s - ROUNDING).ceil());
        let buckets = self.buckets.iter().enumerate().take(end as usize).skip(first as usize);
        buckets.fold(Bucket::default(), |sum, (index, bucket)| {
            let part = self.overlap_s(index, &span_s) / self.width_s;
            sum.merged(&Bucket { total_s: bucket.total_s * part, covered_s: bucket.covered_s * part })
        })
    }

    fn overlap_s(&self, index: usize, span_s: &Range<f64>) -> f64 {
        let start = index as f64 * self.width_s;
        (span_s.end.min(start + self.width_s) - span_s.start.max(start)).max(0.0)
    }

    fn fold(&mut self) {
        let folded = self.buckets.len().div_ceil(2);
        for index in 0..folded {
            let second = self.buckets.get(2 * index + 1).copied().unwrap_or_default();
            self.buckets[index] = self.buckets[2 * index].merged(&second);
        }
        self.buckets.truncate(folded);
        self.width_s *= 2.0;
    }
}
