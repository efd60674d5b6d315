//! What is folded: one rank with all its processes, or a pool that a host has already made.

use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_metrics::{HostId, Ranks, Slice, State, ThreadReport, Wait};

/// A thread that is blocked for all but this much of its life is a helper, and needs no lane.
const WORKING_PART: f64 = 0.05;
/// What time is worth whose state only the counters tell, and time whose place may be carried over from earlier.
const COUNTED_SAMPLES_A_SECOND: f64 = 200.0;
const CARRIED_SAMPLES_A_SECOND: f64 = 1.0;

pub(super) struct Member {
    pub(super) ranks: Ranks,
    pub(super) host: HostId,
    /// In the order of their ids.
    pub(super) reports: Vec<ThreadReport>,
}

/// How a member spent one batch.
#[derive(Clone, Copy)]
pub(super) struct Conduct {
    /// The part of its time that it spent outside MPI, and how many threads of each of its ranks computed.
    pub(super) traits: [f64; 2],
    pub(super) samples: f64,
}

impl Member {
    /// In the order of their ranks.
    pub(super) fn gather(reports: impl Iterator<Item = ThreadReport>) -> Vec<Self> {
        let mut members = BTreeMap::<Ranks, Vec<ThreadReport>>::new();
        reports.for_each(|report| members.entry(report.thread.ranks.clone()).or_default().push(report));
        let member = |(ranks, mut reports): (Ranks, Vec<ThreadReport>)| {
            reports.sort_by_key(|report| report.thread.id);
            Self { ranks, host: common_host(reports.iter().map(|report| report.thread.host)), reports }
        };
        members.into_iter().map(member).collect()
    }

    /// Nothing unless it lived through the batch.
    pub(super) fn conduct(&self, length: Duration) -> Option<Conduct> {
        let effort = |report: &&ThreadReport| (time(report, is_in_mpi), time(report, State::is_on_processor));
        let caller = self.reports.iter().max_by_key(effort)?;
        let life_s = time(caller, |_| true).as_secs_f64();
        let has_lasted = !caller.ended && life_s >= length.as_secs_f64() * self.ranks.copies() / 2.0;
        // Helpers that live for a moment would each count as a whole thread.
        let lasting = self.reports.iter().filter(|report| time(report, |_| true).as_secs_f64() >= life_s / 2.0);
        let computing = lasting.filter_map(|report| share(report, State::is_useful)).sum();
        let samples = caller.slices.iter().filter(|slice| is_telling(slice.state)).map(worth).sum();
        let outside = 1.0 - share(caller, is_in_mpi)?;
        has_lasted.then_some(Conduct { traits: [outside, computing], samples })
    }
}

/// In samples. The search may have turned sampling off just because it cannot see the one rank that computes.
fn worth(slice: &Slice) -> f64 {
    let rate = if slice.stack.is_none() { COUNTED_SAMPLES_A_SECOND } else { CARRIED_SAMPLES_A_SECOND };
    f64::from(slice.samples) + rate * slice.time.as_secs_f64()
}

/// A thread that waits for a processor would have gone on as it was, inside MPI or outside.
fn is_telling(state: State) -> bool {
    !state.is_queued() && state != State::Unknown
}

fn share(report: &ThreadReport, wanted: fn(State) -> bool) -> Option<f64> {
    Some(time(report, is_telling))
        .filter(|told| !told.is_zero())
        .map(|told| time(report, wanted).div_duration_f64(told))
}

pub(super) fn is_working(report: &ThreadReport) -> bool {
    let is_busy = |state| is_in_mpi(state) || !matches!(state, State::Blocked(_));
    time(report, is_busy).as_secs_f64() > WORKING_PART * time(report, |_| true).as_secs_f64()
}

pub(super) fn common_host(hosts: impl IntoIterator<Item = HostId>) -> HostId {
    hosts.into_iter().reduce(|a, b| if a == b { a } else { HostId::SEVERAL }).unwrap_or_default()
}

fn is_in_mpi(state: State) -> bool {
    state.wait().is_some_and(Wait::is_mpi)
}

fn time(report: &ThreadReport, wanted: fn(State) -> bool) -> Duration {
    let slices = report.slices.iter().filter(|slice| wanted(slice.state));
    slices.map(|slice| slice.time).fold(Duration::ZERO, Duration::saturating_add)
}
