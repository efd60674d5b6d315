//! The random instants at which threads are looked at, and stopped where perf events are refused.

use std::time::Duration;

use whyslow_metrics::{Measurement, ThreadId};

use super::{Sampling, Stops};
use crate::agent::raw::RawMoment;
use crate::agent::waits::{self, Glance};
use crate::agent::{clock, cost};

/// In one batch, which grows long if the naming thread falls behind.
const MOST_SIGHTINGS: usize = 1 << 17;
/// How many threads one moment looks at.
const MOST_GLANCES: usize = 128;

impl Sampling {
    fn rate(&self, measurement: Measurement) -> f64 {
        self.rates.get(&measurement).copied().unwrap_or(0.0)
    }

    fn stop_rate(&self) -> f64 {
        let rate = Stops::MEASUREMENTS.into_iter().map(|measurement| self.rate(measurement)).fold(0.0, f64::max);
        if self.stops.is_in_use() { rate } else { 0.0 }
    }

    /// Moments and stops share their wake-ups.
    pub(super) fn instant_rate(&self) -> f64 {
        self.rate(Measurement::WaitStacks).max(self.stop_rate())
    }

    pub(super) fn draw_instant(&self, after: Duration) -> Duration {
        match self.instant_rate() {
            0.0 => Duration::MAX,
            rate => after + clock::seconds((0.25 + 1.5 * fastrand::f64()) / rate),
        }
    }

    pub(super) fn take_instant(&mut self, at: Duration) {
        let (rate, wait_rate, stop_rate) = (self.instant_rate(), self.rate(Measurement::WaitStacks), self.stop_rate());
        let draw = fastrand::f64() * rate;
        let (is_moment, is_stop) = (draw < wait_rate && self.sightings < MOST_SIGHTINGS, draw < stop_rate);

        // Glances come first, while the job is still as it was at the instant.
        let mut glances = self.glance_at(|_| true, at);
        let (mut spent, newest) = (self.lap(), self.job.last_id());
        self.drain();
        if !self.samplers.is_following() || self.job.is_held() {
            self.job.discover_between_batches();
            // This has a ration of its own, so more instants do not make it dearer.
            self.lap();
        }
        if self.job.last_id() != newest {
            glances.extend(self.glance_at(|id| id.0 > newest, at));
        }
        glances.retain(|(id, tid, _)| self.job.tasks.get(tid).is_some_and(|task| task.thread.id == *id));
        for (_, tid, glance) in &glances {
            let Some(task) = self.job.tasks.get_mut(tid) else { continue };
            task.glimpses.running += u32::from(matches!(glance, Glance::Running));
            task.glimpses.blocked += u32::from(matches!(glance, Glance::Blocked(_) | Glance::Assumed));
        }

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
            let elsewhere = self.stops.sample(
                (&mut self.job, &mut self.waits),
                running.collect(),
                self.cpus.len(),
                stop_rate,
                &mut self.notices,
            );
            let own = self.lap() + if is_moment { Duration::ZERO } else { spent };
            self.costs.stop_round.observe(own + elsewhere, 1);
        }
        // A request can be older than a sudden growth of the job, and must not be obeyed at any price.
        let now = clock::now();
        self.next_instant = self.draw_instant(at).max(now + spent * 20);
    }

    pub(super) fn take_burst(&mut self) {
        self.breakpoints.step(&mut self.job, &mut self.waits, self.cpus.len(), &mut self.notices);
        let (own, inside_job) = (self.lap(), cost::of_breakpoints(self.breakpoints.take_load()));
        self.breakpoint_cost += inside_job;
        self.costs.burst.observe(own + inside_job, 1);
    }

    /// Glances at the `wanted` threads, or at a random choice of them if they are too many.
    fn glance_at(&mut self, wanted: impl Fn(ThreadId) -> bool, at: Duration) -> Vec<(ThreadId, u32, Glance)> {
        let threads = self.job.tasks.len();
        let (mut glances, mut due) = (Vec::new(), Vec::new());
        for task in self.job.awake_tasks().filter(|task| wanted(task.thread.id)) {
            if task.watch.needs_look(at, threads) {
                due.push((task.thread.is_main(), task.thread.id, task.thread.tid));
            } else {
                glances.push((task.thread.id, task.thread.tid, Glance::Assumed));
            }
        }
        if due.len() > MOST_GLANCES {
            fastrand::shuffle(&mut due);
            due.sort_by_key(|&(is_main, ..)| !is_main);
            due.truncate(MOST_GLANCES);
        }
        glances.extend(
            due.into_iter().map(|(_, id, tid)| (id, tid, waits::glance(&mut self.job, tid, at, &mut self.notices))),
        );
        glances
    }
}
