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

#[derive(Default)]
pub(crate) struct Ledger {
    pub counters: Counters,
    /// How long it ran between the last two readings.
    pub last_run: Duration,
    /// The part of its last batch that it spent queueing for a processor.
    pub queue_share: f64,
    // The counters lag, so one reading can show more than the time that has passed.
    run_owed: Duration,
    queue_owed: Duration,
    // Recent ticks. A light thread gets too few in one batch to tell user time from system time.
    user_weight: f64,
    system_weight: f64,
}

impl Ledger {
    /// Takes in a new reading, and returns the events and the sleeps since the one before.
    pub(crate) fn enter(&mut self, new: Counters) -> (Counts, u64) {
        let old = std::mem::replace(&mut self.counters, new);
        self.last_run = new.sched.run.saturating_sub(old.sched.run);
        self.run_owed += self.last_run;
        self.queue_owed += new.sched.queued.saturating_sub(old.sched.queued);
        let user = new.user_ticks.saturating_sub(old.user_ticks) as f64;
        let system = new.system_ticks.saturating_sub(old.system_ticks) as f64;
        let fading = 0.85f64.powf(user + system);
        self.user_weight = self.user_weight * fading + user;
        self.system_weight = self.system_weight * fading + system;
        let counts = Counts {
            switches: new.sched.switches.saturating_sub(old.sched.switches),
            page_faults: new.faults.saturating_sub(old.faults),
            io_calls: new.io.calls.saturating_sub(old.io.calls),
            io_bytes: new.io.bytes.saturating_sub(old.io.bytes),
        };
        (counts, new.sleeps.saturating_sub(old.sleeps))
    }

    pub(crate) fn divide(&mut self, life: Duration, remainder: Remainder) -> Times {
        let run = self.run_owed.min(life);
        let runnable = self.queue_owed.min(life - run);
        self.run_owed = (self.run_owed - run).min(MOST_OWED);
        self.queue_owed = (self.queue_owed - runnable).min(MOST_OWED);
        self.queue_share = runnable.as_secs_f64() / life.as_secs_f64().max(1e-9);
        let system_share = self.system_weight / (self.user_weight + self.system_weight).max(f64::MIN_POSITIVE);
        let system = run.mul_f64(system_share).min(run);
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

/// What samples say of a thread that ended before its counters could be read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Glimpses {
    pub user: Duration,
    pub kernel: Duration,
    pub blocked: Duration,
    /// The most that it can have run since its last sample, or zero if nothing shows that it ran at all.
    pub unsampled: Duration,
    /// What it queued if it went on as in its last batch.
    pub runnable: Duration,
}

impl Glimpses {
    pub(crate) fn divide(self, life: Duration) -> Times {
        let mut left = life;
        let mut take = |wanted: Duration| {
            let taken = wanted.min(left);
            left -= taken;
            taken
        };
        // A new thread's first sample comes a whole period after its start, so counting alone falls short.
        let tail = if self.blocked.is_zero() { self.unsampled } else { Duration::ZERO };
        let (system, user, blocked) = (take(self.kernel), take(self.user + tail), take(self.blocked));
        let runnable = take(self.runnable);
        Times { user, system, blocked, runnable, unknown: left, ..Times::default() }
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
                let [life, run, queued, a, b] = reading.map(|nanos| Duration::from_nanos(nanos.into()));
                let (user_ticks, system_ticks) = (reading[3].into(), reading[4].into());
                let sched = SchedStat { run, queued, switches: 0 };
                ledger.enter(Counters { sched, user_ticks, system_ticks, ..Counters::default() });
                prop_assert_eq!(total(ledger.divide(life, Remainder::Blocked)), life);
                prop_assert_eq!(total(Glimpses { user: run, kernel: a, blocked: b, unsampled: queued, runnable: a }.divide(life)), life);
            }
        }
    }
}
