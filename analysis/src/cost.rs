//! Which of a profile's time counts as a cost of the code, and of which kind.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use whyslow_consultant::{ProfileRow, View};
use whyslow_metrics::{Lane, LaneId, Wait};

/// A thread that is at work for less of its life than this merely idles or supervises.
const WORKING_PART: f64 = 0.05;

/// Thread time. Spinning is waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub computing_s: f64,
    pub waiting_s: f64,
}

impl Cost {
    pub fn total_s(self) -> f64 {
        self.computing_s + self.waiting_s
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.computing_s += other.computing_s;
        self.waiting_s += other.waiting_s;
    }
}

/// Whose waiting counts. Computing always does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Threads {
    /// A pool of sleeping threads would otherwise outweigh all the work.
    #[default]
    Working,
    All,
}

/// A profile, seen through a choice of threads.
pub struct Costs<'a> {
    view: &'a View,
    threads: Threads,
    /// The chosen lanes that are one thread each, or one in each of their ranks.
    pub(crate) compared: BTreeSet<LaneId>,
}

impl<'a> Costs<'a> {
    pub fn new(view: &'a View, threads: Threads) -> Self {
        let mut lanes = BTreeMap::<LaneId, (f64, f64)>::new();
        for row in sound_rows(view).filter(|row| is_one_thread(view, row.lane)) {
            let (life_s, at_work_s) = lanes.entry(row.lane).or_default();
            *life_s += row.time_s;
            *at_work_s += time_at_work_s(row);
        }
        lanes.retain(|_, (life_s, at_work_s)| threads == Threads::All || *at_work_s >= WORKING_PART * *life_s);
        Self { view, threads, compared: lanes.into_keys().collect() }
    }

    pub fn rows(&self) -> impl Iterator<Item = (&'a ProfileRow, Cost)> {
        let costed = sound_rows(self.view).map(|row| {
            let counts_whole = self.threads == Threads::All || self.compared.contains(&row.lane);
            let time_s = if counts_whole { row.time_s } else { time_at_work_s(row) };
            let is_computing = row.state.is_on_processor() && row.state.wait().is_none();
            let (computing_s, waiting_s) = if is_computing { (time_s, 0.0) } else { (0.0, time_s) };
            (row, Cost { computing_s, waiting_s })
        });
        costed.filter(|(_, cost)| cost.total_s() > 0.0)
    }
}

pub(crate) fn is_one_thread(view: &View, lane: LaneId) -> bool {
    view.lanes.get(usize::from(lane.0)).is_some_and(Lane::is_distinct)
}

/// The job's own rows, without its launchers'. A file may hold any number, but these can be summed and squared.
pub fn sound_rows(view: &View) -> impl Iterator<Item = &ProfileRow> {
    let is_launcher = |row: &ProfileRow| view.lanes.get(usize::from(row.lane.0)).is_some_and(|lane| lane.is_launcher);
    view.profile.iter().filter(move |row| row.time_s > 0.0 && row.time_s < 1e15 && !is_launcher(row))
}

pub(crate) fn time_at_work_s(row: &ProfileRow) -> f64 {
    match row.state.wait() {
        wait if wait.is_none_or(Wait::is_hindrance) => row.time_s,
        // These only hand the delay on to whoever is waited for.
        Some(Wait::Join | Wait::Child | Wait::Condition) => 0.0,
        Some(Wait::Network | Wait::Pipe | Wait::Sleep | Wait::Unknown) if row.critical_s > 0.0 => {
            row.critical_s.min(row.time_s)
        }
        _ => 0.0,
    }
}
