//! What each measurement costs. Work in whyslow is timed; work in the job cannot be, and is modelled.

use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_metrics::{Measurement, Price};

use super::events::Nature;
use super::raw::RawThread;
use super::{breakpoints, clock};

// In seconds, inside the job. These are rough figures for a virtual machine, where timers and interrupts cost most.
const SAMPLE: f64 = 18e-6;
/// The interrupt by which a sample wakes whyslow at once.
const WAKE_UP: f64 = 3e-6;
/// The clock event's timer is stopped and started at each context switch: 0.4 µs within the job, 2 µs or more to idle.
const CLOCK_SWITCH: f64 = 1.3e-6;
const OTHER_SWITCH: f64 = 0.2e-6;
/// A thread that has had any event goes on paying that, until the kernel has been without events for this long.
pub(super) const LINGERING: Duration = Duration::from_secs(1);
/// Measured on a loop that does nothing but fault, which it slows by 7%.
const COUNTED_FAULT: f64 = 0.25e-6;
/// The share of a processor that counting faults may cost.
const FAULT_ALLOWANCE: f64 = 0.003;
/// Copying one event into a new task, and freeing it.
const INHERITED_EVENT: f64 = 3.5e-6;

/// A breakpoint's hit, with its copy of the stack. It is an exit from the virtual machine.
const HIT: f64 = 18e-6;
/// The interrupts that install, arm and remove one breakpoint in a running thread.
const TRAP: f64 = 15e-6;
/// While threads are being studied, their debug registers and events are swapped at each context switch.
const STUDIED_SWITCH: f64 = 1e-6;
/// The share of its time that this may cost a job, before threads are studied only for an instant at a time.
const STUDY_ALLOWANCE: f64 = 0.02;

/// The interrupts that set, start and stop a timer in a running thread, and its sample.
const SNAPSHOT: f64 = 3.0 * 10e-6 + SAMPLE;

/// Timing one end of a message, in the rank. Numbering the others is the cost of `--messages`, and outside the budget.
const MESSAGE_END: f64 = 1e-6;
/// Reading, naming and pairing it, in whyslow.
const MESSAGE_END_HANDLING: f64 = 0.8e-6;

const ACTIVITY_HALF_LIFE: Duration = Duration::from_millis(100);
/// A storm that has passed, such as the start of a thousand threads, is remembered as no more than these, a second.
const CALM_BIRTHS: f64 = 100.0;
const CALM_SWITCHES: f64 = 1000.0;

/// A fork and an exec are a birth each.
const SAMPLES_A_BIRTH: f64 = 3.0;
const HIGHEST_LEAST_RATE: f64 = 250.0;

/// What breakpoints and their hits cost inside the job.
pub(super) fn of_breakpoints((traps, hits): (u32, u32)) -> Duration {
    clock::seconds(f64::from(traps) * TRAP + f64::from(hits) * HIT)
}

/// What having them in use costs besides.
pub(super) fn of_studying(activity: Activity, length: Duration) -> Duration {
    clock::seconds(activity.switches * STUDIED_SWITCH * length.as_secs_f64())
}

pub(super) fn of_lingering(activity: Activity, length: Duration) -> Duration {
    clock::seconds(activity.switches * OTHER_SWITCH * length.as_secs_f64())
}

pub(super) fn of_snapshots(count: u32) -> Duration {
    clock::seconds(f64::from(count) * SNAPSHOT)
}

pub(super) fn of_message_ends(count: usize) -> Duration {
    clock::seconds(count as f64 * MESSAGE_END)
}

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
        let fading = 0.97f64.powi(count.min(1000) as i32);
        // Whatever is done for the first time costs many times more. A high price lowers the rate, and so would last.
        let spent = spent.as_secs_f64().min(5.0 * self.mean() * f64::from(count));
        self.spent = self.spent * fading + spent;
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
    /// The part of `running` that is by threads at the end of their lives.
    pub ending: f64,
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
            ending: rate(|raw| if raw.ended { (raw.times.user + raw.times.system).as_secs_f64() } else { 0.0 }),
        }
    }

    /// The least rate of clock samples that does justice to brief threads. A new thread's first sample comes a whole
    /// period after its start, so one that lives for less is never seen, however many like it there are.
    ///
    /// Prices leave this out, or sampling would lose its place in the budget to cheaper and less useful things. The cost
    /// of each batch includes it.
    pub(super) fn rate_for_brief_threads(self) -> f64 {
        let running = self.running.max(0.01);
        (SAMPLES_A_BIRTH * self.births / running).min(HIGHEST_LEAST_RATE) * self.ending / running
    }

    /// The part of the time for which faults are counted. In a storm of them, counting all would slow the job.
    pub(super) fn fault_duty(self) -> f64 {
        (FAULT_ALLOWANCE * self.running.max(1.0) / (self.faults * COUNTED_FAULT)).min(1.0)
    }

    /// Whether the job switches so often that breakpoints must not be left in place from one burst to the next.
    pub(super) fn needs_brief_studies(self) -> bool {
        self.switches * STUDIED_SWITCH > STUDY_ALLOWANCE * self.running.max(1.0)
    }

    /// What the side-band event costs the job in a second.
    fn following(self, processors: usize) -> f64 {
        self.switches * OTHER_SWITCH + self.births * processors as f64 * INHERITED_EVENT
    }

    /// Whether records of new tasks cost less than looking for them in `/proc`, which also misses the briefest.
    pub(super) fn is_worth_following(self, processors: usize) -> bool {
        self.births > 1.0 && self.following(processors) < 0.005
    }

    /// `freshness` is how much `new` counts, from 0 to 1.
    fn blend(self, new: Self, freshness: f64) -> Self {
        let mix = |old: f64, new: f64| old + (new - old) * freshness;
        Self {
            user: mix(self.user, new.user),
            running: mix(self.running, new.running),
            switches: mix(self.switches.min(CALM_SWITCHES + 8.0 * new.switches), new.switches),
            births: mix(self.births.min(CALM_BIRTHS + 8.0 * new.births), new.births),
            faults: mix(self.faults, new.faults),
            ending: mix(self.ending, new.ending),
        }
    }
}

