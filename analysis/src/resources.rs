//! Metrics by resources: one hierarchy of a run as a tree, with each kind of time at every node.

mod events;
mod period;
mod probed;
mod resource;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;
use whyslow_consultant::View;
use whyslow_metrics::{Axis, Bucket, Cell, Function, Measurement, Metric, State, Wait};

use crate::cost::sound_rows;
use crate::histograms::combine;
use crate::timeline::Activity;
pub use period::Period;
pub use probed::Probed;
pub use resource::Resource;

/// The total is the sum of the next four, so here it includes waiting for a processor.
pub const METRICS: [Metric; Metric::OF_STATES.len()] = Metric::OF_STATES;

/// How a cell's values over time are made one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Current,
    Mean,
    Minimum,
    Maximum,
}

/// Seconds of thread time, in the order of [`METRICS`].
#[derive(Clone, Copy, Debug, Default)]
struct Times {
    by_metric: [f64; METRICS.len()],
    unknown_wait_s: f64,
}

impl Times {
    fn of(state: State, time_s: f64) -> Self {
        let part = |is_included| if is_included { time_s } else { 0.0 };
        Self {
            by_metric: METRICS
                .map(|metric| part(metric.includes(state) || (metric == Metric::TotalTime && state.is_queued()))),
            unknown_wait_s: part(state.wait() == Some(Wait::Unknown)),
        }
    }

    fn add(&mut self, other: &Self) {
        self.by_metric.iter_mut().zip(other.by_metric).for_each(|(sum, time_s)| *sum += time_s);
        self.unknown_wait_s += other.unknown_wait_s;
    }

    fn get(&self, metric: Metric) -> Option<f64> {
        METRICS.iter().position(|listed| *listed == metric).map(|index| self.by_metric[index])
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub resource: Resource,
    /// Indices into [`Resources::nodes`]. They add up to this node, but a function may be divided twice: among its
    /// lines, and among its callers.
    pub children: Vec<usize>,
    times: Times,
}

/// One hierarchy over one period. Its values are mean numbers of threads: 1 is one thread all the time.
#[derive(Clone, Debug)]
pub struct Resources {
    axis: Axis,
    period: Period,
    nodes: Vec<Node>,
    /// The time that has a place in this hierarchy, over the whole run.
    placed: Times,
    /// Over the whole run.
    whole: Times,
    elapsed_s: f64,
    /// By the index of the node, and of the event.
    event_amounts: FxHashMap<(usize, usize), f64>,
}

impl Resources {
    /// `divides` chooses the functions that get their lines and callers, which would be most of the nodes.
    pub fn new(view: &View, axis: Axis, period: Period, divides: impl Fn(&Function) -> bool) -> Self {
        let node = |resource| Node { resource, children: Vec::new(), times: Times::default() };
        let mut nodes = vec![node(Resource::Job)];
        let mut indices = FxHashMap::<(usize, Resource), usize>::default();
        let (mut placed, mut whole) = (Times::default(), Times::default());
        let levels = resource::Levels::of(view);
        for row in sound_rows(view) {
            let times = Times::of(row.state, row.time_s);
            whole.add(&times);
            if resource::has_place(row, axis) {
                placed.add(&times);
            }
            if !period.includes_phase(row.phase) {
                continue;
            }
            nodes[0].times.add(&times);
            resource::descend(view, row, axis, &levels, &divides, |parent, resource| {
                let index = *indices.entry((parent, resource)).or_insert_with_key(|(_, resource)| {
                    let index = nodes.len();
                    nodes.push(node(resource.clone()));
                    nodes[parent].children.push(index);
                    index
                });
                nodes[index].times.add(&times);
                index
            });
        }
        if axis == Axis::Code {
            probed::add(view, &mut nodes);
        }
        let (elapsed_s, event_amounts) = (view.summary.elapsed_s, FxHashMap::default());
        let mut resources = Self { axis, period, nodes, placed, whole, elapsed_s, event_amounts };
        resources.place_events(view, divides);
        resources
    }

    /// The first is the whole job, and a parent comes before its children.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn period(&self) -> &Period {
        &self.period
    }

    /// The metrics that are not empty in this run, whatever the period.
    pub fn metrics(&self) -> Vec<Metric> {
        /// Less than this many threads would be shown as none.
        const LEAST: f64 = 0.000_5;
        let times = if self.axis == Axis::Object { &self.placed } else { &self.whole };
        let is_present = |metric: &Metric| times.get(*metric).is_some_and(|time_s| time_s > LEAST * self.elapsed_s);
        METRICS.into_iter().filter(|metric| *metric == Metric::TotalTime || is_present(metric)).collect()
    }

    /// Absent where it was not measured. Only the mean is known for a resource that has no history.
    pub fn value(&self, view: &View, node: &Node, metric: Metric, statistic: Statistic) -> Option<f64> {
        // The current value is finer than a bucket, and must not lie outside the extremes.
        let extreme = |of_buckets: fn(&Cell) -> Option<f64>, outer: fn(f64, f64) -> f64| {
            let cell = self.history(view, node, metric)?;
            Some(cell.current.into_iter().fold(of_buckets(&cell)?, outer))
        };
        let value = match statistic {
            Statistic::Mean => self.time_s(node, metric)? / self.period.length_s(),
            Statistic::Current => self.history(view, node, metric)?.current?,
            Statistic::Minimum => extreme(Cell::minimum, f64::min)?,
            Statistic::Maximum => extreme(Cell::maximum, f64::max)?,
        };
        (value.is_finite() && value >= 0.0).then_some(value)
    }

    /// Seconds, summed over threads. Absent where nothing could have put that kind of time there.
    pub fn time_s(&self, node: &Node, metric: Metric) -> Option<f64> {
        let time_s = node.times.get(metric)?;
        let was_never_placed = node.resource.is_sampled() && self.placed.get(metric) == Some(0.0);
        let was_never_told_apart = self.unknown_wait_s(node, metric) > 0.0
            && node.times.get(Metric::WaitTime) == Some(node.times.unknown_wait_s);
        (!was_never_placed && !was_never_told_apart).then_some(time_s)
    }

    /// For a kind of waiting, the seconds of unknown kind by which it may fall short.
    pub fn unknown_wait_s(&self, node: &Node, metric: Metric) -> f64 {
        let is_kind_of_wait = metric.requires() == Some(Measurement::WaitStacks);
        if is_kind_of_wait { node.times.unknown_wait_s } else { 0.0 }
    }

    /// What lies in the period. It is kept only for the costliest resources.
    pub fn history(&self, view: &View, node: &Node, metric: Metric) -> Option<Cell> {
        let focus = node.resource.focus()?;
        let kept = |metric| view.usage.cell(metric, &focus);
        self.period.clip(match metric {
            Metric::TotalTime => total(Activity::COUNTED.map(|activity| kept(activity.metric())))?,
            _ => kept(metric)?.clone(),
        })
    }
}

/// A kind of time that never occurred has no cell. A gap in any other is a gap in their sum.
fn total(parts: [Option<&Cell>; Activity::COUNTED.len()]) -> Option<Cell> {
    let histograms: Vec<_> = parts.iter().flatten().map(|cell| &cell.histogram).collect();
    let histogram = combine(&histograms, |buckets| {
        let covered_s = buckets.iter().map(|bucket| bucket.covered_s).fold(f64::INFINITY, f64::min);
        Bucket { total_s: buckets.iter().filter_map(Bucket::value).sum::<f64>() * covered_s, covered_s }
    });
    (!histograms.is_empty()).then(|| Cell { current: parts.iter().flatten().map(|cell| cell.current).sum(), histogram })
}
