//! Ranks wait for each other. So if they leave whyslow no processor, the time that it takes from one is lost to all.

use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use whyslow_metrics::{Batch, Price, State, ThreadId, ThreadReport};

use super::raw::RawThread;

/// For this much of whyslow's time for each processor, what the other ranks lose is charged only later. A look at many
/// ranks is dear, and at the full price a short job would get too few for an answer.
const FIRST_VERDICTS: Duration = Duration::from_millis(6);
/// Ranks lose this much more than the time that is taken from them, as measured: switches and cold caches are the rest.
const DISTURBANCE: f64 = 1.3;
/// Charged for more than this, a host could afford no look at its ranks at all.
const MOST_STALLED: f64 = 32.0;
/// How much a batch counts against the earlier ones. Its few samples would make equal ranks seem to differ.
const FRESHNESS: f64 = 0.25;

/// How many processors stand still while whyslow has one of the job's `cpus`: at least that one.
pub(super) fn processors_stalled(threads: &[RawThread], cpus: &[usize], length: Duration) -> f64 {
    let ranks = threads.iter().filter(|raw| !raw.thread.ranks.is_empty());
    let share = |raw: &RawThread| (raw.times.user + raw.times.system).div_duration_f64(length);
    // What is missing from a thread that nearly has a processor, whyslow or a hypervisor has taken.
    let used: f64 = ranks.map(share).map(|share| if share > 0.75 { 1.0 } else { share }).sum();
    let has_spare = |own: CpuSet| (0..CpuSet::count()).any(|cpu| own.is_set(cpu) == Ok(true) && !cpus.contains(&cpu));
    let is_full = used > cpus.len() as f64 - 0.5 && !sched_getaffinity(Pid::from_raw(0)).is_ok_and(has_spare);
    if is_full { (cpus.len() as f64).clamp(1.0, MOST_STALLED) } else { 1.0 }
}

#[derive(Default)]
pub(super) struct Stalls {
    /// For how long the ranks have been held up.
    delay: Duration,
    /// What they lost by the first verdicts, and has yet to be charged.
    owed: Duration,
    /// The recent share of its time for which each running thread of a rank was not waiting.
    working: FxHashMap<ThreadId, f64>,
}

impl Stalls {
    /// Raises the batch's cost and prices to what the job loses.
    pub(super) fn charge(&mut self, batch: &mut Batch, processors: f64) {
        if processors <= 1.0 {
            return;
        }
        self.delay += batch.cost;
        // From 0, where all ranks but one would be waiting anyway, to 1, where none would.
        let tightness = (1.0 - self.slack(batch) * processors / (processors - 1.0)).max(0.0);
        let factor = 1.0 + (DISTURBANCE * processors - 1.0) * tightness;
        let loss = batch.cost.mul_f64(factor);
        if self.delay <= FIRST_VERDICTS.mul_f64(processors) {
            self.owed += loss.saturating_sub(batch.cost);
            return;
        }
        // What is owed is paid off by charging double.
        let instalment = self.owed.min(loss);
        self.owed -= instalment;
        batch.cost = loss + instalment;
        let factor = if self.owed.is_zero() { factor } else { 2.0 * factor };
        for Price { standing, per_hertz } in batch.prices.values_mut() {
            (*standing, *per_hertz) = (*standing * factor, *per_hertz * factor);
        }
    }

    /// The share of its time by which a rank works less than the busiest, on average. A delay in that time is made good.
    fn slack(&mut self, batch: &Batch) -> f64 {
        let share = |report: &ThreadReport, counts: fn(State) -> bool| {
            let slices = report.slices.iter().filter(|slice| counts(slice.state));
            slices.map(|slice| slice.time).sum::<Duration>().div_duration_f64(batch.length())
        };
        let is_running = |report: &&ThreadReport| share(report, |state| !matches!(state, State::Blocked(_))) > 0.5;
        let blend = |report: &ThreadReport| {
            let earlier = self.working.get(&report.thread.id).copied().unwrap_or(1.0);
            (report.thread.id, earlier + FRESHNESS * (share(report, |state| state.wait().is_none()) - earlier))
        };
        let ranks = batch.threads.iter().filter(|report| !report.thread.ranks.is_empty());
        self.working = ranks.filter(is_running).map(blend).collect();
        let mean = self.working.values().sum::<f64>() / self.working.len().max(1) as f64;
        self.working.values().copied().fold(0.0, f64::max) - mean
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use whyslow_metrics::{Measurement, Slice, Thread, Wait};

    use super::*;

    /// The cost in milliseconds and a price, of a batch that takes 40 ms from ranks that work for these percentages.
    fn charge(stalls: &mut Stalls, processors: f64, working: &[u64]) -> (u128, f64) {
        let rank = |(id, &percent): (u64, &u64)| {
            let slice =
                |(state, ms)| Slice { state, stack: None, object: None, time: Duration::from_millis(ms), samples: 1 };
            let slices = [(State::User, 10 * percent), (State::Spinning(Wait::Sender), 1000 - 10 * percent)];
            let thread = Arc::new(Thread { id: ThreadId(id), ranks: [0].into_iter().collect(), ..Thread::default() });
            let (misses, counts) = Default::default();
            ThreadReport { thread, slices: slices.map(slice).into(), misses, counts, ended: false }
        };
        let mut batch = Batch {
            end: Duration::from_secs(1),
            cost: Duration::from_millis(40),
            prices: [(Measurement::CpuStacks, Price { standing: 0.0, per_hertz: 1.0 })].into(),
            threads: (0..).zip(working).map(rank).collect(),
            ..Batch::default()
        };
        stalls.charge(&mut batch, processors);
        ((batch.cost.as_micros() + 500) / 1000, (batch.prices[&Measurement::CpuStacks].per_hertz * 10.0).round() / 10.0)
    }

    #[test]
    fn a_stall_costs_every_processor_and_the_first_are_charged_later() {
        let stalls = &mut Stalls::default();
        let charges = [1.0, 8.0, 8.0, 8.0, 1.0].map(|processors| charge(stalls, processors, &[50; 8]));
        assert_eq!(charges, [(40, 1.0), (40, 1.0), (416 + 376, 10.4), (416, 10.4), (40, 1.0)]);
    }

    #[test]
    fn ranks_that_would_wait_anyway_lose_nothing() {
        let settled = |working: &[u64]| {
            let stalls = &mut Stalls::default();
            (0..40).fold(None, |_, _| Some(charge(stalls, 4.0, working)))
        };
        assert_eq!([settled(&[100, 0, 0, 0]), settled(&[100, 100, 50, 50])], [Some((40, 1.0)), Some((152, 3.8))]);
    }
}
