//! The time of each function outside the runtimes, and how evenly the threads share it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use whyslow_consultant::View;
use whyslow_metrics::{Frame, Function, LaneId};

use crate::cost::{Cost, Costs, Threads, is_one_thread};
use crate::ranks::{Cohort, cohorts};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FunctionTable {
    /// By exclusive time, greatest first.
    pub functions: Vec<FunctionTimes>,
    /// How many threads each [`Spread`] is across.
    pub threads: usize,
    /// All the time that counts, with or without a place.
    pub total_s: f64,
    /// The part that is in no function here: it has no stack, or one that is all the runtimes'.
    pub unplaced_s: f64,
    /// The part of `unplaced_s` that was a wait for a processor, which is no function's doing.
    pub queued_s: f64,
    /// The part in threads that share a lane. It is in the functions' costs, and in no spread.
    pub pooled_s: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionTimes {
    pub function: Arc<Function>,
    /// In the function itself, and in the runtime code that it calls.
    pub exclusive: Times,
    /// With all that it calls. Recursion counts once.
    pub inclusive: Times,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Times {
    pub cost: Cost,
    /// Absent where none of the cost is in the threads that are compared.
    pub spread: Option<Spread>,
    /// The file and the line with most of the cost.
    pub costliest_line: Option<(Arc<str>, u32)>,
}

/// A thread that never ran the function counts as zero. Each of the ranks that were folded into one has their mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub mean_s: f64,
    /// The population's standard deviation.
    pub deviation_s: f64,
    pub minimum_s: f64,
    pub maximum_s: f64,
}

impl FunctionTable {
    pub fn new(view: &View, threads: Threads) -> Self {
        let costs = Costs::new(view, threads);
        let cohorts = cohorts(view, costs.compared.iter().copied());
        let threads = cohorts.iter().map(|cohort| cohort.ranks.copies()).sum::<f64>() as usize;
        let mut table = Self { threads, ..Self::default() };
        let mut tallies = HashMap::<&Arc<Function>, FunctionTally>::new();
        let (mut met_functions, mut met_frames) = (HashSet::new(), HashSet::new());
        for (row, cost) in costs.rows() {
            table.total_s += cost.total_s();
            table.pooled_s += if is_one_thread(view, row.lane) { 0.0 } else { cost.total_s() };
            let Some(stack) = row.stack.as_ref().filter(|stack| stack.own_depth().is_some()) else {
                table.unplaced_s += cost.total_s();
                table.queued_s += if row.state.is_queued() { cost.total_s() } else { 0.0 };
                continue;
            };
            let lane = Some(row.lane).filter(|lane| costs.compared.contains(lane));
            met_functions.clear();
            met_frames.clear();
            for (height, frame) in stack.frames().iter().rev().filter(|frame| !frame.function.runtime).enumerate() {
                let tally = tallies.entry(&frame.function).or_default();
                if height == 0 {
                    tally.exclusive.add(lane, cost);
                    tally.exclusive.add_line(frame, cost);
                }
                if met_functions.insert(&frame.function) {
                    tally.inclusive.add(lane, cost);
                }
                if met_frames.insert(frame) {
                    tally.inclusive.add_line(frame, cost);
                }
            }
        }
        table.functions = tallies.into_iter().map(|(function, tally)| tally.finish(function, &cohorts)).collect();
        table.functions.sort_by(|a, b| {
            let greater = |a: &Times, b: &Times| b.cost.total_s().total_cmp(&a.cost.total_s());
            greater(&a.exclusive, &b.exclusive)
                .then(greater(&a.inclusive, &b.inclusive))
                .then_with(|| a.function.cmp(&b.function))
        });
        table
    }
}

#[derive(Default)]
struct FunctionTally<'a> {
    exclusive: Tally<'a>,
    inclusive: Tally<'a>,
}

impl FunctionTally<'_> {
    fn finish(self, function: &Arc<Function>, cohorts: &[Cohort]) -> FunctionTimes {
        FunctionTimes {
            function: Arc::clone(function),
            exclusive: self.exclusive.finish(cohorts),
            inclusive: self.inclusive.finish(cohorts),
        }
    }
}

#[derive(Default)]
struct Tally<'a> {
    cost: Cost,
    lanes_s: BTreeMap<LaneId, f64>,
    lines_s: BTreeMap<(&'a Arc<str>, u32), f64>,
}

impl<'a> Tally<'a> {
    fn add(&mut self, lane: Option<LaneId>, cost: Cost) {
        self.cost += cost;
        if let Some(lane) = lane {
            *self.lanes_s.entry(lane).or_default() += cost.total_s();
        }
    }

    fn add_line(&mut self, frame: &'a Frame, cost: Cost) {
        if let (Some(file), Some(line @ 1..)) = (&frame.file, frame.line) {
            *self.lines_s.entry((file, line)).or_default() += cost.total_s();
        }
    }

    fn finish(self, cohorts: &[Cohort]) -> Times {
        let spread = (!self.lanes_s.is_empty()).then(|| {
            let part_s = |(lane, part): &(LaneId, f64)| self.lanes_s.get(lane).map_or(0.0, |time_s| time_s * part);
            let each = |cohort: &Cohort| (cohort.lanes.iter().map(part_s).sum(), cohort.ranks.copies());
            let weighted: Vec<(f64, f64)> = cohorts.iter().map(each).collect();
            let threads: f64 = weighted.iter().map(|(_, copies)| copies).sum();
            let mean = |of: &dyn Fn(f64) -> f64| {
                weighted.iter().map(|(time_s, copies)| of(*time_s) * copies).sum::<f64>() / threads
            };
            let mean_s = mean(&|time_s| time_s);
            let variance = mean(&|time_s| (time_s - mean_s).powi(2));
            let times_s = || weighted.iter().map(|(time_s, _)| *time_s);
            Spread {
                mean_s,
                deviation_s: variance.sqrt(),
                minimum_s: times_s().fold(f64::INFINITY, f64::min),
                maximum_s: times_s().fold(0.0, f64::max),
            }
        });
        let costliest = self.lines_s.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        Times { cost: self.cost, spread, costliest_line: costliest.map(|((file, line), _)| (Arc::clone(file), line)) }
    }
}
