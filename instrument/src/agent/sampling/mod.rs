//! The sampling thread. It keeps time, reads the kernel, and never waits for the naming thread.

mod samplers;
mod stops;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, TryRecvError};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;
use whyslow_metrics::{Awaited, Batch, Capabilities, Measurement, Request};

use samplers::Samplers;
pub(super) use stops::Stops;

use super::contention::Contention;
use super::cost::{Activity, Costs};
use super::job::Job;
use super::proc::Allowance;
use super::raw::{Notices, RawBatch, RawMoment, Seen};
use super::waits::{self, Glance, Waits};
use super::{Excused, clock};

pub(super) const FIRST_INTERVAL: Duration = Duration::from_millis(100);
/// In one batch, which grows long if the naming thread falls behind.
const MOST_SIGHTINGS: usize = 1 << 17;
/// How many threads one moment looks at.
const MOST_GLANCES: usize = 128;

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
    stops: Stops,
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
            costs: Costs::new(1, true),
            stops,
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

    pub(super) fn prices(&self) -> BTreeMap<Measurement, whyslow_metrics::Price> {
        self.costs.prices(|measurement| !self.capabilities.refusals.contains_key(measurement), self.interval)
    }

    pub(super) fn run(mut self, commands: &Receiver<Command>, output: Sender<RawBatch>) {
        crate::sys::punctual::wake_punctually();
        let mut batch_end = self.origin + self.interval;
        loop {
            let wake_at = batch_end.min(self.next_instant).min(self.samplers.drain_due(&self.rates));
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
            if now >= batch_end {
                batch_end = now + self.interval;
                // If the naming thread is behind, the batch simply grows longer.
                if !output.is_full() && (output.send(self.close_batch()).is_err() || self.job.tasks.is_empty()) {
                    return;
                }
                self.reconcile();
            }
        }
        self.drain();
        let _ = output.send(self.close_batch());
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
            self.samplers.reconcile(&self.rates, &self.cpus, self.costs.activity, &mut self.job, &mut self.notices);
        }
        self.lap();
    }

    fn rate(&self, measurement: Measurement) -> f64 {
        self.rates.get(&measurement).copied().unwrap_or(0.0)
    }

    fn stop_rate(&self) -> f64 {
        if self.stops.is_in_use() { self.rate(Measurement::CpuStacks) } else { 0.0 }
    }

    /// Moments and stops share their wake-ups.
    fn instant_rate(&self) -> f64 {
        self.rate(Measurement::WaitStacks).max(self.stop_rate())
    }

    fn draw_instant(&self, after: Duration) -> Duration {
        match self.instant_rate() {
            0.0 => Duration::MAX,
            rate => after + clock::seconds((0.25 + 1.5 * fastrand::f64()) / rate),
        }
    }

    /// The processor time that this thread has spent since the last call, but for first readings.
    fn lap(&mut self) -> Duration {
        let first_reading = self.job.tracer.take_first_reading_time();
        self.excused.add(first_reading);
        let now = clock::thread_cpu_time();
        now.saturating_sub(std::mem::replace(&mut self.lap_started, now) + first_reading)
    }

    fn drain(&mut self) {
        let samples = self.samplers.drain(&mut self.job);
        if samples > 0 {
            let spent = self.lap();
            self.costs.sample.observe(spent, samples);
        }
    }

    fn take_instant(&mut self, at: Duration) {
        let (rate, wait_rate, stop_rate) = (self.instant_rate(), self.rate(Measurement::WaitStacks), self.stop_rate());
        let draw = fastrand::f64() * rate;
        let (is_moment, is_stop) = (draw < wait_rate && self.sightings < MOST_SIGHTINGS, draw < stop_rate);

        // Glances come first, while the job is still as it was at the instant.
        let mut glances = self.glance_at(|_| true, at);
        let known: FxHashSet<_> = glances.iter().map(|(id, ..)| *id).collect();
        let (mut spent, births) = (self.lap(), self.job.births);
        self.drain();
        if !self.samplers.is_following() || self.job.is_held() {
            self.job.discover_between_batches();
        }
        if self.job.births != births {
            glances.extend(self.glance_at(|id| !known.contains(&id), at));
        }
        glances.retain(|(id, tid, _)| self.job.tasks.get(tid).is_some_and(|task| task.thread.id == *id));

        if is_moment {
            let period = clock::seconds(1.0 / wait_rate);
            let look = |(id, tid, glance): &_| Some((*id, self.waits.look(&mut self.job, *tid, glance, at, period)?));
            let sightings: Vec<_> = glances.iter().filter_map(look).collect();
            self.sightings += sightings.len();
            self.moments.push(RawMoment { at, sightings });
            spent += self.lap();
            self.costs.moment.observe(spent, 1);
        }
        if is_stop {
            let running =
                glances.iter().filter(|(.., glance)| matches!(glance, Glance::Running)).map(|(_, tid, _)| *tid);
            let elsewhere =
                self.stops.sample(&mut self.job, running.collect(), self.cpus.len(), stop_rate, &mut self.notices);
            let own = self.lap() + if is_moment { Duration::ZERO } else { spent };
            self.costs.stop_round.observe(own + elsewhere, 1);
        }
        // A request can be older than a sudden growth of the job, and must not be obeyed at any price.
        let now = clock::now();
        self.next_instant = self.draw_instant(at).max(now + spent * 20);
    }

    fn glance_at(
        &mut self,
        wanted: impl Fn(whyslow_metrics::ThreadId) -> bool,
        at: Duration,
    ) -> Vec<(whyslow_metrics::ThreadId, u32, Glance)> {
        let threads = self.job.tasks.len();
        let awake = self.job.awake_tasks().filter(|task| wanted(task.thread.id));
        let mut tasks: Vec<_> = awake
            .map(|task| (task.thread.id, task.thread.tid, task.watch.needs_look(at, threads), task.thread.is_main()))
            .collect();
        if tasks.len() > MOST_GLANCES {
            fastrand::shuffle(&mut tasks);
            tasks.sort_by_key(|&(.., is_main)| !is_main);
        }
        let mut allowed = 0..MOST_GLANCES;
        let glance = |(id, tid, needs_look, _)| {
            let glance = if needs_look {
                allowed.next().map(|_| waits::glance(&mut self.job, tid, at, &mut self.notices))?
            } else {
                Glance::Assumed
            };
            Some((id, tid, glance))
        };
        tasks.into_iter().filter_map(glance).collect()
    }

    fn close_batch(&mut self) -> RawBatch {
        self.job.discover();
        let (start, end) = (self.job.batch_start(), clock::now());
        let length = end.saturating_sub(start);
        let sightings = self.moments.last().into_iter().flat_map(|moment| &moment.sightings);
        let awaited = sightings
            .filter_map(|(_, seen)| if let Seen::Waiting(_, Awaited::Thread(id)) = seen { Some(*id) } else { None });
        let (mut threads, dormant_threads) = self.job.settle(end, &awaited.collect(), &mut self.notices);

        self.lap();
        let foreign_time = self.contention.as_mut().and_then(|contention| {
            contention.mark_throttled(length, &mut threads);
            contention.foreign_time(length, &threads)
        });
        if self.contention.is_some() {
            let spent = self.lap();
            self.costs.contention.observe(spent, 1);
        }
        self.read_affinity();
        self.watch_contention();

        let activity = Activity::of(&threads, std::mem::take(&mut self.job.births), length);
        self.costs.observe(activity);
        let samples = self.samplers.end_batch(&threads);
        let open = self.samplers.open();
        if let Some(problem) = self.job.tracer.unreadable.take() {
            self.notices.tell("unreadable-code", || format!("Some code has no names: {problem}."));
        }
        let mut rates = self.rates.clone();
        rates.retain(|measurement, _| match measurement {
            Measurement::WaitStacks | Measurement::Contention => true,
            _ => open.contains(measurement) || self.stops.is_working(),
        });
        let batch = Batch {
            host: self.capabilities.host,
            start: start.saturating_sub(self.origin),
            end: end.saturating_sub(self.origin),
            root: Some(self.job.root),
            dormant_threads,
            rates,
            processors: self.cpus.len() as u32,
            foreign_time,
            cost: self.costs.inside_job(&open, activity, length, samples) + self.stops.take_cost(),
            prices: self.prices(),
            lost_samples: std::mem::take(&mut self.job.lost_samples),
            limits: std::mem::take(&mut self.notices.fresh),
            ..Batch::default()
        };
        self.sightings = 0;
        RawBatch { batch, threads, moments: std::mem::take(&mut self.moments), origin: self.origin }
    }

    fn watch_contention(&mut self) {
        let is_wanted = self.rates.contains_key(&Measurement::Contention);
        self.contention.take_if(|contention| !is_wanted || !contention.watches(&self.cpus));
        if is_wanted && self.contention.is_none() {
            let first = self.job.processes.iter().min_by_key(|(_, process)| process.id);
            self.contention = first.map(|(&pid, _)| Contention::new(pid, &self.cpus));
        }
    }

    /// The processors that any of the job's busy threads may use. Runtimes often bind each thread to its own.
    fn read_affinity(&mut self) {
        let busy: Vec<_> =
            self.job.tasks.values().filter(|task| task.is_busy() || self.cpus.is_empty()).take(MOST_GLANCES).collect();
        let sets =
            busy.iter().filter_map(|task| nix::sched::sched_getaffinity(Pid::from_raw(task.thread.tid as i32)).ok());
        let mut sets: Vec<_> = sets.collect();
        sets.dedup();
        let is_allowed = |&cpu: &usize| sets.iter().any(|set| set.is_set(cpu) == Ok(true));
        if !sets.is_empty() {
            self.cpus = (0..nix::sched::CpuSet::count()).filter(is_allowed).collect();
        }
    }
}
