//! Sorts members into kinds: those that differ from their unit go to one that suits them, or start a new one.

use super::trend::Estimate;

/// A smaller difference in a share of time could not change a verdict.
const LEAST_DIFFERENCE: f64 = 0.05;
/// In standard errors. They are high because 10,000 ranks are tested ten times a second, and a unit is never freed.
const SIGNIFICANCE_TO_FOUND: f64 = 6.5;
const SIGNIFICANCE_TO_FOLLOW: f64 = 5.0;
/// So few odd members may be odd for different reasons, and get a unit each while there are plenty.
const FEW: usize = 3;
const MOST_NEW_UNITS_A_BATCH: usize = 4;

type Level = [f64; 2];

/// A member whose conduct is known.
pub(super) struct Point {
    pub(super) unit: usize,
    pub(super) copies: f64,
    pub(super) traits: [Estimate; 2],
}

impl Point {
    fn level(&self) -> Level {
        self.traits.map(|estimate| estimate.mean)
    }

    fn distance(&self, level: Level) -> f64 {
        (self.traits[0].mean - level[0]).abs().max((self.traits[1].mean - level[1]).abs())
    }

    /// The first trait in which it surely differs from `level`, and by how much: positive if it has more to do.
    fn oddity(&self, level: Level, significance: f64) -> Option<(usize, f64)> {
        let differences = (0..2).map(|index| (index, self.traits[index].mean - level[index]));
        differences.into_iter().find(|(index, difference)| {
            difference.abs() >= LEAST_DIFFERENCE.max(significance * self.traits[*index].error())
        })
    }
}

/// Changes the units of odd points. `is_pool` says of each unit whether it has several ranks, and gains the new ones.
pub(super) fn sort(points: &mut [Point], is_pool: &mut Vec<bool>, most_units: usize) {
    for _ in 0..MOST_NEW_UNITS_A_BATCH {
        let levels = levels(points, is_pool.len());
        let is_full = is_pool.len() >= most_units;
        for point in points.iter_mut() {
            point.unit = better_unit(point, &levels, |unit| is_full || is_pool[unit]).unwrap_or(point.unit);
        }
        let founders = founders(points, &levels, most_units);
        if founders.is_empty() {
            return;
        }
        founders.iter().for_each(|index| points[*index].unit = is_pool.len());
        is_pool.push(founders.iter().map(|index| points[*index].copies).sum::<f64>() > 1.0);
    }
}

/// What the median rank of each unit does.
fn levels(points: &[Point], units: usize) -> Vec<Option<Level>> {
    let mut fellows = vec![Vec::new(); units];
    points.iter().for_each(|point| fellows[point.unit].push(point));
    let median = |fellows: &mut Vec<&Point>, index: usize| {
        fellows.sort_unstable_by(|a, b| a.traits[index].mean.total_cmp(&b.traits[index].mean));
        let mut below_middle = fellows.iter().map(|point| point.copies).sum::<f64>() / 2.0;
        let middle = fellows.iter().find(|point| {
            below_middle -= point.copies;
            below_middle <= 0.0
        });
        middle.map(|point| point.traits[index].mean)
    };
    fellows.iter_mut().map(|fellows| Some([median(fellows, 0)?, median(fellows, 1)?])).collect()
}

fn better_unit(point: &Point, levels: &[Option<Level>], is_open: impl Fn(usize) -> bool) -> Option<usize> {
    let own = levels[point.unit]?;
    point.oddity(own, SIGNIFICANCE_TO_FOLLOW)?;
    let open = (0..levels.len()).filter(|unit| is_open(*unit)).filter_map(|unit| Some((unit, levels[unit]?)));
    let (unit, level) = open.min_by(|a, b| point.distance(a.1).total_cmp(&point.distance(b.1)))?;
    (point.distance(level) < point.distance(own) / 2.0).then_some(unit)
}

/// The oddest point that there is room for, the slow before the quick, and those of its fellows that are like it.
fn founders(points: &[Point], levels: &[Option<Level>], most_units: usize) -> Vec<usize> {
    let claim = |(index, point): (usize, &Point)| {
        let own = levels[point.unit]?;
        let (kind, difference) = point.oddity(own, SIGNIFICANCE_TO_FOUND)?;
        // The last units are kept for whoever turns out to be the slowest of all.
        let is_slowest = levels.iter().flatten().all(|level| point.traits[kind].mean > level[kind]);
        let room = if is_slowest { most_units } else { most_units - most_units / 4 };
        (levels.len() < room).then_some((index, own, (is_slowest, difference > 0.0), difference.abs()))
    };
    let claims = points.iter().enumerate().filter_map(claim);
    let Some((first, own, ..)) = claims.max_by(|a, b| a.2.cmp(&b.2).then(a.3.total_cmp(&b.3))) else {
        return Vec::new();
    };
    let is_alike = |point: &Point| {
        point.unit == points[first].unit
            && point.oddity(own, SIGNIFICANCE_TO_FOLLOW).is_some()
            && point.distance(points[first].level()) < point.distance(own)
    };
    let alike: Vec<usize> = (0..points.len()).filter(|index| is_alike(&points[*index])).collect();
    if alike.len() <= FEW && levels.len() < most_units / 2 { vec![first] } else { alike }
}
