//! The sampling thread. It keeps time, reads the kernel, and never waits for the naming thread.

mod batch;
mod bell;
mod instant;
mod samplers;
mod snapshots;
mod stops;
mod timetable;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, TryRecvError};
use whyslow_metrics::{Capabilities, Measurement, Price, Request};

pub(super) use bell::Bell;
use samplers::Samplers;
use snapshots::Snapshots;
pub(super) use stops::Stops;
use timetable::Timetable;

use super::breakpoints::Breakpoints;
use super::contention::Contention;
use super::cost::Costs;
use super::events::{Event, Events};
use super::job::Job;
use super::messages::Messages;
use super::proc::Allowance;
use super::raw::{Notices, RawBatch, RawMoment};
use super::waits::Waits;
use super::{Excused, clock};

const FIRST_INTERVAL: Duration = Duration::from_millis(100);

pub(super) enum Command {
    /// The sender is dropped once the request is in force.
    Request(Request, Sender<()>),
    Adjust(Adjustment),
    Finish,
}

/// What an agent needs when it shares a job with others.
pub(super) enum Adjustment {
    Adopt(u32),
    Disown(u32),
    MoveOrigin(Duration),
}

pub(super) struct Sampling {
    job: Job,
    timetable: Timetable,
    capabilities: Capabilities,
    interval: Duration,
    rates: BTreeMap<Measurement, f64>,
    /// The processors that the job may use.
    cpus: Vec<usize>,
    samplers: Samplers,
    events: Events,
    stops: Stops,
    snapshots: Snapshots,
    breakpoints: Breakpoints,
    /// What they and snapshots have cost inside the job, in the open batch.
    breakpoint_cost: Duration,
    events_linger_until: Duration,
    /// When a study that should have been brief was given more time.
    left_armed_at: Option<Duration>,
    pub(super) messages: Option<Messages>,
    waits: Waits,
    contention: Option<Contention>,
    moments: Vec<RawMoment>,
    sightings: usize,
    next_moment: Duration,
    /// Of the stops that come between moments.
    next_stop: Duration,
    costs: Costs,
    excused: Arc<Excused>,
    /// This thread's processor time, less what is excused, at the last call of `lap`.
    lap_started: Duration,
    notices: Notices,
}

impl Sampling {
    pub(super) fn new(
        job: Job,
        origin: Duration,
        capabilities: Capabilities,
        stops: Stops,
        events: Allowance,
        excused: Arc<Excused>,
        notices: Notices,
    ) -> Self {
        let mut sampling = Self {
            timetable: Timetable { origin },
            job,
            capabilities,
            interval: FIRST_INTERVAL,
            rates: BTreeMap::new(),
            cpus: Vec::new(),
            snapshots: Snapshots::new(events.clone()),
            samplers: Samplers::new(events),
            events: Events::default(),
            costs: Costs::new(1, true),
            stops,
            breakpoints: Breakpoints::default(),
            breakpoint_cost: Duration::ZERO,
            events_linger_until: Duration::ZERO,
            left_armed_at: None,
            messages: None,
            waits: Waits::new(),
            contention: None,
            moments: Vec::new(),
            sightings: 0,
            next_moment: Duration::MAX,
            next_stop: Duration::MAX,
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

    pub(super) fn run(mut self, commands: &Receiver<Command>, bell: &Bell, output: Sender<RawBatch>) {
        crate::sys::punctual::wake_punctually();
        let mut batch_end = self.timetable.batch_end(self.job.batch_start(), self.interval);
        loop {
            let instant = self.next_moment.saturating_sub(self.snapshots.lead()).min(self.next_stop);
            let wake_at = batch_end.min(instant).min(self.breakpoints.due()).min(self.samplers.drain_due(&self.rates));
            let wake_at = wake_at.min(self.messages.as_ref().map_or(Duration::MAX, Messages::due));
            // `recv_timeout` spins and yields before it sleeps, which costs more than the work in between.
            if commands.is_empty() {
                bell.wait(wake_at.saturating_sub(clock::now()), self.samplers.prompt_rings());
            }
            match commands.try_recv() {
                Ok(Command::Request(request, _in_force)) => {
                    self.obey(request, &output);
                    batch_end = self.timetable.batch_end(self.job.batch_start(), self.interval);
                    continue;
                }
                Ok(Command::Adjust(adjustment)) => self.adjust(adjustment),
                Ok(Command::Finish) | Err(TryRecvError::Disconnected) => break,
                Err(TryRecvError::Empty) => {}
            }
            let now = clock::now();
            if now >= instant {
                self.take_instant(now);
            } else {
                self.drain();
            }
            if !self.stops.is_in_use() && self.samplers.is_prompt != self.job.runs_python() {
                self.reconcile();
            }
            if now >= self.breakpoints.due() {
                self.take_burst();
            }
            self.messages.iter_mut().filter(|messages| now >= messages.due()).for_each(|messages| messages.drain(now));
            if now >= batch_end {
                batch_end = self.timetable.batch_end(now, self.interval);
                // If the naming thread is behind, the batch simply grows longer.
                if !output.is_full() && (output.send(self.close_batch(false)).is_err() || self.job.processes.is_empty())
                {
                    return;
                }
                self.reconcile();
            }
        }
        self.drain();
        let _ = output.send(self.close_batch(true));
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
            let _ = output.send(self.close_batch(false));
        }
        let old_rates = self.instant_rates();
        self.interval = request.interval.clamp(Duration::from_millis(10), Duration::from_secs(60));
        self.rates = request.rates;
        self.messages.iter_mut().for_each(|messages| messages.obey(&self.rates));
        if !self.rates.contains_key(&Measurement::WaitStacks) {
            self.moments.clear();
        }
        self.watch_contention();
        self.reconcile();
        if self.instant_rates() != old_rates {
            self.plan_instants(clock::now());
        }
    }

    fn adjust(&mut self, adjustment: Adjustment) {
        match adjustment {
            Adjustment::Adopt(pid) => self.job.adopt_root(pid),
            Adjustment::Disown(pid) => {
                // It has inherited the events, and loses them only if they are closed.
                self.drain();
                self.samplers.close(&mut self.job);
                self.job.disown(pid);
            }
            Adjustment::MoveOrigin(origin) => self.timetable.origin = origin,
        }
    }

    fn reconcile(&mut self) {
        if !self.stops.is_in_use() {
            self.breakpoints.obey(&self.rates);
            self.left_armed_at.take_if(|_| !self.breakpoints.is_armed());
            self.samplers.named = self.events.samplers();
            self.samplers.reconcile(&self.rates, &self.cpus, self.costs.activity, &mut self.job, &mut self.notices);
            self.snapshots.reconcile(&self.job, self.rates.contains_key(&Measurement::WaitStacks), &mut self.notices);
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
