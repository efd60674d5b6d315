//! A finished search as it was at an earlier moment, rebuilt from its log.

use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_consultant::{Decision, Event, ExperimentId, ExperimentView, Phase, Status, Steer, View};
use whyslow_metrics::{Histogram, Measurement};

/// At its first speed, a run of any length plays in about this time.
const PLAYING_TIME_S: f64 = 20.0;
const SLOWEST_START: f64 = 0.25;
const SPEEDS: [f64; 2] = [1.0 / 16.0, 1_048_576.0];

pub(crate) struct Playback {
    /// How many decisions have been made.
    made: usize,
    now_s: f64,
    pub(super) speed: f64,
    pub(super) is_playing: bool,
}

impl Playback {
    pub(super) fn at_start(view: &View) -> Self {
        let speed = (end_s(view) / PLAYING_TIME_S).log2().round().exp2().clamp(SLOWEST_START, SPEEDS[1]);
        Self { made: 0, now_s: 0.0, speed, is_playing: false }
    }

    pub(super) fn at_end(view: &View) -> Self {
        Self { made: view.decisions.len(), now_s: end_s(view), ..Self::at_start(view) }
    }

    pub(crate) fn now_s(&self) -> f64 {
        self.now_s
    }

    /// The part of the run that has been played.
    pub(super) fn progress(&self, view: &View) -> f64 {
        self.now_s / end_s(view)
    }

