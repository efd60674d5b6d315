//! Measures a simulated job as the real collector measures a real one: exact totals, divided by random samples.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{
    Awaited, Batch, Capabilities, Counts, Doing, Measurement, Misses, Moment, Price, ProcessId, Ranks, Request,
    Sighting, Slice, State, Thread, ThreadId, ThreadReport, Wait, Waiting,
};

use crate::job::{Action, Job, Step};
use crate::machine::{Machine, Task};
use crate::probes;

const PROCESS: ProcessId = ProcessId(1);
const FIRST_TID: u32 = 100;

const BATCH_COST_S: f64 = 100e-6;
/// How often a running thread is sampled so near a moment that its stack belongs to it.
const PAIRING_CHANCE: f64 = 0.15;

/// What the collector remembers of a thread.
struct Watch {
    thread: Arc<Thread>,
    /// For each step, in this batch.
    samples: Vec<u32>,
    /// The step at which each measurement last found it.
    last_seen: BTreeMap<Measurement, usize>,
    gone: bool,
}

pub struct Host {
    /// What each measurement costs just for being on.
    pub standing_costs: BTreeMap<Measurement, f64>,
    pub sample_cost_s: f64,
    /// The real cost, as a multiple of the predicted one.
    pub cost_error: f64,
    /// The part of the samples of running code that is lost.
    pub loss: f64,
    /// In the open batch.
    lost: f64,
    /// Coarser batches than the search asks for make a long run quick to simulate.
    pub shortest_batch_s: f64,
    pub has_hardware_counters: bool,
    pub may_patch: bool,
    machine: Machine,
    watches: Vec<Watch>,
    request: Request,
    random: fastrand::Rng,
}

impl Host {
    pub fn new(job: &Job) -> Self {
        let machine = Machine::new(job);
        let watch = |(index, task): (usize, &Task)| {
            let thread = Thread {
                id: ThreadId(index as u64),
                process: PROCESS,
                parent: None,
                pid: FIRST_TID,
                tid: FIRST_TID + index as u32,
                process_name: "simulated".to_owned(),
                name: format!("thread-{index}"),
                ..Thread::default()
            };
            Watch {
                thread: Arc::new(thread),
                samples: vec![0; task.steps.len()],
                last_seen: BTreeMap::new(),
                gone: false,
            }
        };
        Self {
            standing_costs: BTreeMap::new(),
            sample_cost_s: 15e-6,
            cost_error: 1.0,
            loss: 0.0,
            lost: 0.0,
            shortest_batch_s: 0.0,
            has_hardware_counters: false,
            may_patch: false,
            watches: machine.tasks.iter().enumerate().map(watch).collect(),
            machine,
            request: Request { interval: Duration::from_millis(100), ..Request::default() },
            random: fastrand::Rng::with_seed(!job.seed),
        }
    }

    /// Each of the job's threads is a process, and the MPI rank of its index.
    pub fn of_ranks(job: &Job) -> Self {
        let mut host = Self::new(job);
        for (rank, watch) in (0..).zip(&mut host.watches) {
            let thread = Arc::make_mut(&mut watch.thread);
            (thread.process, thread.pid, thread.ranks) =
                (ProcessId(PROCESS.0 + u64::from(rank)), thread.tid, Ranks::one(rank));
        }
        host
    }

