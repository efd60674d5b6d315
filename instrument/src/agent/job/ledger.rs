//! Turning a thread's counters into times that add up to its life.

use std::time::Duration;

use whyslow_metrics::Counts;

use crate::agent::proc::{Io, SchedStat};
use crate::agent::raw::Times;

/// The most time that is carried over, so that a misreading cannot colour the rest of the run.
const MOST_OWED: Duration = Duration::from_secs(1);

/// A thread's totals since it was created.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    pub sched: SchedStat,
    pub user_ticks: u64,
    pub system_ticks: u64,
    /// Those of the children that its process has reaped.
    pub reaped_user_ticks: u64,
    pub reaped_system_ticks: u64,
    pub faults: u64,
    pub sleeps: u64,
    pub io: Io,
}

/// What a thread did with the time in which it neither ran nor queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remainder {
    Blocked,
    Stopped,
    /// It never slept, so a hypervisor took the time, or the counters have yet to show it.
    Unknown,
}

/// The part that something has recently been of a whole, in which each unit of the whole outweighs the one before.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RecentShare {
    part: f64,
    whole: f64,
}

impl RecentShare {
    /// The last `memory` units or so count.
    pub(crate) fn add(&mut self, part: f64, rest: f64, memory: f64) {
        let fading = (-(part + rest) / memory).exp();
        (self.part, self.whole) = (self.part * fading + part, self.whole * fading + part + rest);
    }

    pub(crate) fn share(self) -> f64 {
        (self.part / self.whole.max(f64::MIN_POSITIVE)).min(1.0)
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub counters: Counters,
    /// How long it ran between the last two readings.
    pub last_run: Duration,
    pub last_faults: u64,
    pub last_sleeps: u64,
    // The counters lag, so one reading can show more than the time that has passed.
    run_owed: Duration,
    queue_owed: Duration,
    /// Of recent ticks. A light thread gets too few in one batch to tell user time from system time.
    system_ticks: RecentShare,
}

impl Ledger {
    /// Takes in a new reading, and returns the events since the one before.
    pub(crate) fn enter(&mut self, new: Counters) -> Counts {
        let old = std::mem::replace(&mut self.counters, new);
        self.last_run = new.sched.run.saturating_sub(old.sched.run);
        self.last_faults = new.faults.saturating_sub(old.faults);
        self.last_sleeps = new.sleeps.saturating_sub(old.sleeps);
        self.run_owed += self.last_run;
        self.queue_owed += new.sched.queued.saturating_sub(old.sched.queued);
        let user = new.user_ticks.saturating_sub(old.user_ticks) as f64;
        self.system_ticks.add(new.system_ticks.saturating_sub(old.system_ticks) as f64, user, 6.0);
        Counts {
            switches: new.sched.switches.saturating_sub(old.sched.switches),
            sleeps: self.last_sleeps,
            page_faults: self.last_faults,
            io_calls: new.io.calls.saturating_sub(old.io.calls),
            io_bytes: new.io.bytes.saturating_sub(old.io.bytes),
        }
    }

    pub(crate) fn run_accounted_for(&self) -> Duration {
        self.counters.sched.run.saturating_sub(self.run_owed)
    }

    /// `None` until the thread has run for enough ticks to tell.
    pub(crate) fn system_share(&self) -> Option<f64> {
        (self.system_ticks.whole >= 3.0).then(|| self.system_ticks.share())
    }

    pub(crate) fn divide(&mut self, life: Duration, remainder: Remainder) -> Times {
        let run = self.run_owed.min(life);
        let runnable = self.queue_owed.min(life - run);
        self.run_owed = (self.run_owed - run).min(MOST_OWED);
        self.queue_owed = (self.queue_owed - runnable).min(MOST_OWED);
        let system = run.mul_f64(self.system_ticks.share()).min(run);
        let mut times = Times { user: run - system, system, runnable, ..Times::default() };
        *match remainder {
            Remainder::Blocked => &mut times.blocked,
            Remainder::Stopped => &mut times.stopped,
            Remainder::Unknown => &mut times.unknown,
        } = life - run - runnable;
        times
    }

    /// Drops what is owed, where it was spent before the thread was watched.
    pub(crate) fn write_off(&mut self) {
        (self.run_owed, self.queue_owed) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn total(times: Times) -> Duration {
        times.user + times.system + times.runnable + times.throttled + times.blocked + times.stopped + times.unknown
    }

    #[test]
    fn time_that_a_counter_shows_late_is_not_lost() {
        let (mut ledger, mut counters) = (Ledger::default(), Counters::default());
        let runnable = [0, 150, 0].map(|queued| {
            counters.sched.queued += Duration::from_millis(queued);
            ledger.enter(counters);
            ledger.divide(Duration::from_millis(100), Remainder::Blocked).runnable.as_millis()
        });
        assert_eq!(runnable, [0, 100, 50]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn states_add_up_to_life_whatever_is_read(readings: Vec<[u32; 5]>) {
            let mut ledger = Ledger::default();
            for reading in readings {
                let [life, run, queued, ..] = reading.map(|nanos| Duration::from_nanos(nanos.into()));
                let (user_ticks, system_ticks) = (reading[3].into(), reading[4].into());
                let sched = SchedStat { run, queued, switches: 0 };
                ledger.enter(Counters { sched, user_ticks, system_ticks, ..Counters::default() });
                prop_assert_eq!(total(ledger.divide(life, Remainder::Blocked)), life);
            }
        }
    }
}