    pub(super) fn made<'a>(&self, view: &'a View) -> &'a [Decision] {
        view.decisions.get(..self.made).unwrap_or(&view.decisions)
    }

    pub(super) fn step(&mut self, decisions: isize, view: &View) {
        self.is_playing = false;
        self.made = self.made.saturating_add_signed(decisions).min(view.decisions.len());
        self.now_s = self.made(view).last().map_or(0.0, |decision| time_s(decision, view));
    }

    /// Goes to a part of the way through the run.
    pub(super) fn seek(&mut self, progress: f64, view: &View) {
        self.go_to(progress * end_s(view), view);
    }

    pub(super) fn toggle(&mut self, view: &View) {
        if !self.is_playing && self.now_s >= end_s(view) {
            (self.made, self.now_s) = (0, 0.0);
        }
        self.is_playing = !self.is_playing;
    }

    pub(super) fn change_speed(&mut self, factor: f64) {
        self.speed = (self.speed * factor).clamp(SPEEDS[0], SPEEDS[1]);
    }

    pub(super) fn play(&mut self, passed: Duration, view: &View) {
        self.go_to(self.now_s + passed.as_secs_f64() * self.speed, view);
        self.is_playing = self.now_s < end_s(view);
    }

    fn go_to(&mut self, at_s: f64, view: &View) {
        self.now_s = at_s.min(end_s(view));
        self.made = view.decisions.iter().take_while(|decision| time_s(decision, view) <= self.now_s).count();
    }

    /// The experiment that was last decided about.
    pub(super) fn subject(&self, view: &View) -> Option<ExperimentId> {
        self.made(view).iter().rev().find_map(|decision| subject(&decision.event))
    }

    /// The measurements that were on, with their rates.
    pub(super) fn rates(&self, view: &View) -> BTreeMap<Measurement, f64> {
        let changes = self.made(view).iter().filter_map(|decision| match decision.event {
            Event::Instrument { measurement, rate, .. } => Some((measurement, rate)),
            _ => None,
        });
        let latest: BTreeMap<_, _> = changes.collect();
        latest.into_iter().filter_map(|(measurement, rate)| Some((measurement, rate?))).collect()
    }

    /// Those that had been noticed, which is some time after they began.
    pub(crate) fn phases(&self, view: &View) -> Vec<Phase> {
        let latest = self.made(view).iter().rfind(|decision| matches!(decision.event, Event::Phase { .. }));
        let noticed_s = latest.map_or(0.0, |decision| decision.at_s);
        let known = |phase: &Phase| Phase {
            id: phase.id,
            spans: phase.spans.iter().filter(|span| span[0] <= noticed_s).copied().collect(),
        };
        view.phases.iter().map(known).collect()
    }

    /// The buckets that were complete. Part of a later one would leak what had not happened yet.
    pub(super) fn past(&self, histogram: &Histogram) -> Histogram {
        let complete = histogram.buckets().iter().take(self.complete_buckets(histogram)).copied().collect();
        Histogram::from_parts(histogram.width_s(), complete).unwrap_or_default()
    }

    fn complete_buckets(&self, histogram: &Histogram) -> usize {
        (self.now_s / histogram.width_s() + 1e-9) as usize
    }

    pub(super) fn experiments(&self, view: &View) -> Vec<ExperimentView> {
        let (standings, rates) = (self.standings(view), self.rates(view));
        let then = |experiment: &ExperimentView| {
            // A folded log may have lost an experiment's first entries.
            let unlogged =
                Standing { status: Status::Undecided, opened_at_s: experiment.created_at_s, has_held: false };
            let existed = experiment.created_at_s < self.now_s;
            let standing = standings.get(&experiment.id).copied().or(existed.then_some(unlogged))?;
            let value = view.grid.cell(experiment.metric, &experiment.focus).and_then(|cell| {
                let known_s = self.complete_buckets(&cell.histogram) as f64 * cell.histogram.width_s();
                cell.histogram.over(standing.opened_at_s..known_s).value()
            });
            Some(ExperimentView {
                status: standing.status,
                instrumented: wanted(experiment, standing.status).is_some_and(|wanted| rates.contains_key(&wanted)),
                value,
                interval: None,
                confirmed_at_s: experiment.confirmed_at_s.filter(|at_s| standing.has_held || *at_s < self.now_s),
                ..experiment.clone()
            })
        };
        let mut experiments: Vec<ExperimentView> = view.experiments.iter().filter_map(then).collect();
        if let Some(threshold) = self.earlier_threshold(view) {
            let steered = experiments.iter_mut().filter(|experiment| experiment.threshold == view.summary.threshold);
            steered.for_each(|experiment| experiment.threshold = threshold);
        }
        experiments
    }

    fn standings(&self, view: &View) -> BTreeMap<ExperimentId, Standing> {
        let mut standings = BTreeMap::new();
        for decision in self.made(view) {
            let Event::Experiment { id, status } = decision.event else { continue };
            let standing = standings.entry(id).or_insert(Standing { status, opened_at_s: 0.0, has_held: false });
            standing.status = status;
            standing.has_held |= status == Status::True;
            if status == Status::Undecided {
                standing.opened_at_s = decision.at_s;
            }
        }
        standings
    }

    /// Present if the user changed the threshold later. The log does not hold the first one, which is then NaN.
    fn earlier_threshold(&self, view: &View) -> Option<f64> {
        let threshold = |decision: &Decision| match decision.event {
            Event::Steer { order: Steer::Threshold(threshold) } => Some(threshold),
            _ => None,
        };
        view.decisions.iter().skip(self.made).find_map(threshold)?;
        Some(self.made(view).iter().rev().find_map(threshold).unwrap_or(f64::NAN))
    }
}

#[derive(Clone, Copy)]
struct Standing {
    status: Status,
    /// Evidence counts from here.
    opened_at_s: f64,
    has_held: bool,
}

pub(super) fn subject(event: &Event) -> Option<ExperimentId> {
    match event {
        Event::Experiment { id, .. } | Event::Steer { order: Steer::Refine(id) | Steer::Prune(id) } => Some(*id),
        _ => None,
    }
}

/// The measurement that the search asks for on behalf of an experiment in this state.
fn wanted(experiment: &ExperimentView, status: Status) -> Option<Measurement> {
    let is_open = matches!(status, Status::Queued | Status::Undecided | Status::True);
    experiment.metric.wanted(&experiment.focus, status == Status::True).filter(|_| is_open)
}

fn end_s(view: &View) -> f64 {
    Some(view.summary.elapsed_s).filter(|end_s| end_s.is_finite() && *end_s > 0.0).unwrap_or_default()
}

fn time_s(decision: &Decision, view: &View) -> f64 {
    if decision.at_s > 0.0 { decision.at_s.min(end_s(view)) } else { 0.0 }
}
