//! The random instants at which threads are looked at, and stopped where perf events are refused.

use std::time::Duration;

use whyslow_metrics::{Measurement, ThreadId};

use super::{Sampling, Stops};
use crate::agent::job::LARGE_JOB;
use crate::agent::raw::{RawMoment, Seen};
use crate::agent::waits::{self, Glance};
use crate::agent::{clock, cost};

/// In one batch, which grows long if the naming thread falls behind.
const MOST_SIGHTINGS: usize = 1 << 17;
/// How many threads one moment looks at.
const MOST_GLANCES: usize = 128;
/// Long enough for a thread that shares its processor to have a turn.
const BRIEF_STUDY: Duration = Duration::from_micros(600);
/// A burst that has no answer after this many of them stays armed until the next.
const MOST_BRIEF_STUDIES: u32 = 4;

impl Sampling {
    fn rate(&self, measurement: Measurement) -> f64 {
        self.rates.get(&measurement).copied().unwrap_or(0.0)
    }

    fn stop_rate(&self) -> f64 {
        let rate = Stops::MEASUREMENTS.into_iter().map(|measurement| self.rate(measurement)).fold(0.0, f64::max);
        if self.stops.is_in_use() { rate } else { 0.0 }
    }

    /// Those of moments and of stops. A stop comes with a moment where it can, so that they share their wake-ups.
    pub(super) fn instant_rates(&self) -> (f64, f64) {
        (self.rate(Measurement::WaitStacks), self.stop_rate())
    }

    pub(super) fn plan_instants(&mut self, after: Duration) {
        self.next_moment = self.timetable.moment(after + self.snapshots.lead(), self.rate(Measurement::WaitStacks));
        self.plan_stop(after);
    }

    fn plan_stop(&mut self, after: Duration) {
        let (wait_rate, stop_rate) = self.instant_rates();
        let pause = (0.25 + 1.5 * fastrand::f64()) / (stop_rate - wait_rate);
        self.next_stop =
            if stop_rate > wait_rate { after.saturating_add(clock::seconds(pause)) } else { Duration::MAX };
    }

    pub(super) fn take_instant(&mut self, now: Duration) {
        let (wait_rate, mut stop_rate) = self.instant_rates();
        let is_due = now + self.snapshots.lead() >= self.next_moment;
        let is_moment = is_due && self.sightings < MOST_SIGHTINGS;
        // Only a stop can tell a rank that works from one that waits.
        let stops_ranks = self.stops.is_in_use() && self.job.world.has_ranks();
        if stops_ranks {
            stop_rate = stop_rate.max(wait_rate);
        }
        let is_stop = !is_due || fastrand::f64() * wait_rate < stop_rate;
        let is_exposed = is_moment && self.snapshots.count() > 0;
        let at = if is_exposed { self.snapshots.expose(self.next_moment) } else { now };

        // Glances come first, while the job is still as it was at the instant.
        let mut glances = self.glance_at(|_| true, at);
        let mut inside_job = Duration::ZERO;
        if is_exposed {
            self.snapshots.close();
            inside_job = cost::of_snapshots(self.snapshots.count());
            self.breakpoint_cost += inside_job;
        }
        if is_moment {
            waits::look_again(&mut self.job, &glances);
        }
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
            let look = |&(id, tid, ref glance): &_| match self.waits.look(&mut self.job, tid, glance, at, period)? {
                Seen::Running => {
                    Some((id, self.snapshots.develop(&mut self.job, (id, tid), at).unwrap_or(Seen::Running)))
                }
                seen => Some((id, seen)),
            };
            let sightings: Vec<_> = glances.iter().filter_map(look).collect();
            self.sightings += sightings.len();
            self.moments.push(RawMoment { at, sightings, has_unseen_ranks: self.job.world.is_partial() });
            spent += self.lap();
        }
        let mut moment_cost = spent + inside_job;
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
            let round = self.lap() + elsewhere;
            self.costs.stop_round.observe(round + if is_moment { Duration::ZERO } else { spent }, 1);
            if is_moment && stops_ranks {
                // The stops that are asked for have been paid for.
                moment_cost += round.mul_f64((1.0 - self.stop_rate() / wait_rate).max(0.0));
                self.pair_stops(&glances);
            }
        }
        if is_moment {
            self.costs.moment.observe(moment_cost, 1);
        }
        // A request can be older than a sudden growth of the job, and must not be obeyed at any price.
        let earliest = clock::now() + spent * 20;
        if is_due {
            self.next_moment = self.timetable.moment(earliest + self.snapshots.lead(), wait_rate);
        } else {
            self.plan_stop(at);
            self.next_stop = self.next_stop.max(earliest);
        }
    }

    /// Gives the ranks in the latest moment the stacks of the stops that followed it.
    fn pair_stops(&mut self, glances: &[(ThreadId, u32, Glance)]) {
        let Some(RawMoment { at, sightings, .. }) = self.moments.last_mut() else { return };
        let ranks = glances.iter().filter_map(|(_, tid, _)| self.job.tasks.get(tid));
        for task in ranks.filter(|task| !task.thread.ranks.is_empty()) {
            if let Some(sample) = task.samples.last().filter(|sample| sample.at >= *at)
                && let Some((_, seen @ Seen::Running)) = sightings.iter_mut().find(|(id, _)| *id == task.thread.id)
            {
                *seen = Seen::Caught(sample.trace.clone());
            }
        }
    }

    pub(super) fn take_burst(&mut self) {
        let began = clock::now();
        let mut studied = self.left_armed_at.take().map_or(Duration::ZERO, |at| began.saturating_sub(at));
        self.breakpoints.step(&mut self.job, &mut self.waits, self.cpus.len(), &mut self.notices);
        if self.costs.activity.needs_brief_studies() {
            for _ in 0..MOST_BRIEF_STUDIES {
                if self.breakpoints.is_armed() {
                    std::thread::sleep(BRIEF_STUDY);
                    self.breakpoints.release(&mut self.job, &mut self.waits);
                }
            }
            studied += clock::now().saturating_sub(began);
            self.left_armed_at = self.breakpoints.is_armed().then(clock::now);
        }
        let inside_job =
            cost::of_studying(self.costs.activity, studied) + cost::of_breakpoints(self.breakpoints.take_load());
        let own = self.lap();
        self.breakpoint_cost += inside_job;
        self.costs.burst.observe(own + inside_job, 1);
    }

    /// Glances at the `wanted` threads, or at a random choice of them if they are too many.
    fn glance_at(&mut self, wanted: impl Fn(ThreadId) -> bool, at: Duration) -> Vec<(ThreadId, u32, Glance)> {
        let is_large = self.job.tasks.len() > LARGE_JOB;
        let (mut glances, mut due) = (Vec::new(), Vec::new());
        for task in self.job.awake_tasks().filter(|task| wanted(task.thread.id)) {
            if task.watch.needs_look(at, is_large || task.is_bystander()) {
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
