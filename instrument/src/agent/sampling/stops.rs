//! Sampling running threads by brief stops, where perf events are refused.

use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::Measurement;

use crate::agent::job::Job;
use crate::agent::outcome::Outcome;
use crate::agent::proc::SchedStat;
use crate::agent::raw::{Notices, SampleKind};
use crate::agent::waits::Waits;
use crate::agent::{arch, clock};
use crate::{StopError, Stopper};

/// After this many refusals in a row, stops count as not working.
const MOST_REFUSALS: u32 = 20;
/// In a batch. With fewer, an instruction that is being retried is more likely a long string operation than a fault.
const MANY_FAULTS: u64 = 1000;

pub(crate) struct Stops {
    /// Kept even where perf events work, since its process is part of the cost.
    stopper: Option<Stopper>,
    is_in_use: bool,
    refusals: u32,
    /// The counters of each runnable thread at the last instant, in a job with more of them than processors.
    readings: FxHashMap<u32, SchedStat>,
    /// Recent samples, and the seconds of running that they were taken in.
    harvest: (f64, f64),
    helper_time: Duration,
    /// In the helper and the job, since `take_cost`.
    cost: Duration,
}

impl Stops {
    pub(super) const MEASUREMENTS: [Measurement; 3] =
        [Measurement::CpuStacks, Measurement::FaultStacks, Measurement::SystemCalls];

    pub(crate) fn new(stopper: Option<Stopper>, has_perf: bool) -> Self {
        Self {
            is_in_use: arch::IS_KNOWN && !has_perf && stopper.is_some(),
            helper_time: stopper.as_ref().map(Stopper::cpu_time).unwrap_or_default(),
            stopper,
            refusals: 0,
            harvest: (0.0, 0.0),
            readings: FxHashMap::default(),
            cost: Duration::ZERO,
        }
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.is_in_use
    }

    pub(super) fn is_working(&self) -> bool {
        self.is_in_use && self.refusals < MOST_REFUSALS
    }

    /// The rate that stops really reach, given how long the job ran in the batch. On a crowded machine it is low.
    pub(super) fn achieved_rate(&mut self, run: f64) -> f64 {
        let (samples, run) = (self.harvest.0, self.harvest.1 + run);
        self.harvest = (samples * 0.8, run * 0.8);
        (samples + 1.0) / run
    }

    pub(super) fn take_cost(&mut self) -> Duration {
        self.charge_helper();
        std::mem::take(&mut self.cost)
    }

    fn charge_helper(&mut self) {
        let time = self.stopper.as_ref().map(Stopper::cpu_time).unwrap_or_default();
        self.cost += time.saturating_sub(std::mem::replace(&mut self.helper_time, time));
    }

    /// Samples threads that were just seen running, and returns what that cost outside whyslow's own process.
    pub(super) fn sample(
        &mut self,
        (job, waits): (&mut Job, &mut Waits),
        mut running: Vec<u32>,
        processors: usize,
        rate: f64,
        notices: &mut Notices,
    ) -> Duration {
        let (before, began) = (self.cost, clock::now());
        fastrand::shuffle(&mut running);
        if running.len() > processors {
            self.keep_those_on_a_processor(job, &mut running);
        }
        let period = clock::seconds(1.0 / rate);
        for tid in running.into_iter().take(processors) {
            let Some(stopper) = self.stopper.as_mut().filter(|_| clock::now() < began + period) else { break };
            // Each stop takes time, in which the next thread may have blocked.
            if !job.tasks.get_mut(&tid).is_some_and(|task| matches!(task.blockage(), Ok(None))) {
                continue;
            }
            match stopper.sample(tid, job.tracer.stack_bytes) {
                Ok(Some(stop)) => {
                    self.refusals = 0;
                    self.harvest.0 += 1.0;
                    self.cost += stop.stopped_for.min(Duration::from_micros(100));
                    let is_paging = job.tasks.get(&tid).is_some_and(|task| task.ledger.last_faults >= MANY_FAULTS);
                    let nanos = period.as_nanos() as u64;
                    let kind = match stop.system_call {
                        Some(_) => (SampleKind::Kernel, nanos),
                        None if stop.is_retrying && is_paging => (SampleKind::Fault, 0),
                        None => (SampleKind::User, nanos),
                    };
                    let (at, (arguments, result)) = (clock::now(), stop.call_registers);
                    let outcome =
                        stop.system_call.map(|number| Outcome::of(job, waits, tid, number, arguments, result));
                    job.add_sample(tid, at, kind, stop.registers, &stop.stack);
                    let added = job.tasks.get_mut(&tid).and_then(|task| task.samples.last_mut());
                    if let Some(sample) = added.filter(|sample| sample.at == at) {
                        sample.outcome = outcome;
                    }
                }
                Ok(None) => {}
                Err(error) => self.note_failure(error, notices),
            }
        }
        self.charge_helper();
        self.cost - before
    }

    fn note_failure(&mut self, error: StopError, notices: &mut Notices) {
        self.refusals = self.refusals.saturating_add(1);
        notices.tell("stops", || format!("Some running code could not be sampled, with perf events refused: {error}."));
    }

    /// A stop of a thread that is queueing lands only when its turn comes, which holds up everything else.
    fn keep_those_on_a_processor(&mut self, job: &mut Job, running: &mut Vec<u32>) {
        let mut read = |tid: &u32| Some((*tid, job.tasks.get_mut(tid)?.sched_stat()?));
        let earlier = std::mem::replace(&mut self.readings, running.iter().filter_map(&mut read).collect());
        running.retain(|tid| earlier.get(tid) != self.readings.get(tid));
        let is_on_processor = |tid: &u32| {
            job.tasks.get_mut(tid).zip(self.readings.get(tid)).is_some_and(|(task, sched)| task.is_on_processor(*sched))
        };
        // On a single processor none is, since this thread has it.
        match running.iter().copied().find(is_on_processor) {
            Some(tid) => *running = vec![tid],
            None => running.truncate(usize::from(fastrand::u8(..4) == 0)),
        }
    }
}