    pub fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities { prices: self.prices(1.0), ..Capabilities::default() };
        let refusals = [
            (self.has_hardware_counters, Measurement::CacheMisses, "no hardware counters"),
            (self.may_patch, Measurement::CallCounts, "needs --patch"),
            (false, Measurement::Messages, "needs --messages"),
        ];
        for (_, measurement, reason) in refusals.into_iter().filter(|(is_possible, ..)| !is_possible) {
            capabilities.prices.remove(&measurement);
            capabilities.refusals.insert(measurement, reason.to_owned());
        }
        capabilities
    }

    pub fn request(&mut self, request: Request) {
        self.request = request;
    }

    /// Nothing once the job has ended.
    pub fn next_batch(&mut self) -> Option<Batch> {
        if self.machine.has_ended() {
            return None;
        }
        let start_s = self.machine.now_s;
        let moments = self.sample_until(start_s + self.request.interval.as_secs_f64().max(self.shortest_batch_s));
        let length_s = self.machine.now_s - start_s;
        let call_counts = probes::call_counts(&self.request, &self.machine.tasks, length_s);
        let sized_calls = probes::sized_calls(&self.request.rates, &self.machine.tasks, length_s);
        let threads: Vec<ThreadReport> = (0..self.watches.len()).filter_map(|index| self.report(index)).collect();
        let running = threads.iter().flat_map(|report| &report.slices).filter(|slice| slice.state.is_on_processor());
        let prices = self.prices(running.map(|slice| slice.time.as_secs_f64()).sum::<f64>() / length_s.max(1e-9));
        let cost: f64 = self.request.rates.iter().map(|(measurement, rate)| prices[measurement].at(*rate)).sum();
        Some(Batch {
            start: Duration::from_secs_f64(start_s),
            end: Duration::from_secs_f64(self.machine.now_s),
            root: Some(PROCESS),
            threads,
            moments,
            rates: self.request.rates.clone(),
            processors: self.machine.processors,
            foreign_time: self.request.rates.get(&Measurement::Contention).map(|_| Duration::ZERO),
            cost: Duration::from_secs_f64(BATCH_COST_S + self.cost_error * cost * length_s),
            prices,
            call_counts,
            sized_calls,
            lost_samples: std::mem::take(&mut self.lost).round() as u64,
            ..Batch::default()
        })
    }

    fn prices(&self, processors_used: f64) -> BTreeMap<Measurement, Price> {
        let price = |measurement: Measurement| {
            let samples = match measurement {
                Measurement::WaitStacks => 1.0 + self.watches.len() as f64 / 4.0,
                Measurement::Contention
                | Measurement::SystemCalls
                | Measurement::AllocationSizes
                | Measurement::MpiCalls => 1.0,
                Measurement::CallCounts => 1e-3 / self.sample_cost_s,
                _ => processors_used,
            };
            Price {
                standing: self.standing_costs.get(&measurement).copied().unwrap_or(0.0),
                per_hertz: self.sample_cost_s * samples,
            }
        };
        Measurement::ALL.into_iter().map(|measurement| (measurement, price(measurement))).collect()
    }

    /// Each measurement looks at the instants of a Poisson process.
    fn sample_until(&mut self, end_s: f64) -> Vec<Moment> {
        let total_rate = self.request.rates.values().sum::<f64>().max(f64::MIN_POSITIVE);
        let mut moments = Vec::new();
        loop {
            let at_s = self.machine.now_s - (1.0 - self.random.f64()).ln() / total_rate;
            self.machine.advance_to(at_s.min(end_s));
            if self.machine.has_ended() || self.machine.now_s >= end_s {
                return moments;
            }
            let mut drawn = self.random.f64() * total_rate;
            let Some((&measurement, _)) = self.request.rates.iter().find(|(_, rate)| {
                drawn -= **rate;
                drawn <= 0.0
            }) else {
                continue;
            };
            self.sample(measurement);
            if measurement == Measurement::WaitStacks {
                let sightings = (0..self.watches.len()).filter_map(|index| self.sight(index)).collect();
                moments.push(Moment { at: Duration::from_secs_f64(at_s), sightings, ..Moment::default() });
            }
        }
    }

    fn sample(&mut self, measurement: Measurement) {
        let chance =
            if measurement == Measurement::WaitStacks { 1.0 } else { self.machine.speed() * (1.0 - self.loss) };
        for (task, watch) in self.machine.tasks.iter().zip(&mut self.watches) {
            let Some(at) = task.at().filter(|at| task.steps[*at].state.located_by() == Some(measurement)) else {
                continue;
            };
            if measurement != Measurement::WaitStacks {
                self.lost += self.machine.speed() * self.loss;
            }
            if self.random.f64() < chance {
                watch.samples[at] += 1;
                watch.last_seen.insert(measurement, at);
            }
        }
    }

    fn sight(&mut self, index: usize) -> Option<Sighting> {
        let task = &self.machine.tasks[index];
        let Step { action, state, stack, object, .. } = &task.steps[task.at()?];
        let thread = |index: usize| Awaited::Thread(ThreadId(index as u64));
        let awaited = match *action {
            Action::Spend(_) | Action::Unlock(_) => Awaited::Outside,
            Action::Lock(lock) => thread(self.machine.owner(lock)?),
            Action::Join(other) => thread(other),
            Action::Send(_) | Action::Receive(_) | Action::Meet(_) => Awaited::Sibling,
        };
        let doing = state
            .wait()
            .map_or(Doing::Running, |wait| Doing::Waiting(Waiting { wait, object: object.clone(), awaited }));
        let is_paired = self.request.rates.contains_key(&Measurement::CpuStacks) && self.random.f64() < PAIRING_CHANCE;
        let stack = (state.wait().is_some() || is_paired).then(|| Arc::clone(stack));
        Some(Sighting { thread: ThreadId(index as u64), doing, stack })
    }

    fn report(&mut self, index: usize) -> Option<ThreadReport> {
        let ended = self.machine.has_ended() || self.machine.tasks[index].at().is_none();
        let (task, watch) = (&mut self.machine.tasks[index], &mut self.watches[index]);
        if std::mem::replace(&mut watch.gone, ended) {
            return None;
        }
        let mut totals_s = BTreeMap::<State, f64>::from([(State::Runnable, std::mem::take(&mut task.queued_s))]);
        for (step, time_s) in task.steps.iter().zip(&task.times_s).filter(|(_, time_s)| **time_s > 0.0) {
            *totals_s.entry(as_counted(step.state)).or_default() += time_s;
        }
        watch.last_seen.retain(|measurement, _| self.request.rates.contains_key(measurement));
        let slices = totals_s.into_iter().flat_map(|(state, time_s)| divide(state, time_s, task, watch)).collect();
        let counted = self.request.rates.contains_key(&Measurement::CacheMisses);
        let steps = task.steps.iter().zip(&task.times_s).filter(|(step, _)| counted && step.misses_per_s > 0.0);
        let misses = steps.map(|(step, time_s)| Misses {
            stack: Arc::clone(&step.stack),
            count: (step.misses_per_s * time_s) as u64,
            samples: (self.request.rates[&Measurement::CacheMisses] * time_s).round() as u32,
        });
        let misses = misses.collect();
        task.times_s.fill(0.0);
        watch.samples.fill(0);
        let sleeps = std::mem::take(&mut task.sleeps);
        let counts = Counts { switches: sleeps + u64::from(task.is_running()), sleeps, ..Counts::default() };
        Some(ThreadReport { thread: Arc::clone(&watch.thread), slices, misses, counts, ended })
    }
}

