//! Reading and adding histograms whose buckets may differ in width.

use whyslow_consultant::Span;
use whyslow_metrics::{Bucket, Histogram};

/// Like [`Histogram::over`], but it visits only the buckets in the span, and rounding never lets a neighbour in.
pub(crate) fn part(histogram: &Histogram, span: Span) -> Bucket {
    const ROUNDING: f64 = 1e-9;
    let [start, end] = span.map(|at_s| at_s / histogram.width_s());
    let buckets = histogram.buckets().iter().enumerate().take((end - ROUNDING).ceil() as usize);
    buckets.skip((start + ROUNDING) as usize).fold(Bucket::default(), |sum, (index, bucket)| {
        let overlap = end.min(index as f64 + 1.0) - start.max(index as f64);
        Bucket {
            total_s: sum.total_s + bucket.total_s * overlap,
            covered_s: sum.covered_s + bucket.covered_s * overlap,
        }
    })
}

/// In buckets as wide as the widest of the parts. `merge` is given each part's share of one bucket.
pub(crate) fn combine(parts: &[&Histogram], merge: impl Fn(&[Bucket]) -> Bucket) -> Histogram {
    let width_s = parts.iter().map(|histogram| histogram.width_s()).fold(0.0, f64::max);
    let lengths = parts.iter().map(|histogram| histogram.buckets().len() as f64 * (histogram.width_s() / width_s));
    let merged = |index: usize| {
        let span = [index as f64 * width_s, (index + 1) as f64 * width_s];
        merge(&parts.iter().map(|histogram| part(histogram, span)).collect::<Vec<_>>())
    };
    let buckets = (0..lengths.fold(0.0, f64::max).ceil() as usize).map(merged).collect();
    Histogram::from_parts(width_s, buckets).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_span_agrees_with_the_histogram() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut histogram = Histogram::default();
        (0..100).for_each(|step| histogram.record(f64::from(step) * 0.3..f64::from(step) * 0.3 + 0.2, rng.f64()));
        for _ in 0..500 {
            let start = rng.f64() * 40.0 - 5.0;
            let end = start + rng.f64() * 10.0;
            let (ours, theirs) = (part(&histogram, [start, end]), histogram.over(start..end));
            assert!((ours.total_s - theirs.total_s).abs() + (ours.covered_s - theirs.covered_s).abs() < 1e-6);
        }
    }
}
