//! What is folded: one rank with all its processes, or a pool that a host has already made.

use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_metrics::{HostId, Ranks, State, ThreadReport, Wait};

/// A thread that is blocked for all but this much of its life is a helper, and needs no lane.
const WORKING_PART: f64 = 0.05;

pub(super) struct Member {
    pub(super) ranks: Ranks,
    pub(super) host: HostId,
    /// In the order of their ids.
    pub(super) reports: Vec<ThreadReport>,
}

/// How a member spent one batch.
#[derive(Clone, Copy)]
pub(super) struct Conduct {
    /// The part of its time that it spent outside MPI, and the processors that each of its ranks computed on.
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

    /// Nothing unless it was sampled, and lived through the batch.
    pub(super) fn conduct(&self, length: Duration) -> Option<Conduct> {
        let effort = |report: &&ThreadReport| (time(report, is_in_mpi), time(report, State::is_on_processor));
        let caller = self.reports.iter().max_by_key(effort)?;
        let time_s = |wanted| time(caller, wanted).as_secs_f64();
        // A rank that waits for a processor would have gone on as it was, inside MPI or outside.
        let told_s = time_s(|state| !state.is_queued() && state != State::Unknown);
        let life_s = time_s(|_| true);
        let samples: f64 = caller.slices.iter().map(|slice| f64::from(slice.samples)).sum();
        let useful_s: f64 = self.reports.iter().map(|report| time(report, State::is_useful).as_secs_f64()).sum();
        let has_lasted = !caller.ended && life_s >= length.as_secs_f64() * self.ranks.copies() / 2.0;
        (has_lasted && samples > 0.0 && told_s > 0.0)
            .then(|| Conduct { traits: [1.0 - time_s(is_in_mpi) / told_s, useful_s / life_s], samples })
    }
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
