//! One host's part of a large MPI job whose ranks compute and then meet, in turns far shorter than a batch.
//!
//! Nothing is simulated but the measuring, so it is cheap enough for thousands of ranks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{
    Awaited, Batch, Counts, Doing, Measurement, Moment, Price, ProcessId, Ranks, Request, Sighting, Slice, Stack,
    State, Thread, ThreadId, ThreadReport, Wait, Waiting,
};

use crate::job::Step;

const SAMPLE_COST_S: f64 = 15e-6;
const KERNELS: usize = 4;

struct Rank {
    main: Arc<Thread>,
    helper: Arc<Thread>,
    /// The part of each turn for which it computes.
    load: f64,
}

/// Each rank has an idle helper thread, and the host has a launcher's daemon.
pub struct Lockstep {
    daemon: Arc<Thread>,
    ranks: Vec<Rank>,
    /// The kernels of `solve`, then `extra`, then the collective.
    steps: Vec<Step>,
    idle: Step,
    request: Request,
    now: Duration,
    random: fastrand::Rng,
}

impl Lockstep {
    /// Every rank's computing is under `solve` up to this part of a turn, and in `extra` beyond it.
    pub const USUAL_LOAD: f64 = 0.6;

    /// `load` gives the part of each turn for which a rank computes. It waits in `residual` for the rest.
    pub fn new(ranks: Range<u32>, load: impl Fn(u32) -> f64) -> Self {
        let thread = |tid: u32, pid: u32, name: &str| Thread {
            id: ThreadId(tid.into()),
            process: ProcessId(pid.into()),
            pid,
            tid,
            process_name: name.to_owned(),
            name: name.to_owned(),
            ..Thread::default()
        };
        let rank = |(index, rank): (u32, u32)| {
            let (pid, parent) = (2 * index, Some(ProcessId(1)));
            let thread = |tid| Arc::new(Thread { ranks: Ranks::one(rank), parent, ..thread(tid, pid, "simulated") });
            Rank { main: thread(pid), helper: thread(pid + 1), load: load(rank) }
        };
        let under = |path: &str| format!("libc:__libc_start_main;main;run;advance;{path}");
        let kernels = (0..KERNELS).map(|kernel| Step::compute(&under(&format!("solve;kernel_{kernel}")), 0.0));
        let reduce = under("residual;libc:MPI_Allreduce;libc:wait_all;libc:progress");
        let others = [Step::compute(&under("extra"), 0.0), Step::barrier(&reduce, 0).in_mpi(Wait::Collective)];
        Self {
            daemon: Arc::new(Thread { is_launcher: true, ..thread(1, 1, "daemon") }),
            random: fastrand::Rng::with_seed(ranks.start.into()),
            ranks: (1..).zip(ranks).map(rank).collect(),
            steps: kernels.chain(others).collect(),
            idle: Step::wait(Wait::Network, "libc:start_thread;libc:epoll_wait", 0.0),
            request: Request { interval: Duration::from_millis(100), ..Request::default() },
            now: Duration::ZERO,
        }
    }

    pub fn request(&mut self, request: Request) {
        self.request = request;
    }

    /// Where the next batch will end.
    pub fn next_end(&self) -> Duration {
        let interval = self.request.interval;
        interval * ((self.now.as_nanos() / interval.as_nanos()) as u32 + 1)
    }

    pub fn next_batch(&mut self) -> Batch {
        let (start, end) = (self.now, self.next_end());
        let (length, rates) = (end - start, self.request.rates.clone());
        let looks = |measurement| rates.get(&measurement).map_or(0.0, |rate| rate * length.as_secs_f64());
        let moments = self.moments(start..end, looks(Measurement::WaitStacks).round() as u32);
        let idle = |thread: &Arc<Thread>| report(thread, vec![slice(&self.idle, length, moments.len() as u32)]);
        let mut threads = vec![idle(&self.daemon)];
        for rank in &self.ranks {
            let count = (looks(Measurement::CpuStacks) + self.random.f64()) as u32;
            let mut samples = [0; KERNELS + 2];
            (0..count).for_each(|_| samples[step_at(rank.load, self.random.f64())] += 1);
            let sampled = self.steps.iter().zip(samples).filter(|(_, samples)| *samples > 0);
            let mut slices: Vec<_> = sampled.map(|(step, found)| slice(step, length * found / count, found)).collect();
            if count == 0 {
                slices.push(Slice { state: State::User, stack: None, object: None, time: length, samples: 0 });
            }
            threads.extend([report(&rank.main, slices), idle(&rank.helper)]);
        }
        let price = Price { standing: 0.0, per_hertz: SAMPLE_COST_S * self.ranks.len() as f64 };
        let prices: BTreeMap<_, _> = [Measurement::CpuStacks, Measurement::WaitStacks].map(|kind| (kind, price)).into();
        self.now = end;
        Batch {
            start,
            end,
            root: Some(self.daemon.process),
            threads,
            moments,
            processors: self.ranks.len() as u32,
            cost: Duration::from_secs_f64(prices.keys().map(|kind| price.at(looks(*kind))).sum()),
            prices,
            rates,
            ..Batch::default()
        }
    }

    /// They depend only on the span and their number, so all hosts see the same instants.
    fn moments(&self, span: Range<Duration>, count: u32) -> Vec<Moment> {
        let mut shared = fastrand::Rng::with_seed(span.start.as_nanos() as u64);
        let moment = |index: u32| {
            let in_turn = shared.f64();
            let mut sightings = vec![sight(&self.daemon, &self.idle)];
            for Rank { main, helper, load } in &self.ranks {
                sightings.extend([sight(main, &self.steps[step_at(*load, in_turn)]), sight(helper, &self.idle)]);
            }
            Moment { at: span.start + (span.end - span.start) * index / count, sightings, has_unseen_worker: false }
        };
        (0..count).map(moment).collect()
    }
}

fn step_at(load: f64, in_turn: f64) -> usize {
    match in_turn {
        _ if in_turn >= load => KERNELS + 1,
        _ => ((in_turn / Lockstep::USUAL_LOAD * KERNELS as f64) as usize).min(KERNELS),
    }
}

fn slice(step: &Step, time: Duration, samples: u32) -> Slice {
    Slice { state: step.state, stack: Some(Arc::clone(&step.stack)), object: None, time, samples }
}

fn report(thread: &Arc<Thread>, slices: Vec<Slice>) -> ThreadReport {
    ThreadReport { thread: Arc::clone(thread), slices, misses: Vec::new(), counts: Counts::default(), ended: false }
}

fn sight(thread: &Thread, step: &Step) -> Sighting {
    let waiting = |wait: Wait| {
        let awaited = if wait.is_mpi() { Awaited::Sibling } else { Awaited::Outside };
        Doing::Waiting(Waiting { wait, object: None, awaited })
    };
    let stack: Option<Arc<Stack>> = step.state.wait().map(|_| Arc::clone(&step.stack));
    Sighting { thread: thread.id, doing: step.state.wait().map_or(Doing::Running, waiting), stack }
}
