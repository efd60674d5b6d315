//! [`Measurement::Messages`]: the sampling thread's use of the MPI profiling layer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::{Batch, Measurement};
use whyslow_pmpi::{Board, CallSite, Collector, Harvest};
use whyslow_symbols::{Namer, Registers, Trace};

use super::job::Job;
use super::{Excused, clock, cost};

const MOST_SITES: usize = 1 << 14;
/// Rings fill much faster than batches close when every message is timed.
const DRAIN_INTERVAL_FOR_ALL: Duration = Duration::from_millis(10);

pub(super) struct Messages {
    collector: Collector,
    sites: FxHashMap<CallSite, Option<Arc<Trace>>>,
    drained_at: Duration,
    excused: Arc<Excused>,
}

/// A batch's messages, until their sites have names.
pub(super) struct RawMessages {
    harvest: Harvest,
    /// One for each end.
    traces: Vec<Option<Arc<Trace>>>,
    inside_job: Duration,
}

impl Messages {
    pub(super) fn new(board: Arc<Board>, excused: Arc<Excused>) -> Self {
        Self { collector: Collector::new(board), sites: FxHashMap::default(), drained_at: Duration::ZERO, excused }
    }

    pub(super) fn obey(&mut self, rates: &BTreeMap<Measurement, f64>) {
        self.collector.obey(rates.get(&Measurement::Messages).copied());
    }

    /// How many ranks a higher rate would cost anything in.
    pub(super) fn steered_ranks(&self) -> usize {
        if self.collector.samples_all() { 0 } else { self.collector.ranks() }
    }

    pub(super) fn due(&self) -> Duration {
        if self.collector.samples_all() { self.drained_at + DRAIN_INTERVAL_FOR_ALL } else { Duration::MAX }
    }

    /// Sampling all is the user's wish, and is outside the budget.
    pub(super) fn drain(&mut self, now: Duration) {
        let before = clock::thread_cpu_time();
        self.collector.drain();
        self.drained_at = now;
        self.excused.add(clock::thread_cpu_time().saturating_sub(before));
    }

    pub(super) fn close_batch(&mut self, job: &mut Job, origin: Duration) -> RawMessages {
        let harvest = self.collector.close_batch(origin, clock::now().saturating_sub(job.batch_start()));
        if self.sites.len() > MOST_SITES {
            self.sites.clear();
        }
        // A rank may send before it has been discovered.
        self.sites.retain(|_, trace| trace.is_some());
        let mut trace = |site: CallSite| {
            // The return address may belong to the next line.
            let registers = Registers { ip: site.address.checked_sub(1)?, sp: 0, bp: None };
            let code = &mut job.processes.get_mut(&site.pid)?.code;
            Some(Arc::new(job.tracer.trace(code, (site.pid, site.pid), false, (registers, &[]), None)))
        };
        let traces = harvest.sites.iter().map(|&site| self.sites.entry(site).or_insert_with(|| trace(site)).clone());
        let timed = if self.collector.samples_all() { 0 } else { harvest.sites.len() };
        RawMessages { traces: traces.collect(), harvest, inside_job: cost::of_message_ends(timed) }
    }
}

impl RawMessages {
    pub(super) fn name_into(self, batch: &mut Batch, namer: &mut Namer) {
        let Harvest { mut report, limits, .. } = self.harvest;
        let mut frames = FxHashMap::default();
        for (end, trace) in report.iter_mut().flat_map(|report| &mut report.ends).zip(&self.traces) {
            let Some(trace) = trace else { continue };
            let name = || namer.stack(trace).own_frame().cloned();
            end.site.clone_from(frames.entry(Arc::as_ptr(trace)).or_insert_with(name));
        }
        batch.messages.extend(report);
        batch.limits.extend(limits);
        batch.cost += self.inside_job;
    }
}
