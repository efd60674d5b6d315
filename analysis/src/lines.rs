//! The time of source files and of their lines.

use std::collections::BTreeMap;

use whyslow_consultant::View;
use whyslow_metrics::Frame;

use crate::cost::{Cost, Costs, Threads};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LineCost {
    /// On the line itself, and in the runtime code that it calls.
    pub own: Cost,
    /// In the other functions that it calls. Recursion counts once, and never as both.
    pub in_calls: Cost,
}

impl LineCost {
    pub fn total_s(self) -> f64 {
        self.own.total_s() + self.in_calls.total_s()
    }
}

/// By line number. `file` is a path as the run has it.
pub fn line_costs(view: &View, file: &str, threads: Threads) -> BTreeMap<u32, LineCost> {
    let line_of = |frame: &Frame| frame.line.filter(|line| *line > 0 && frame.file.as_deref() == Some(file));
    let mut lines = BTreeMap::<u32, LineCost>::new();
    for (row, cost) in Costs::new(view, threads).rows() {
        let Some(stack) = &row.stack else { continue };
        let own = stack.own_frame().and_then(|frame| line_of(frame));
        let mut passed: Vec<u32> =
            stack.frames().iter().filter(|frame| !frame.function.runtime).filter_map(|frame| line_of(frame)).collect();
        passed.sort_unstable();
        passed.dedup();
        for line in passed {
            let entry = lines.entry(line).or_default();
            *(if own == Some(line) { &mut entry.own } else { &mut entry.in_calls }) += cost;
        }
    }
    lines
}

/// The source files that hold at least `least_part` of the own time, costliest first, each with a module built from it.
pub fn costly_files(view: &View, least_part: f64) -> Vec<(&str, &str)> {
    let mut files = BTreeMap::<&str, (&str, f64)>::new();
    let mut total_s = 0.0;
    for (row, cost) in Costs::new(view, Threads::Working).rows() {
        total_s += cost.total_s();
        if let Some(frame) = row.stack.as_ref().and_then(|stack| stack.own_frame())
            && let Some(file) = &frame.file
        {
            files.entry(file).or_insert((&frame.function.module, 0.0)).1 += cost.total_s();
        }
    }
    let mut files: Vec<_> = files.into_iter().filter(|(_, (_, time_s))| *time_s >= least_part * total_s).collect();
    files.sort_by(|(_, (_, a_s)), (_, (_, b_s))| b_s.total_cmp(a_s));
    files.into_iter().map(|(file, (module, _))| (file, module)).collect()
}
