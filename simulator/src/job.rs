//! What a simulated job does.

use std::sync::Arc;

use whyslow_metrics::{Frame, Function, Object, ObjectKind, Stack, State, Wait};

use crate::machine::Machine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    /// Uses a processor or waits for the outside, for about this many seconds.
    Spend(f64),
    Lock(usize),
    Unlock(usize),
    Send(usize),
    Receive(usize),
    /// Waits until this many threads have arrived at the job's barrier.
    Meet(usize),
    Join(usize),
}

/// One thing that a thread does. Each takes a call path, written as "main;solve;libc:memcpy".
#[derive(Clone, Debug)]
pub struct Step {
    pub(crate) action: Action,
    /// The thread's state for as long as the step lasts.
    pub(crate) state: State,
    pub(crate) stack: Arc<Stack>,
    pub(crate) object: Option<Arc<Object>>,
    pub(crate) misses_per_s: f64,
    /// The length of each call, unless the function is inlined.
    pub(crate) call_s: Option<f64>,
    pub(crate) call_bytes: Option<u64>,
}

impl Step {
    pub fn spend(state: State, path: &str, seconds: f64) -> Self {
        Self::new(Action::Spend(seconds), state, path)
    }

    pub fn compute(path: &str, seconds: f64) -> Self {
        Self::spend(State::User, path, seconds)
    }

    pub fn wait(wait: Wait, path: &str, seconds: f64) -> Self {
        Self::spend(State::Blocked(wait), path, seconds)
    }

    /// The lock is named `lock_N`.
    pub fn lock(path: &str, lock: usize) -> Self {
        Self::new(Action::Lock(lock), State::Blocked(Wait::Lock), path).on(ObjectKind::Lock, &lock_name(lock))
    }

    pub fn unlock(lock: usize) -> Self {
        Self::new(Action::Unlock(lock), State::User, "")
    }

    /// Puts an item on a bounded queue.
    pub fn send(path: &str, queue: usize) -> Self {
        Self::new(Action::Send(queue), State::Blocked(Wait::Condition), path)
    }

    pub fn receive(path: &str, queue: usize) -> Self {
        Self::new(Action::Receive(queue), State::Blocked(Wait::Condition), path)
    }

    pub fn barrier(path: &str, parties: usize) -> Self {
        Self::new(Action::Meet(parties), State::Blocked(Wait::Barrier), path)
    }

    /// A barrier at which the team waits for its first thread to finish serial code.
    pub fn next_region(path: &str, parties: usize) -> Self {
        Self::new(Action::Meet(parties), State::Blocked(Wait::Serial), path)
    }

    pub fn join(path: &str, thread: usize) -> Self {
        Self::new(Action::Join(thread), State::Blocked(Wait::Join), path)
    }

    pub fn on(self, kind: ObjectKind, name: &str) -> Self {
        Self { object: Some(Arc::new(Object { kind, name: name.to_owned(), peer: None })), ..self }
    }

    pub fn in_mpi(self, wait: Wait) -> Self {
        Self { state: State::Spinning(wait), ..self }
    }

    pub fn missing_cache(self, misses_per_s: f64) -> Self {
        Self { misses_per_s, ..self }
    }

    pub fn in_calls_of(self, seconds: f64) -> Self {
        Self { call_s: Some(seconds), ..self }
    }

    pub fn sized(self, bytes: u64) -> Self {
        Self { call_bytes: Some(bytes), ..self }
    }

    fn new(action: Action, state: State, path: &str) -> Self {
        let frame = |name: &str| {
            let (module, name) = name.split_once(':').unwrap_or(("/bin/simulated", name));
            let function = Function { name: name.to_owned(), module: module.to_owned(), runtime: module == "libc" };
            Arc::new(Frame { function: Arc::new(function), file: None, line: None })
        };
        let stack = Arc::new(Stack::new(path.split(';').map(frame).collect(), false));
        Self { action, state, stack, object: None, misses_per_s: 0.0, call_s: None, call_bytes: None }
    }
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub turns: u64,
    pub steps: Vec<Step>,
}

impl Loop {
    pub fn new(turns: u64, steps: impl IntoIterator<Item = Step>) -> Self {
        Self { turns, steps: steps.into_iter().collect() }
    }
}

/// One process. All its threads start together, and it ends when the first of them does.
#[derive(Clone, Debug)]
pub struct Job {
    /// Each thread's loops, in order.
    pub threads: Vec<Vec<Loop>>,
    pub processors: u32,
    /// Each step's length varies by up to this part of it.
    pub noise: f64,
    pub seed: u64,
}

impl Job {
    pub fn new(threads: impl IntoIterator<Item = Vec<Loop>>) -> Self {
        Self { threads: threads.into_iter().collect(), processors: 64, noise: 0.3, seed: 0 }
    }

    /// The same job, with the time spent in `function` multiplied by `factor`.
    pub fn scaled(&self, function: &str, factor: f64) -> Self {
        let mut job = self.clone();
        for step in job.threads.iter_mut().flatten().flat_map(|turn| &mut turn.steps) {
            let matches = step.stack.own_frame().is_some_and(|frame| frame.function.name == function);
            if let (true, Action::Spend(seconds)) = (matches, &mut step.action) {
                *seconds *= factor;
            }
        }
        job
    }

    /// The same job, with the lock gone.
    pub fn without_lock(&self, name: &str) -> Self {
        let mut job = self.clone();
        let is_that_lock =
            |step: &Step| matches!(step.action, Action::Lock(lock) | Action::Unlock(lock) if lock_name(lock) == name);
        job.threads.iter_mut().flatten().for_each(|turn| turn.steps.retain(|step| !is_that_lock(step)));
        job
    }

    /// How long it takes when nobody watches.
    pub fn elapsed_s(&self) -> f64 {
        let mut machine = Machine::new(self);
        machine.advance_to(f64::MAX);
        machine.now_s
    }
}

fn lock_name(lock: usize) -> String {
    format!("lock_{lock}")
}
