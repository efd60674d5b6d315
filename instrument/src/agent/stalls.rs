//! Ranks wait for each other. So if they leave whyslow no processor, the time that it takes from one is lost to all.

use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use whyslow_metrics::{Batch, Price};

use super::raw::RawThread;

/// This much is charged only once. At the full price, a job of a few seconds would get too few samples for an answer.
const FIRST_VERDICTS: Duration = Duration::from_millis(200);

/// How many processors stand still while whyslow has one of the job's `cpus`: at least that one.
pub(super) fn processors_stalled(threads: &[RawThread], cpus: &[usize], length: Duration) -> f64 {
    let ranks = threads.iter().filter(|raw| !raw.thread.ranks.is_empty());
    let used = ranks.map(|raw| raw.times.user + raw.times.system).sum::<Duration>().div_duration_f64(length);
    let has_spare = |own: CpuSet| (0..CpuSet::count()).any(|cpu| own.is_set(cpu) == Ok(true) && !cpus.contains(&cpu));
    let is_full = used > cpus.len() as f64 - 0.5 && !sched_getaffinity(Pid::from_raw(0)).is_ok_and(has_spare);
    if is_full { cpus.len().max(1) as f64 } else { 1.0 }
}

#[derive(Default)]
pub(super) struct Stalls {
    /// For how long the ranks have been held up.
    delay: Duration,
}

impl Stalls {
    /// Raises the batch's cost and prices to what the job loses.
    pub(super) fn charge(&mut self, batch: &mut Batch, processors: f64) {
        if processors > 1.0 {
            self.delay += batch.cost;
        }
        if self.delay > FIRST_VERDICTS {
            batch.cost = batch.cost.mul_f64(processors);
            for Price { standing, per_hertz } in batch.prices.values_mut() {
                (*standing, *per_hertz) = (*standing * processors, *per_hertz * processors);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use whyslow_metrics::Measurement;

    use super::*;

    #[test]
    fn after_the_first_verdicts_a_stall_costs_every_processor() {
        let mut stalls = Stalls::default();
        let mut charge = |processors| {
            let prices = [(Measurement::CpuStacks, Price { standing: 0.0, per_hertz: 1.0 })].into();
            let mut batch = Batch { cost: Duration::from_millis(125), prices, ..Batch::default() };
            stalls.charge(&mut batch, processors);
            (batch.cost.as_millis(), batch.prices[&Measurement::CpuStacks].per_hertz)
        };
        assert_eq!([1.0, 8.0, 8.0, 1.0].map(&mut charge), [(125, 1.0), (125, 1.0), (1000, 8.0), (125, 1.0)]);
    }
}
