//! Closing a batch.

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use whyslow_metrics::{Awaited, Batch, Measurement};

use super::{Sampling, Stops};
use crate::agent::contention::Contention;
use crate::agent::cost::Activity;
use crate::agent::messages::Messages;
use crate::agent::raw::{RawBatch, Seen};
use crate::agent::{breakpoints, clock, cost, stalls};

/// How many threads are asked which processors they may use.
const MOST_AFFINITIES: usize = 128;

impl Sampling {
    pub(super) fn close_batch(&mut self, is_final: bool) -> RawBatch {
        let messages = self.messages.as_mut().map(|layer| layer.close_batch(&mut self.job, self.timetable.origin));
        self.costs.sampled_ranks = self.messages.as_ref().map_or(0, Messages::steered_ranks);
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

        self.costs.is_prompt = self.samplers.is_prompt;
        let were_studies_brief = self.costs.activity.needs_brief_studies();
        let activity = Activity::of(&threads, std::mem::take(&mut self.job.births), length);
        self.costs.observe(activity, length);
        let samples = self.samplers.end_batch(&threads);
        let open = self.samplers.open();
        if let Some(problem) = self.job.tracer.unreadable.take() {
            self.notices.tell("unreadable-code", || format!("Some code has no names: {problem}."));
        }
        if let Some(version) = self.job.tracer.take_unknown_python() {
            self.notices.tell("python", || {
                format!(
                    "The frames of {version} cannot be read, so its native functions are shown; 3.9 to 3.15 can be."
                )
            });
        }
        let is_last = is_final || self.job.processes.is_empty();
        if is_last {
            self.job.tell_of_nameless_code(&mut self.notices);
        }
        self.job.world.tell_of_unseen(end, is_last, &mut self.notices);
        let mut rates = self.rates.clone();
        rates.retain(|measurement, _| match measurement {
            Measurement::WaitStacks | Measurement::Contention | Measurement::Messages => true,
            Measurement::SystemCalls | Measurement::AllocationSizes | Measurement::MpiCalls
                if !self.stops.is_in_use() =>
            {
                self.breakpoints.is_working()
            }
            _ => open.contains(measurement) || self.stops.is_working(),
        });
        if self.stops.is_in_use() {
            let achieved = self.stops.achieved_rate(activity.running * length.as_secs_f64());
            for measurement in Stops::MEASUREMENTS {
                rates.entry(measurement).and_modify(|rate| *rate = rate.min(achieved));
            }
        }
        let has_studied = !self.stops.is_in_use() && breakpoints::MEASUREMENTS.iter().any(|it| rates.contains_key(it));
        if has_studied || self.samplers.is_following() {
            self.events_linger_until = end + cost::LINGERING;
        }
        if has_studied && !were_studies_brief {
            self.breakpoint_cost += cost::of_studying(activity, length);
        } else if !self.samplers.is_following() {
            self.breakpoint_cost +=
                cost::of_lingering(activity, self.events_linger_until.saturating_sub(start).min(length));
        }
        let mut event_samples = std::mem::take(&mut self.job.event_samples);
        let batch = Batch {
            host: self.capabilities.host,
            start: start.saturating_sub(self.timetable.origin),
            end: end.saturating_sub(self.timetable.origin),
            root: Some(self.job.root),
            dormant_threads,
            rates,
            processors: self.cpus.len() as u32,
            foreign_time,
            cost: self.costs.inside_job((&open, self.samplers.is_following()), activity, length, samples)
                + self.events.cost(activity, self.cpus.len(), length)
                + self.stops.take_cost()
                + std::mem::take(&mut self.breakpoint_cost),
            prices: self.prices(),
            events: self.events.close_batch(&threads, &mut event_samples),
            lost_samples: std::mem::take(&mut self.job.lost_samples),
            limits: std::mem::take(&mut self.notices.fresh),
            ..Batch::default()
        };
        self.sightings = 0;
        self.breakpoints.follow(&threads, &mut self.job);
        let examined = self.breakpoints.end_batch(&self.job, length);
        RawBatch {
            batch,
            stalled: stalls::processors_stalled(&threads, &self.cpus, length),
            threads,
            examined,
            is_stopping: self.stops.is_in_use(),
            event_samples,
            messages,
            moments: std::mem::take(&mut self.moments),
            is_last,
            origin: self.timetable.origin,
        }
    }

    pub(super) fn watch_contention(&mut self) {
        let is_wanted = self.rates.contains_key(&Measurement::Contention);
        self.contention.take_if(|contention| !is_wanted || !contention.watches(&self.cpus));
        if is_wanted && self.contention.is_none() {
            let first = self.job.processes.iter().min_by_key(|(_, process)| process.id);
            self.contention = first.map(|(&pid, _)| Contention::new(pid, &self.cpus));
        }
    }

    /// The processors that any of the job's busy threads may use. Runtimes often bind each thread to its own.
    pub(super) fn read_affinity(&mut self) {
        let busy: Vec<_> = self
            .job
            .tasks
            .values()
            .filter(|task| task.is_busy() || self.cpus.is_empty())
            .take(MOST_AFFINITIES)
            .collect();
        let sets = busy.iter().filter_map(|task| sched_getaffinity(Pid::from_raw(task.thread.tid as i32)).ok());
        let mut sets: Vec<_> = sets.collect();
        sets.dedup();
        let is_allowed = |&cpu: &usize| sets.iter().any(|set| set.is_set(cpu) == Ok(true));
        if !sets.is_empty() {
            self.cpus = (0..CpuSet::count()).filter(is_allowed).collect();
        }
    }
}
