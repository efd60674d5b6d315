//! Signs in the batches that call for a measurement, whatever the experiments ask for.

use std::collections::BTreeMap;

use whyslow_metrics::{Batch, Measurement, State, ThreadReport};

use crate::budget::Demand;
use crate::profile::ratio;
use crate::roster::{Roster, time_s};

/// How much each batch counts against the earlier ones.
const FRESHNESS: f64 = 0.2;

#[derive(Default)]
pub(crate) struct Cues {
    /// The recent share of running time in threads that soon ended. A thread's first sample comes only after a whole
    /// period, so slow sampling would miss them, and without samples their time cannot be counted at all.
    transient: f64,
    /// The recent share of running time that was spinning or, in a rank, may have been. Only frequent samples tell who
    /// spun while who worked.
    spinning: f64,
    /// A thread that was working has stopped dead, as it would in a deadlock.
    worker_halted: bool,
}

impl Cues {
    pub(crate) fn read(&mut self, batch: &Batch, roster: &Roster) {
        let runs = |state: State| state.is_on_processor() || state == State::Unknown;
        let share = |time_of: &dyn Fn(&ThreadReport) -> f64| {
            let running_s: f64 = batch.threads.iter().map(|report| time_s(report, runs)).sum();
            ratio(batch.threads.iter().map(time_of).sum(), running_s.max(batch.length().as_secs_f64()))
        };
        let transient = share(&|report| if report.ended { time_s(report, runs) } else { 0.0 });
        let spinning = share(&|report| {
            let is_rank = !report.thread.ranks.is_empty();
            time_s(report, |state| matches!(state, State::Spinning(_)) || (is_rank && state == State::Unknown))
        });
        self.transient += (transient - self.transient) * FRESHNESS;
        self.spinning += (spinning - self.spinning) * FRESHNESS;
        self.worker_halted = batch.threads.iter().any(|report| {
            let is_blocked = time_s(report, |state| !matches!(state, State::Blocked(_))) == 0.0;
            is_blocked && roster.members.get(&report.thread.id).is_some_and(|member| member.is_working())
        });
    }

    /// `is_early` says that the phase is young enough for the full rate.
    pub(crate) fn add_to(&self, demands: &mut BTreeMap<Measurement, Demand>, threshold: f64, is_early: bool) {
        if self.transient.max(self.spinning) > threshold {
            demands.entry(Measurement::CpuStacks).or_default().eager |= is_early;
        }
        if self.worker_halted {
            demands.entry(Measurement::WaitStacks).or_default();
        }
    }
}
