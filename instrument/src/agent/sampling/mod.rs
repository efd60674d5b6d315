//! The sampling thread. It keeps time, reads the kernel, and never waits for the naming thread.

mod batch;
mod instant;
mod samplers;
mod stops;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, TryRecvError};
use whyslow_metrics::{Capabilities, Measurement, Price, Request};

use samplers::Samplers;
pub(super) use stops::Stops;

use super::breakpoints::Breakpoints;
use super::contention::Contention;
use super::cost::Costs;
use super::events::{Event, Events};
use super::job::Job;
use super::proc::Allowance;
use super::raw::{Notices, RawBatch, RawMoment};
use super::waits::Waits;
use super::{Excused, clock};

const FIRST_INTERVAL: Duration = Duration::from_millis(100);

pub(super) enum Command {
    /// The sender is dropped once the request is in force.
    Request(Request, Sender<()>),
    Finish,
}

pub(super) struct Sampling {
    job: Job,
    origin: Duration,
    capabilities: Capabilities,
    interval: Duration,
    rates: BTreeMap<Measurement, f64>,
    /// The processors that the job may use.
    cpus: Vec<usize>,
    samplers: Samplers,
    events: Events,
    stops: Stops,
    breakpoints: Breakpoints,
    /// What they have cost inside the job, in the open batch.
    breakpoint_cost: Duration,
    waits: Waits,
    contention: Option<Contention>,
    moments: Vec<RawMoment>,
    sightings: usize,
    next_instant: Duration,
    costs: Costs,
    excused: Arc<Excused>,
    /// This thread's processor time, less what is excused, at the last call of `lap`.
    lap_started: Duration,
    notices: Notices,
}

impl Sampling {
    pub(super) fn new(
        job: Job,
        capabilities: Capabilities,
        stops: Stops,
        events: Allowance,
        excused: Arc<Excused>,
        notices: Notices,
    ) -> Self {
        let mut sampling = Self {
            origin: job.batch_start(),
            job,
            capabilities,
            interval: FIRST_INTERVAL,
            rates: BTreeMap::new(),
            cpus: Vec::new(),
            samplers: Samplers::new(events),
            events: Events::default(),
            costs: Costs::new(1, true),
            stops,
            breakpoints: Breakpoints::default(),
            breakpoint_cost: Duration::ZERO,
            waits: Waits::new(),
            contention: None,
            moments: Vec::new(),
            sightings: 0,
            next_instant: Duration::MAX,
            excused,
            lap_started: Duration::ZERO,
            notices,
        };
        sampling.read_affinity();
        sampling.costs = Costs::new(sampling.cpus.len(), !sampling.stops.is_in_use());
        sampling
    }

    pub(super) fn count_events(&mut self, events: &[Event], descriptors: &Allowance) {
        self.events = Events::open(events, &self.job, descriptors, &mut self.notices);
    }

    pub(super) fn prices(&self) -> BTreeMap<Measurement, Price> {
        self.costs.prices(|measurement| !self.capabilities.refusals.contains_key(measurement), self.interval)
    }

    pub(super) fn run(mut self, commands: &Receiver<Command>, output: Sender<RawBatch>) {
        crate::sys::punctual::wake_punctually();
        let mut batch_end = self.origin + self.interval;
        loop {
            let wake_at =
                batch_end.min(self.next_instant).min(self.breakpoints.due()).min(self.samplers.drain_due(&self.rates));
            // `recv_timeout` spins and yields before it sleeps, which costs more than the work in between.
            std::thread::park_timeout(wake_at.saturating_sub(clock::now()));
            match commands.try_recv() {
                Ok(Command::Request(request, _in_force)) => {
                    self.obey(request, &output);
                    batch_end = self.job.batch_start() + self.interval;
                    std::thread::current().unpark();
                    continue;
                }
                Ok(Command::Finish) | Err(TryRecvError::Disconnected) => break,
                Err(TryRecvError::Empty) => {}
            }
            let now = clock::now();
            if now >= self.next_instant {
                self.take_instant(now);
            } else {
                self.drain();
            }
            if now >= self.breakpoints.due() {
                self.take_burst();
            }
            if now >= batch_end {
                batch_end = now + self.interval;
                // If the naming thread is behind, the batch simply grows longer.
                if !output.is_full() && (output.send(self.close_batch()).is_err() || self.job.processes.is_empty()) {
                    return;
                }
                self.reconcile();
            }
        }
        self.drain();
        let _ = output.send(RawBatch { is_last: true, ..self.close_batch() });
        // Closing events can be slow, so the last batch goes first.
        drop(output);
    }

    fn obey(&mut self, mut request: Request, output: &Sender<RawBatch>) {
        let is_possible = |measurement| !self.capabilities.refusals.contains_key(&measurement);
        request.rates.retain(|&measurement, rate| {
            is_possible(measurement) && (*rate > 0.0 || measurement == Measurement::Contention)
        });
        request.rates.values_mut().for_each(|rate| *rate = rate.min(10_000.0));
        self.drain();
        // A batch says what was on throughout it. Requests answer batches, so as a rule this one has only just begun.
        let is_well_begun = clock::now() > self.job.batch_start() + self.interval / 4;
        if is_well_begun && !request.rates.keys().eq(self.rates.keys()) && !output.is_full() {
            let _ = output.send(self.close_batch());
        }
        let old_rate = self.instant_rate();
        self.interval = request.interval.clamp(Duration::from_millis(10), Duration::from_secs(60));
        self.rates = request.rates;
        if !self.rates.contains_key(&Measurement::WaitStacks) {
            self.moments.clear();
        }
        self.watch_contention();
        self.reconcile();
        if self.instant_rate() != old_rate {
            self.next_instant = self.draw_instant(clock::now());
        }
    }

    fn reconcile(&mut self) {
        if !self.stops.is_in_use() {
            self.breakpoints.obey(&self.rates);
            self.samplers.named = self.events.samplers();
            self.samplers.reconcile(&self.rates, &self.cpus, self.costs.activity, &mut self.job, &mut self.notices);
        }
        self.lap();
    }

    /// The processor time that this thread has spent since the last call, but for first readings.
    fn lap(&mut self) -> Duration {
        let first_reading = self.job.tracer.take_first_reading_time();
        self.excused.add(first_reading);
        let now = clock::thread_cpu_time();
        now.saturating_sub(std::mem::replace(&mut self.lap_started, now) + first_reading)
    }

    fn drain(&mut self) {
        let samples = self.samplers.drain(&mut self.job, &mut self.notices);
        if samples > 0 {
            let spent = self.lap();
            self.costs.sample.observe(spent, samples);
        }
    }
}
