//! Adding histograms whose buckets may differ in width.

use whyslow_metrics::{Bucket, Histogram};

/// In buckets as wide as the widest of the parts. `merge` is given each part's share of one bucket.
pub(crate) fn combine(parts: &[&Histogram], merge: impl Fn(&[Bucket]) -> Bucket) -> Histogram {
    let width_s = parts.iter().map(|histogram| histogram.width_s()).fold(0.0, f64::max);
    let lengths = parts.iter().map(|histogram| histogram.buckets().len() as f64 * (histogram.width_s() / width_s));
    let merged = |index: usize| {
        let (start_s, end_s) = (index as f64 * width_s, (index + 1) as f64 * width_s);
        merge(&parts.iter().map(|histogram| histogram.over(start_s..end_s)).collect::<Vec<_>>())
    };
    let buckets = (0..lengths.fold(0.0, f64::max).ceil() as usize).map(merged).collect();
    Histogram::from_parts(width_s, buckets).unwrap_or_default()
}