/// The state as counters tell it, without samples.
fn as_counted(state: State) -> State {
    match state {
        State::Allocating | State::Spinning(_) => State::User,
        State::SmallIo => State::Kernel,
        State::Blocked(_) => State::Blocked(Wait::Unknown),
        state => state,
    }
}

fn divide(state: State, time_s: f64, task: &Task, watch: &Watch) -> Vec<Slice> {
    let slice = |step: &Step, part: f64, samples: u32| Slice {
        state: step.state,
        stack: Some(Arc::clone(&step.stack)),
        object: step.object.clone(),
        time: Duration::from_secs_f64(time_s * part),
        samples,
    };
    let sampled =
        || task.steps.iter().zip(&watch.samples).filter(|(step, count)| **count > 0 && as_counted(step.state) == state);
    let total: u32 = sampled().map(|(_, count)| count).sum();
    match state.located_by().and_then(|measurement| watch.last_seen.get(&measurement)) {
        _ if total > 0 => {
            sampled().map(|(step, count)| slice(step, f64::from(*count) / f64::from(total), *count)).collect()
        }
        Some(&last) => vec![slice(&task.steps[last], 1.0, 0)],
        None => vec![Slice { state, stack: None, object: None, time: Duration::from_secs_f64(time_s), samples: 0 }],
    }
}
