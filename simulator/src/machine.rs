//! Runs a job from event to event. Threads that want more processors than there are share them evenly.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use crate::job::{Action, Job, Step};

const QUEUE_CAPACITY: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// The step has yet to begin.
    Arriving,
    /// Seconds left of a timed step.
    Spending(f64),
    Waiting,
    Ended,
}

pub(crate) struct Task {
    pub(crate) steps: Vec<Step>,
    /// The loops still to run: their steps, and how many turns are left.
    loops: VecDeque<(Range<usize>, u64)>,
    at: usize,
    progress: Progress,
    /// One for each thread, so that a fix does not change the luck of other steps.
    random: fastrand::Rng,
    /// Since they were last taken.
    pub(crate) times_s: Vec<f64>,
    pub(crate) queued_s: f64,
    pub(crate) sleeps: u64,
}

impl Task {
    /// The index of the step that it is in.
    pub(crate) fn at(&self) -> Option<usize> {
        (self.progress != Progress::Ended).then_some(self.at)
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.progress, Progress::Spending(_)) && self.steps[self.at].state.is_on_processor()
    }

    fn step_on(&mut self) {
        self.sleeps += u64::from(self.progress != Progress::Arriving && !self.is_running());
        self.progress = Progress::Arriving;
        self.at += 1;
        let Some((steps, turns)) = self.loops.front_mut().filter(|(steps, _)| self.at == steps.end) else { return };
        *turns -= 1;
        if *turns > 0 {
            self.at = steps.start;
        } else if self.loops.pop_front().is_some() && self.loops.is_empty() {
            self.progress = Progress::Ended;
        }
    }
}

pub(crate) struct Machine {
    pub(crate) tasks: Vec<Task>,
    pub(crate) now_s: f64,
    pub(crate) processors: u32,
    noise: f64,
    /// For each lock, its owner and then those who wait for it.
    locks: BTreeMap<usize, VecDeque<usize>>,
    queued_items: BTreeMap<usize, usize>,
    at_barrier: Vec<usize>,
}

impl Machine {
    pub(crate) fn new(job: &Job) -> Self {
        let mut random = fastrand::Rng::with_seed(job.seed);
        let tasks = job.threads.iter().map(|loops| {
            let mut steps = Vec::new();
            let ranges = loops.iter().map(|turn| {
                steps.extend_from_slice(&turn.steps);
                (steps.len() - turn.steps.len()..steps.len(), turn.turns)
            });
            let loops = ranges.collect();
            let times_s = vec![0.0; steps.len()];
            Task {
                steps,
                loops,
                at: 0,
                progress: Progress::Arriving,
                random: random.fork(),
                times_s,
                queued_s: 0.0,
                sleeps: 0,
            }
        });
        let mut machine = Self {
            tasks: tasks.collect(),
            now_s: 0.0,
            processors: job.processors,
            noise: job.noise,
            locks: BTreeMap::new(),
            queued_items: BTreeMap::new(),
            at_barrier: Vec::new(),
        };
        machine.settle();
        machine
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.tasks[0].progress == Progress::Ended
    }

    pub(crate) fn owner(&self, lock: usize) -> Option<usize> {
        self.locks.get(&lock)?.front().copied()
    }

    /// The part of a processor that each running thread gets.
    pub(crate) fn speed(&self) -> f64 {
        (f64::from(self.processors) / self.tasks.iter().filter(|task| task.is_running()).count() as f64).min(1.0)
    }

    /// Stops early if the job ends.
    pub(crate) fn advance_to(&mut self, until_s: f64) {
        while !self.has_ended() && self.now_s < until_s {
            let shared = self.speed();
            let speed = |task: &Task| if task.is_running() { shared } else { 1.0 };
            let due_s = |task: &Task| match task.progress {
                Progress::Spending(left_s) => left_s / speed(task),
                _ => f64::INFINITY,
            };
            let next_s = self.tasks.iter().map(due_s).fold(f64::INFINITY, f64::min);
            let step_s = next_s.min(until_s - self.now_s);
            for task in self.tasks.iter_mut().filter(|task| task.progress != Progress::Ended) {
                let (done_s, finishes) = (step_s * speed(task), due_s(task) <= step_s);
                task.times_s[task.at] += done_s;
                task.queued_s += step_s - done_s;
                match &mut task.progress {
                    _ if finishes => task.step_on(),
                    Progress::Spending(left_s) => *left_s -= done_s,
                    _ => {}
                }
            }
            self.now_s = if step_s < next_s { until_s } else { self.now_s + step_s };
            self.settle();
        }
    }

    /// Takes every step that takes no time.
    fn settle(&mut self) {
        while (0..self.tasks.len()).filter(|&task| self.try_step(task)).count() > 0 {}
    }

    fn try_step(&mut self, index: usize) -> bool {
        let task = &mut self.tasks[index];
        let arriving = match task.progress {
            Progress::Arriving => true,
            Progress::Waiting => false,
            Progress::Spending(_) | Progress::Ended => return false,
        };
        let passes = match task.steps[task.at].action {
            Action::Spend(seconds) => {
                task.progress = Progress::Spending(seconds * (1.0 + self.noise * (2.0 * task.random.f64() - 1.0)));
                return false;
            }
            Action::Lock(lock) => {
                self.locks.entry(lock).or_default().extend(arriving.then_some(index));
                self.owner(lock) == Some(index)
            }
            Action::Unlock(lock) => self.locks.entry(lock).or_default().pop_front().is_some(),
            Action::Send(queue) => self.change_queue(queue, |items| (items < QUEUE_CAPACITY).then_some(items + 1)),
            Action::Receive(queue) => self.change_queue(queue, |items| items.checked_sub(1)),
            Action::Meet(parties) => {
                self.at_barrier.extend(arriving.then_some(index));
                if self.at_barrier.len() == parties {
                    self.at_barrier.clear();
                }
                !self.at_barrier.contains(&index)
            }
            Action::Join(thread) => self.tasks[thread].progress == Progress::Ended,
        };
        if passes {
            self.tasks[index].step_on();
        } else {
            self.tasks[index].progress = Progress::Waiting;
        }
        passes
    }

    fn change_queue(&mut self, queue: usize, change: impl Fn(usize) -> Option<usize>) -> bool {
        let items = self.queued_items.entry(queue).or_default();
        change(*items).map(|changed| *items = changed).is_some()
    }
}
