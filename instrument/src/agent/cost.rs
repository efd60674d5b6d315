//! What each measurement costs. Work in whyslow is timed; work in the job cannot be, and is modelled.

use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_metrics::{Measurement, Price};

use super::clock;
use super::raw::RawThread;

// In seconds, inside the job. These are rough figures for a virtual machine, where timers and interrupts cost most.
const SAMPLE: f64 = 10e-6;
/// The clock event's timer is stopped and started at each context switch: 0.4 µs within the job, 2 µs or more to idle.
const CLOCK_SWITCH: f64 = 1.3e-6;
const OTHER_SWITCH: f64 = 0.15e-6;
const COUNTED_FAULT: f64 = 0.03e-6;
/// Copying one event into a new task, and freeing it.
const INHERITED_EVENT: f64 = 3.5e-6;

/// The recent mean cost of something, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Tariff {
    spent: f64,
    count: f64,
}

impl Tariff {
    fn new(guess: f64) -> Self {
        Self { spent: guess * 8.0, count: 8.0 }
    }

    pub(super) fn observe(&mut self, spent: Duration, count: u32) {
        let fading = 0.99f64.powi(count.min(1000) as i32);
        self.spent = self.spent * fading + spent.as_secs_f64();
        self.count = self.count * fading + f64::from(count);
    }

    pub(super) fn mean(self) -> f64 {
        self.spent / self.count
    }
}

/// What the job does in a second.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Activity {
    /// In processors.
    pub user: f64,
    pub running: f64,
    pub switches: f64,
    pub births: f64,
    pub faults: f64,
}

impl Activity {
    pub(super) fn of(threads: &[RawThread], births: u32, length: Duration) -> Self {
        let rate =
            |amount: fn(&RawThread) -> f64| threads.iter().map(amount).sum::<f64>() / length.as_secs_f64().max(1e-3);
        Self {
            user: rate(|raw| raw.times.user.as_secs_f64()),
            running: rate(|raw| (raw.times.user + raw.times.system).as_secs_f64()),
            switches: rate(|raw| raw.counts.switches as f64),
            births: f64::from(births) / length.as_secs_f64().max(1e-3),
            faults: rate(|raw| raw.counts.page_faults as f64),
        }
    }

    fn blend(self, new: Self) -> Self {
        Self {
            user: self.user.midpoint(new.user),
            running: self.running.midpoint(new.running),
            switches: self.switches.midpoint(new.switches),
            births: self.births.midpoint(new.births),
            faults: self.faults.midpoint(new.faults),
        }
    }
}

pub(super) struct Costs {
    /// Reading and unwinding one perf sample.
    pub sample: Tariff,
    pub moment: Tariff,
    /// One instant of sampling by stops, in whyslow, its helper and the job.
    pub stop_round: Tariff,
    pub contention: Tariff,
    pub activity: Activity,
    processors: usize,
    has_perf: bool,
}

impl Costs {
    pub(super) fn new(processors: usize, has_perf: bool) -> Self {
        Self {
            sample: Tariff::new(8e-6),
            moment: Tariff::new(30e-6),
            stop_round: Tariff::new(150e-6),
            contention: Tariff::new(30e-6),
            activity: Activity { user: 1.0, running: 1.0, ..Activity::default() },
            processors,
            has_perf,
        }
    }

    pub(super) fn observe(&mut self, activity: Activity) {
        self.activity = self.activity.blend(activity);
    }

    /// What having a sampler open costs the job in a second. Each bears the side-band event, as it may be alone.
    fn standing(&self, measurement: Measurement, activity: Activity) -> f64 {
        let (switch, fault) = match measurement {
            Measurement::FaultStacks => (OTHER_SWITCH, COUNTED_FAULT),
            _ => (CLOCK_SWITCH, 0.0),
        };
        let birth = 2.0 * self.processors as f64 * INHERITED_EVENT;
        activity.switches * (switch + OTHER_SWITCH) + activity.faults * fault + activity.births * birth
    }

    /// What the `open` samplers cost inside the job in a batch in which they gave `samples`.
    pub(super) fn inside_job(
        &self,
        open: &[Measurement],
        activity: Activity,
        length: Duration,
        samples: u32,
    ) -> Duration {
        let standing: f64 = open.iter().map(|&measurement| self.standing(measurement, activity)).sum();

        clock::seconds(standing * length.as_secs_f64() + f64::from(samples) * SAMPLE)
    }

    pub(super) fn prices(
        &self,
        available: impl Fn(&Measurement) -> bool,
        interval: Duration,
    ) -> BTreeMap<Measurement, Price> {
        // An idle job may start to run at any time, so sampling it is never quite free.
        let perf = |measurement, busy: f64| Price {
            standing: self.standing(measurement, self.activity),
            per_hertz: busy.max(0.1) * (SAMPLE + self.sample.mean()),
        };
        let price = |measurement| match measurement {
            Measurement::CpuStacks if !self.has_perf => Price { standing: 0.0, per_hertz: self.stop_round.mean() },
            Measurement::CpuStacks => perf(measurement, self.activity.user.midpoint(self.activity.running)),
            Measurement::FaultStacks | Measurement::CacheMisses => perf(measurement, self.activity.running),
            Measurement::WaitStacks => Price { standing: 0.0, per_hertz: self.moment.mean() },
            Measurement::Contention => {
                Price { standing: self.contention.mean() / interval.as_secs_f64(), per_hertz: 0.0 }
            }
        };
        Measurement::ALL.into_iter().filter(available).map(|measurement| (measurement, price(measurement))).collect()
    }
}
