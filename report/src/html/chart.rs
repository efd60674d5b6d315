//! Values over time as SVG paths, and the axis that all charts share.

use whyslow_consultant::{Span, View};
use whyslow_metrics::Histogram;

use super::length;
use crate::words::duration;

const MOST_STEPS: f64 = 128.0;
/// No histogram is finer.
const SHORTEST_STEP_S: f64 = 0.1;
const MOST_TICKS: f64 = 5.0;
/// A label any further along would run off the axis.
const LAST_TICK: f64 = 0.93;
const MOST_PHASE_SPANS: usize = 64;
const TICKS_S: [f64; 24] = [
    0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0, 1800.0,
    3600.0, 7200.0, 10_800.0, 21_600.0, 43_200.0, 86_400.0,
];

pub(super) struct Axis {
    pub(super) span: Span,
    /// How many equal parts a chart has.
    pub(super) steps: usize,
    /// Each one's position and label.
    pub(super) ticks: Vec<(String, String)>,
    /// Empty if the job behaved in one way throughout.
    pub(super) phases: Vec<PhaseSpan>,
}

pub(super) struct PhaseSpan {
    pub(super) number: u64,
    pub(super) left: String,
    pub(super) width: String,
}

/// Paths in a box that is a unit wide for each step and 100 high.
pub(super) struct Plot {
    pub(super) measured: String,
    pub(super) values: String,
    pub(super) has_gaps: bool,
}

impl Axis {
    pub(super) fn new(view: &View) -> Self {
        let elapsed_s = view.summary.elapsed_s;
        let least_s = elapsed_s / MOST_TICKS;
        let tick_s = TICKS_S.into_iter().find(|tick_s| *tick_s >= least_s);
        let tick_s = tick_s.unwrap_or((least_s / 86_400.0).ceil() * 86_400.0);
        let ticks = (0..=MOST_TICKS as u32).map(|tick| f64::from(tick) * tick_s);
        let ticks = ticks.filter(|at_s| *at_s < LAST_TICK * elapsed_s);

        let phases = view.phases.iter().filter(|_| view.phases.len() > 1);
        let mut spans: Vec<_> = phases.flat_map(|phase| phase.spans.iter().map(|span| (phase.id, *span))).collect();
        spans.sort_by(|(_, a), (_, b)| (b[1] - b[0]).total_cmp(&(a[1] - a[0])));
        let placed = |(id, [start, end]): (u32, Span)| PhaseSpan {
            number: u64::from(id) + 1,
            left: length(start / elapsed_s),
            width: length((end.min(elapsed_s) - start) / elapsed_s),
        };
        Self {
            span: [0.0, elapsed_s],
            steps: ((elapsed_s / SHORTEST_STEP_S).clamp(1.0, MOST_STEPS) as usize).max(1),
            ticks: ticks.map(|at_s| (length(at_s / elapsed_s), duration(at_s))).collect(),
            phases: spans.into_iter().take(MOST_PHASE_SPANS).map(placed).collect(),
        }
    }

    /// The histogram's value in each step.
    pub(super) fn values(&self, histogram: &Histogram) -> Vec<Option<f64>> {
        let at = |step: usize| self.span[1] * step as f64 / self.steps as f64;
        let value = |step| histogram.over(at(step)..at(step + 1)).value().filter(|value| value.is_finite());
        (0..self.steps).map(value).collect()
    }

    pub(super) fn shares(&self, histogram: &Histogram) -> Option<Plot> {
        Plot::new(&self.values(histogram), 1.0)
    }
}

impl Plot {
    /// Absent if nothing was measured.
    pub(super) fn new(values: &[Option<f64>], top: f64) -> Option<Self> {
        values.iter().any(Option::is_some).then(|| Self {
            measured: area(values.iter().map(|value| f64::from(value.is_some()))),
            values: area(values.iter().map(|value| value.unwrap_or(0.0) / top)),
            has_gaps: values.contains(&None),
        })
    }
}

/// The outline of a bar for each fraction.
pub(super) fn area(fractions: impl Iterator<Item = f64>) -> String {
    let tops: Vec<u8> = fractions.map(|fraction| 100 - (fraction.clamp(0.0, 1.0) * 100.0).round() as u8).collect();
    let levels: String = tops.chunk_by(u8::eq).map(|level| format!("V{}h{}", level[0], level.len())).collect();
    format!("M0 100{levels}V100z")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_not_drawn_as_zero() {
        let plot = Plot::new(&[Some(0.0), None, Some(1.0), Some(1.0)], 2.0).unwrap();
        assert_eq!(plot.measured, "M0 100V0h1V100h1V0h2V100z");
        assert_eq!(plot.values, "M0 100V100h2V50h2V100z");
        assert!(Plot::new(&[None], 1.0).is_none());
    }
}
