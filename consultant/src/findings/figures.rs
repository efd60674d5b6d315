//! The figures that back a finding up, from the counts of the threads that bear it.

use std::collections::BTreeMap;

use whyslow_metrics::{Counts, Metric, State};

use super::Cost;
use crate::profile::ratio;
use crate::table::{Row, Table};

/// A thread's counts describe a cost only if it is nearly all of that thread's time of its kind.
const DESCRIBED_PART: f64 = 0.85;
/// Fewer reads and writes than this cannot be what the kernel's time goes to.
const TELLING_CALLS_PER_S: f64 = 1000.0;

pub(super) fn figures(table: &Table, cost: &Cost) -> BTreeMap<String, f64> {
    let phases = || table.profiles.iter().zip(&cost.held).filter(|(_, held)| **held).map(|(profile, _)| profile);
    let mut counts = Counts::default();
    for profile in phases() {
        cost.bearers.iter().filter_map(|lane| profile.counts.get(lane)).for_each(|lane| counts += *lane);
    }
    let is_borne = |row: &&Row| cost.held[row.stretch] && cost.bearers.contains(&row.site.lane);
    let time_s = |rows: &[Row], wanted: fn(State) -> bool| -> f64 {
        rows.iter().filter(is_borne).filter(|row| wanted(row.site.state)).map(|row| row.amount.time_s).sum()
    };
    let describes = |kind: fn(State) -> bool| {
        time_s(cost.rows, kind) > 0.0 && time_s(cost.rows, kind) >= DESCRIBED_PART * time_s(&table.rows, kind)
    };
    let per_s = |count: u64| ratio(count as f64, cost.held_s);
    let is_blocked = |state| matches!(state, State::Blocked(_));

    let figures = match cost.metric {
        Metric::PagingTime if describes(|state| state == State::Paging) => {
            vec![("faults_per_s", per_s(counts.page_faults))]
        }
        Metric::SystemTime
            if describes(|state| state == State::Kernel) && per_s(counts.io_calls) >= TELLING_CALLS_PER_S =>
        {
            vec![
                ("calls_per_s", per_s(counts.io_calls)),
                ("bytes_per_call", ratio(counts.io_bytes as f64, counts.io_calls as f64)),
            ]
        }
        Metric::ProcessorWait | Metric::ThrottledTime => {
            let wanting_s =
                time_s(&table.rows, |state| state.is_on_processor() || Metric::ProcessorWait.includes(state));
            let (_, processors) = table.extent(&cost.held);
            vec![("runnable_threads", ratio(wanting_s, cost.held_s)), ("processors", processors)]
        }
        // An MPI library may nap many times in one wait, and so do threads that wait for the GIL.
        metric if metric.is_mpi() || metric == Metric::GilWait => Vec::new(),
        _ if describes(is_blocked) => vec![
            ("waits_per_s", per_s(counts.sleeps)),
            ("mean_wait_s", ratio(time_s(cost.rows, is_blocked), counts.sleeps as f64)),
        ],
        _ => Vec::new(),
    };
    figures.into_iter().filter(|(_, value)| *value > 0.0).map(|(name, value)| (name.to_owned(), value)).collect()
}
