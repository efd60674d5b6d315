//! Finds the point at which the job's behaviour changed, and stayed changed.

use std::collections::BTreeSet;

use super::Block;
use super::signature::{Feature, LARGE_SHIFT, Reading};
use crate::profile::ratio;

const SHORTEST_OLD_PHASE_S: f64 = 0.8;
/// A modest cost that stops may only be between two turns of a long loop.
const SHORTEST_LULL_S: f64 = 5.0;
/// Each third of the new phase must show this much of the change, or it was only a burst.
const SUSTAINED_PART: f64 = 0.4;

/// The index of the first block of a new phase.
pub(super) fn find(blocks: &[Block], threshold: f64, shortest_s: f64) -> Option<usize> {
    let features: BTreeSet<Feature> =
        blocks.iter().flat_map(|block| block.signature.features_above(threshold)).collect();
    let shifts = features.into_iter().filter_map(|feature| shift_in(blocks, feature, threshold, shortest_s));
    shifts.max_by(|a, b| a.strength.total_cmp(&b.strength)).map(|shift| shift.index)
}

struct Shift {
    index: usize,
    before: Reading,
    after: Reading,
    strength: f64,
}

fn shift_in(blocks: &[Block], feature: Feature, threshold: f64, shortest_s: f64) -> Option<Shift> {
    let readings: Vec<Reading> = blocks.iter().map(|block| block.signature.reading(feature)).collect();
    let shift = likeliest_shift(&readings)?;
    let (start_s, end_s) = (blocks[shift.index].span[0], blocks.last()?.span[1]);
    let change = shift.after.share() - shift.before.share();
    let is_lull = change < 0.0 && change > -LARGE_SHIFT;
    let shows_change = |third: u8| {
        let edge_s = |third: u8| start_s + (end_s - start_s) * f64::from(third) / 3.0;
        let parts = blocks.iter().zip(&readings).skip(shift.index);
        let reading = parts.fold(Reading::default(), |sum, (block, reading)| {
            let overlap_s = block.span[1].min(edge_s(third + 1)) - block.span[0].max(edge_s(third));
            sum.plus(*reading, ratio(overlap_s.max(0.0), block.duration_s()))
        });
        reading.covered_s > 0.0 && (reading.share() - shift.before.share()) / change >= SUSTAINED_PART
    };
    let holds = start_s - blocks[0].span[0] >= SHORTEST_OLD_PHASE_S
        && end_s - start_s >= if is_lull { SHORTEST_LULL_S } else { shortest_s }
        && blocks.len() - shift.index >= 3
        && shift.before.differs_from(shift.after, threshold)
        && (0..3).all(shows_change);
    holds.then_some(shift)
}

/// The split that explains most of the variation.
fn likeliest_shift(readings: &[Reading]) -> Option<Shift> {
    let total = readings.iter().fold(Reading::default(), |sum, reading| sum.plus(*reading, 1.0));
    let mut before = Reading::default();
    let shifts = (1..readings.len()).map(|index| {
        before = before.plus(readings[index - 1], 1.0);
        let after = total.plus(before, -1.0);
        let balance = ratio(before.covered_s * after.covered_s.max(0.0), total.covered_s);
        Shift { index, before, after, strength: (after.share() - before.share()).abs() * balance.sqrt() }
    });
    shifts.max_by(|a, b| a.strength.total_cmp(&b.strength))
}
