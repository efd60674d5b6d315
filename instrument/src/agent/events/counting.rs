//! Counts the user's events, and chooses the periods of the samplers that place them.
//!
//! A sampler is reopened whenever its period changes, so each event has a counter of its own, which stays open.

use std::time::Duration;

use perf_event::Counter;
use whyslow_metrics::EventReport;
use whyslow_symbols::Trace;

use super::{Event, Means, Nature};
use crate::agent::cost::{self, Activity};
use crate::agent::job::Job;
use crate::agent::perf::{self, Source};
use crate::agent::proc::{Allowance, Permit};
use crate::agent::raw::{Notices, RawThread};

/// Samples for each second that a thread runs: for one event, and for all together.
const RATE: f64 = 100.0;
const TOTAL_RATE: f64 = 200.0;

pub(crate) struct EventSample {
    /// An index into the batch's events.
    pub event: usize,
    /// In counts until the batch is closed, and then in the event's unit.
    pub amount: f64,
    pub trace: Trace,
}

/// A count, and the nanoseconds for which it was enabled and running.
type Reading = [u64; 3];

struct Counted {
    event: Event,
    /// One for each thread that was there at the start. Each includes all the threads and processes that stem from it.
    counters: Vec<(Counter, Reading, Permit)>,
    period: f64,
}

#[derive(Default)]
pub(crate) struct Events(Vec<Counted>);

impl Events {
    pub(crate) fn open(events: &[Event], job: &Job, descriptors: &Allowance, notices: &mut Notices) -> Self {
        let mut counted = |event: &Event| {
            let mut counters = Vec::new();
            for &tid in job.tasks.keys().filter(|_| event.means != Means::Scheduler) {
                match descriptors.permit().map(|permit| (perf::open_counter(event.code, tid, job.is_held()), permit)) {
                    Some((Ok(counter), permit)) => counters.push((counter, Reading::default(), permit)),
                    Some((Err(error), _)) if error.raw_os_error() == Some(nix::libc::ESRCH) => {}
                    _ => notices.tell("event-counters", || {
                        "The events' totals leave out threads whose counters could not be opened; raise `ulimit -n`, \
                         and check that the job is this user's own."
                            .into()
                    }),
                }
            }
            Counted { event: event.clone(), counters, period: periods(event.code.nature).1 }
        };
        Self(events.iter().map(&mut counted).collect())
    }

    /// Each sampler that is wanted, with its period and the rate that this should give.
    pub(crate) fn samplers(&self) -> Vec<(Source, f64, f64)> {
        let sampled = (0..).zip(&self.0).filter(|(_, counted)| counted.event.means == Means::Sampled);
        sampled
            .map(|(index, counted)| (Source::Named(index, counted.event.code), counted.period, self.rate()))
            .collect()
    }

    fn rate(&self) -> f64 {
        RATE.min(TOTAL_RATE / self.0.len() as f64)
    }

    /// What being open cost inside the job. Samples are charged with all others.
    pub(crate) fn cost(&self, activity: Activity, processors: usize, length: Duration) -> Duration {
        let cost = |Counted { event, .. }: &Counted| match event.means {
            Means::Scheduler => 0.0,
            means => cost::of_named_event(event.code.nature, (means == Means::Sampled).then_some(processors), activity),
        };
        crate::agent::clock::seconds(self.0.iter().map(cost).sum::<f64>() * length.as_secs_f64())
    }

    /// The reports have no samples yet: those must be named first.
    pub(crate) fn close_batch(&mut self, threads: &[RawThread], samples: &mut [EventSample]) -> Vec<EventReport> {
        let rate = self.rate();
        let close = |(index, counted): (usize, &mut Counted)| {
            let [count, enabled, running] = counted.advance(threads).map(|part| part as f64);
            // The kernel takes turns among events when the processor has too few counters.
            let multiplexing = if running > 0.0 { (enabled / running).max(1.0) } else { 1.0 };
            counted.adapt(count, running * 1e-9, rate);
            let Event { name, code, scale, unit, means } = &counted.event;
            let own = samples.iter_mut().filter(|sample| sample.event == index);
            own.for_each(|sample| sample.amount *= scale * multiplexing);
            let has_counter = *means == Means::Scheduler || !counted.counters.is_empty();
            EventReport {
                name: name.clone(),
                unit: unit.clone(),
                // A clock runs on in the kernel even where the kernel is excluded.
                includes_kernel: code.in_kernel || matches!(code.nature, Nature::Clock | Nature::Switch),
                count: (has_counter && (running > 0.0 || enabled == 0.0)).then_some(count * multiplexing * scale),
                enabled_s: enabled * 1e-9,
                counted_s: running * 1e-9,
                samples: Vec::new(),
                unsampled: match means {
                    Means::Sampled => None,
                    Means::Counted => Some("the kernel can count it, but not sample it".into()),
                    Means::Scheduler => Some("sampling it needs root, or kernel.perf_event_paranoid=1".into()),
                },
            }
        };
        self.0.iter_mut().enumerate().map(close).collect()
    }
}

impl Counted {
    /// What has been added since the last call.
    fn advance(&mut self, threads: &[RawThread]) -> Reading {
        if self.event.means == Means::Scheduler {
            return [threads.iter().map(|raw| raw.counts.switches).sum(), 0, 0];
        }
        let mut added = Reading::default();
        for (counter, last, _) in &mut self.counters {
            let Ok(now) = counter.read_count_and_time() else { continue };
            let now = [now.count, now.time_enabled, now.time_running];
            for ((added, last), now) in added.iter_mut().zip(last).zip(now) {
                (*added, *last) = (added.saturating_add(now.saturating_sub(*last)), now.max(*last));
            }
        }
        added
    }

    /// The period rises at once and falls by steps, since a burst is often followed by another.
    fn adapt(&mut self, count: f64, running_s: f64, rate: f64) {
        if running_s > 1e-3 {
            self.period = (count / running_s / rate).max(self.period / 2.0).max(periods(self.event.code.nature).0);
        }
    }
}

/// The least period, which keeps a burst of events from becoming a burst of samples, and the first one.
fn periods(nature: Nature) -> (f64, f64) {
    match nature {
        Nature::Hardware | Nature::MachineWide => (1e3, 1e7),
        Nature::Clock => (1e6, 1e7),
        Nature::Fault => (48.0, 256.0),
        Nature::Switch => (8.0, 64.0),
        Nature::SlowFault | Nature::Scheduling => (1.0, 4.0),
    }
}