/// What one of the user's events costs the job in a second: its counter, and its sampler if it has one on `processors`.
pub(super) fn of_named_event(nature: Nature, processors: Option<usize>, activity: Activity) -> f64 {
    let sampler = processors.map_or(0.0, |processors| {
        let switch = if nature == Nature::Clock { CLOCK_SWITCH } else { OTHER_SWITCH };
        activity.switches * switch + activity.births * processors as f64 * INHERITED_EVENT
    });
    let faults = if nature == Nature::Fault { activity.faults * COUNTED_FAULT } else { 0.0 };
    activity.switches * OTHER_SWITCH + activity.births * INHERITED_EVENT + faults + sampler
}

pub(super) struct Costs {
    /// Reading and unwinding one perf sample.
    pub sample: Tariff,
    pub moment: Tariff,
    /// One instant of sampling by stops, in whyslow, its helper and the job.
    pub stop_round: Tariff,
    pub contention: Tariff,
    /// One burst of breakpoints, in whyslow and the job.
    pub burst: Tariff,
    pub activity: Activity,
    /// Those whose messages are sampled at the rate that is asked for.
    pub sampled_ranks: usize,
    /// Each sample wakes whyslow.
    pub is_prompt: bool,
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
            burst: Tariff::new(100e-6),
            activity: Activity { user: 1.0, running: 1.0, ..Activity::default() },
            sampled_ranks: 0,
            is_prompt: false,
            processors,
            has_perf,
        }
    }

    pub(super) fn observe(&mut self, activity: Activity, length: Duration) {
        self.activity = self.activity.blend(activity, 1.0 - 0.5f64.powf(length.div_duration_f64(ACTIVITY_HALF_LIFE)));
    }

    fn sample_in_job(&self) -> f64 {
        SAMPLE + if self.is_prompt { WAKE_UP } else { 0.0 }
    }

    /// What having a sampler open costs the job in a second. Each bears the side-band event, as it may be alone.
    fn standing(&self, measurement: Measurement, activity: Activity) -> f64 {
        let (switch, fault) = match measurement {
            Measurement::FaultStacks => (OTHER_SWITCH, COUNTED_FAULT * activity.fault_duty()),
            _ => (CLOCK_SWITCH, 0.0),
        };
        let birth = self.processors as f64 * INHERITED_EVENT;
        activity.switches * switch
            + activity.faults * fault
            + activity.births * birth
            + activity.following(self.processors)
    }

    /// What the `open` samplers, or else following alone, cost inside the job in a batch in which they gave `samples`.
    pub(super) fn inside_job(
        &self,
        (open, is_following): (&[Measurement], bool),
        activity: Activity,
        length: Duration,
        samples: u32,
    ) -> Duration {
        let standing: f64 = open.iter().map(|&measurement| self.standing(measurement, activity)).sum();
        let standing = if is_following { standing.max(activity.following(self.processors)) } else { standing };
        clock::seconds(standing * length.as_secs_f64() + f64::from(samples) * self.sample_in_job())
    }

    pub(super) fn prices(
        &self,
        available: impl Fn(&Measurement) -> bool,
        interval: Duration,
    ) -> BTreeMap<Measurement, Price> {
        // An idle job may start to run at any time, so sampling it is never quite free.
        let perf = |measurement, busy: f64| Price {
            standing: self.standing(measurement, self.activity),
            per_hertz: busy.max(0.1) * (self.sample_in_job() + self.sample.mean()),
        };
        let price = |measurement| match measurement {
            Measurement::CpuStacks | Measurement::FaultStacks | Measurement::SystemCalls if !self.has_perf => {
                Price { standing: 0.0, per_hertz: self.stop_round.mean() }
            }
            Measurement::CpuStacks => perf(measurement, self.activity.user.midpoint(self.activity.running)),
            Measurement::FaultStacks | Measurement::CacheMisses => perf(measurement, self.activity.running),
            Measurement::SystemCalls | Measurement::AllocationSizes | Measurement::MpiCalls => {
                let per_hertz = self.burst.mean() / breakpoints::calls_a_burst(measurement);
                let switch = if self.activity.needs_brief_studies() { OTHER_SWITCH } else { STUDIED_SWITCH };
                Price { standing: self.activity.switches * switch, per_hertz }
            }
            Measurement::Messages => Price {
                standing: 0.0,
                per_hertz: 2.0 * (MESSAGE_END + MESSAGE_END_HANDLING) * self.sampled_ranks as f64,
            },
            Measurement::CallCounts => Price { standing: 0.0, per_hertz: 1e-3 },
            Measurement::WaitStacks => Price { standing: 0.0, per_hertz: self.moment.mean() },
            Measurement::Contention => {
                Price { standing: self.contention.mean() / interval.as_secs_f64(), per_hertz: 0.0 }
            }
        };
        Measurement::ALL.into_iter().filter(available).map(|measurement| (measurement, price(measurement))).collect()
    }
}
