use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use whyslow_metrics::{Bucket, Cell, Histogram};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn folding_keeps_totals_and_coverage(steps in prop::collection::vec((0.0..5e3, 1e-3..5e3, 0.0..1.0), 1..200)) {
        let mut histogram = Histogram::default();
        let (mut now, mut total, mut covered) = (0.0, 0.0, 0.0);
        for (gap, length, value) in steps {
            histogram.record(now + gap..now + gap + length, value);
            now += gap + length;
            total += value * length;
            covered += length;
        }
        let whole = histogram.over(0.0..f64::INFINITY);
        prop_assert!((whole.total_s - total).abs() < 1e-6 && (whole.covered_s - covered).abs() < 1e-6);
        prop_assert!(histogram.buckets().len() <= 128);
        prop_assert!(histogram.buckets().iter().all(|bucket| bucket.covered_s <= histogram.width_s() * 1.000001));
    }
}

#[test]
fn unmeasured_time_is_not_zero() {
    let mut cell = Cell::default();
    assert_eq!((cell.current, cell.mean(), cell.minimum(), cell.maximum()), (None, None, None, None));

    cell.record(0.0..1.0, 0.75);
    cell.record(5.0..6.0, 0.25);
    assert_eq!(cell.histogram.buckets().get(30).map(Bucket::value), Some(None));
    let figures = [cell.current, cell.mean(), cell.minimum(), cell.maximum()];
    assert_eq!(figures.map(|figure| (figure.unwrap() * 100.0).round()), [25.0, 50.0, 25.0, 75.0]);
}

#[test]
fn spans_that_are_no_time_are_ignored() {
    let mut histogram = Histogram::default();
    for span in [1.0..1.0, -1.0..1.0, 0.0..f64::INFINITY, f64::NAN..1.0] {
        histogram.record(span, 1.0);
    }
    assert_eq!(histogram, Histogram::default());
}
