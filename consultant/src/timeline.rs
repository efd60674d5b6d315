//! What each lane did over time, and what it is doing now, whether or not any experiment asks.

use std::collections::BTreeMap;

use whyslow_metrics::{CodeFocus, Focus, Grid, Lane, LaneId, LatestCall, MachineFocus, Metric};

use crate::profile::{Profile, ratio};
use crate::view::Span;

const METRICS: [Metric; 4] = [Metric::UserTime, Metric::SystemTime, Metric::WaitTime, Metric::ProcessorWait];

/// Whether this cell is a lane's or a named group's, and so is not for an experiment to write.
pub(crate) fn owns(metric: Metric, focus: &Focus) -> bool {
    let is_lane = matches!(focus, Focus { code: CodeFocus::All, machine: MachineFocus::Thread(_), object: None });
    let is_group =
        matches!(&focus.code, CodeFocus::Group(group) if group.name.is_some() && *focus == Focus::on_group(group));
    (is_lane && (METRICS.contains(&metric) || metric == Metric::MpiTime)) || (is_group && metric == Metric::TotalTime)
}

pub(crate) fn record(grid: &mut Grid, span: Span, profile: &Profile) {
    let mut lanes = BTreeMap::<LaneId, (f64, f64, [f64; METRICS.len()])>::new();
    for (site, amount) in profile.rows.iter().filter(|(site, _)| !site.stalled) {
        let (life_s, in_mpi_s, times_s) = lanes.entry(site.lane).or_default();
        *life_s += amount.time_s;
        *in_mpi_s += if Metric::MpiTime.includes(site.state) { amount.time_s } else { 0.0 };
        if let Some(index) = METRICS.iter().position(|metric| metric.includes(site.state)) {
            times_s[index] += amount.time_s;
        }
    }
    for (lane, (life_s, in_mpi_s, times_s)) in lanes {
        let focus = Focus { machine: MachineFocus::Thread(lane), ..Focus::default() };
        for (metric, time_s) in METRICS.into_iter().zip(times_s) {
            grid.record(metric, &focus, span[0]..span[1], ratio(time_s, life_s));
        }
        if in_mpi_s > 0.0 || grid.cell(Metric::MpiTime, &focus).is_some() {
            grid.record(Metric::MpiTime, &focus, span[0]..span[1], ratio(in_mpi_s, life_s));
        }
    }
}

/// `profile` holds one batch.
pub(crate) fn note_latest_calls(lanes: &mut [Lane], profile: &Profile) {
    let mut longest_s = BTreeMap::<LaneId, f64>::new();
    for (site, amount) in profile.rows.iter().filter(|(site, _)| !site.stalled) {
        let Some(stack) = &site.stack else { continue };
        let longest_s = longest_s.entry(site.lane).or_default();
        if amount.time_s > *longest_s {
            *longest_s = amount.time_s;
            let (frame, call) = (stack.own_frame().cloned(), stack.runtime_call().cloned());
            lanes[usize::from(site.lane.0)].latest = Some(LatestCall { state: site.state, frame, call });
        }
    }
}
