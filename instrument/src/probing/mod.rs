//! Keeps the probes in a job as the latest request wants them, on a thread of its own.
//!
//! `aims` turns a probe into places in one file, `family` finds the job's processes and their files, `users` and
//! `counting` decide what is in place, and `patches` puts it there.

mod aims;
mod counting;
mod explain;
mod family;
mod patches;
mod problems;
mod tally;
mod timeouts;
mod trampolines;
mod users;
mod values;
mod variables;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};
use whyslow_metrics::{Batch, CallCount, Limit, ProbeProblem, ProbeReport, Request};
use whyslow_probe::Helper;

pub(crate) use self::family::Family;
pub(crate) use self::trampolines::Trampolines;
pub(crate) use self::values::Column;
pub(crate) use self::worker::Setting;
use self::worker::Worker;
use crate::Stopper;

/// A batch waits this long for what the probes saw, which otherwise goes with the next one.
const REPORT_PATIENCE: Duration = Duration::from_millis(20);
/// For putting the first probes in, or taking the last ones out.
const CHANGE_PATIENCE: Duration = Duration::from_secs(8);

enum Order {
    /// The flag says that the job is held before its exec. The sender is dropped once the request is in force.
    Request(Request, bool, Sender<()>),
    Adopt(u32),
    Report,
    Finish,
}

/// What has happened since the last report.
#[derive(Default)]
struct News {
    probes: Vec<ProbeReport>,
    problems: Vec<ProbeProblem>,
    call_counts: Vec<CallCount>,
    limits: Vec<Limit>,
    /// What the search's counters cost inside the job.
    cost: Duration,
}

/// What the probing thread will take with it.
type Unstarted = (Setting, Receiver<Order>, Sender<News>);

/// The other threads' end of the probing thread, which starts with the first request that needs it.
pub(crate) struct Probing {
    idle: Mutex<Option<Unstarted>>,
    is_started: AtomicBool,
    orders: Sender<Order>,
    news: Receiver<News>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Probing {
    pub(crate) fn new(setting: Setting) -> Self {
        let ((orders, inbox), (outbox, news)) = (channel::unbounded(), channel::unbounded());
        let idle = Mutex::new(Some((setting, inbox, outbox)));
        Self { idle, is_started: false.into(), orders, news, thread: Mutex::default() }
    }

    /// For a job that is held before its exec, it returns once the probes are in force.
    pub(crate) fn request(&self, request: &Request, is_held: bool) {
        if !(request.probes.is_empty() && request.counted.is_empty()) {
            self.start();
        }
        let (guard, in_force) = channel::bounded(0);
        if self.tell(Order::Request(request.clone(), is_held, guard)) && is_held {
            let _ = in_force.recv_timeout(CHANGE_PATIENCE);
        }
    }

    /// The order waits for the thread, if that has not started.
    pub(crate) fn adopt(&self, pid: u32) {
        let _ = self.orders.send(Order::Adopt(pid));
    }

    fn start(&self) {
        let Some((setting, orders, news)) = take(&self.idle) else { return };
        let work = move || Worker::new(setting).run(&orders, &news);
        *self.thread.lock().unwrap_or_else(PoisonError::into_inner) =
            thread::Builder::new().name("probing".into()).spawn(work).ok();
        self.is_started.store(true, Ordering::Release);
    }

    fn tell(&self, order: Order) -> bool {
        self.is_started.load(Ordering::Acquire) && self.orders.send(order).is_ok()
    }

    /// Adds what the probes have seen. For the last batch, that is once all of them are out.
    pub(crate) fn fill(&self, batch: &mut Batch, is_last: bool) {
        if !self.is_started.load(Ordering::Acquire) {
            return;
        }
        self.news.try_iter().for_each(|late| late.add_to(batch));
        if !is_last {
            self.tell(Order::Report);
            return self.news.recv_timeout(REPORT_PATIENCE).into_iter().for_each(|news| news.add_to(batch));
        }
        self.finish();
        let deadline = Instant::now() + CHANGE_PATIENCE;
        let has_ended_well = loop {
            match self.news.recv_deadline(deadline) {
                Ok(news) => news.add_to(batch),
                Err(RecvTimeoutError::Timeout) => break false,
                Err(RecvTimeoutError::Disconnected) => {
                    break take(&self.thread).is_some_and(|thread| thread.join().is_ok());
                }
            }
        };
        if !has_ended_well {
            let sentence = "Probing failed, so counts may fall short, and probes may remain in the job, where they \
                            cost time but change no result.";
            batch.limits.push(Limit { topic: "probing".into(), sentence: sentence.into() });
        }
    }

    /// Has every probe taken out, and puts no more in.
    pub(crate) fn finish(&self) {
        take(&self.idle);
        self.tell(Order::Finish);
    }

    /// Waits for that, for a search that ends without its last batch.
    pub(crate) fn await_end(&self) {
        let deadline = Instant::now() + CHANGE_PATIENCE;
        while self.news.recv_deadline(deadline).is_ok() {}
    }
}

impl News {
    fn add_to(self, batch: &mut Batch) {
        batch.probes.extend(self.probes);
        batch.probe_problems.extend(self.problems);
        batch.call_counts.extend(self.call_counts);
        batch.limits.extend(self.limits);
        batch.cost += self.cost;
    }
}

fn take<T>(slot: &Mutex<Option<T>>) -> Option<T> {
    slot.lock().unwrap_or_else(PoisonError::into_inner).take()
}

/// The error is why no code can be patched, as a clause.
pub(crate) fn helper(stopper: Option<&Stopper>) -> Result<Helper, String> {
    match (stopper, obstacle(stopper.is_some())) {
        (Some(stopper), None) => Helper::of(stopper).map_err(|error| error.to_string()),
        (_, obstacle) => Err(obstacle.unwrap_or_default().into()),
    }
}

/// Why no code can be patched, as a clause.
pub(crate) fn obstacle(may_stop: bool) -> Option<&'static str> {
    check_patching().err().or((!may_stop).then_some("patching stops the job for a moment, which --never-stop forbids"))
}

/// Whether this processor's code can be patched at all. The error is a clause.
pub fn check_patching() -> Result<(), &'static str> {
    if whyslow_probe::IS_AVAILABLE { Ok(()) } else { Err("patching is unavailable on this processor: it needs x86-64") }
}
