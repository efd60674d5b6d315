//! Choosing the perf events that give the requested rates, and when to open them afresh.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use whyslow_metrics::Measurement;

use crate::agent::clock;
use crate::agent::cost::Activity;
use crate::agent::job::Job;
use crate::agent::perf::{Perf, Settings, Source};
use crate::agent::proc::Allowance;
use crate::agent::raw::{Notices, RawThread, SampleKind};

/// A fixed period could keep step with a loop in the job, so it is drawn again this often.
const REDRAW: Duration = Duration::from_secs(3);
/// Or less often, if opening the events takes more than this part of the time, as with many threads and processors.
const REDRAWING_PART: f64 = 0.0003;
/// With more births a second than this, many tasks live for only a few periods.
const CHURN: f64 = 10.0;
/// This many samples too many make a flood.
const FLOOD: f64 = 16.0;

/// The period that was wanted when a source's events were opened, before it was randomised.
struct Opening {
    period: f64,
    at: Duration,
    /// How many samples it has given beyond a generous multiple of its rate.
    excess: f64,
    rate: f64,
}

pub(super) struct Samplers {
    /// The user's events, each with the period that is wanted and the rate that it should give.
    pub named: Vec<(Source, f64, f64)>,
    /// Each sample is to be read at once, while the job's Python frames are still as they were.
    pub is_prompt: bool,
    perf: Option<Perf>,
    openings: BTreeMap<Source, Opening>,
    descriptors: Allowance,
    /// Every processor that the job has been allowed.
    cpus: Vec<usize>,
    /// In the open batch.
    samples: u32,
    /// For each second that a thread runs.
    miss_rate: f64,
    retry_at: Duration,
    drained_at: Duration,
    reconciled_at: Duration,
    /// The processor time that the latest redrawing took.
    redrawing: Duration,
    /// When the fault events close for the rest of the batch.
    faults_end_at: Duration,
}

impl Samplers {
    pub(super) fn new(descriptors: Allowance) -> Self {
        let (openings, cpus) = Default::default();
        Self {
            named: Vec::new(),
            is_prompt: false,
            perf: None,
            openings,
            descriptors,
            cpus,
            samples: 0,
            miss_rate: 1e6,
            retry_at: Duration::ZERO,
            drained_at: Duration::ZERO,
            reconciled_at: clock::now(),
            redrawing: Duration::ZERO,
            faults_end_at: Duration::MAX,
        }
    }

    /// Whether the kernel is announcing forks and mappings.
    pub(super) fn is_following(&self) -> bool {
        self.perf.is_some()
    }

    /// The rings that can be polled for samples.
    pub(super) fn prompt_rings(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.perf.iter().filter(|_| self.is_prompt).flat_map(Perf::sample_rings)
    }

    pub(super) fn open(&self) -> Vec<Measurement> {
        let open = Source::SAMPLERS.into_iter().filter(|(source, _)| self.openings.contains_key(source));
        open.map(|(_, measurement)| measurement).collect()
    }

    pub(super) fn drain(&mut self, job: &mut Job, notices: &mut Notices) -> u32 {
        let Some(perf) = &mut self.perf else { return 0 };
        let (samples, now) = (perf.drain(job), clock::now());
        self.samples += samples;
        // Faults and misses come in bursts, which would slow the job if their periods waited for the batch to end.
        for (&source, opening) in self.openings.range_mut(Source::Faults..) {
            let elapsed = now.saturating_sub(self.drained_at.max(opening.at)).as_secs_f64();
            let allowed = 3.0 * opening.rate * self.cpus.len() as f64 * elapsed;
            opening.excess = (opening.excess + f64::from(perf.take_count(source)) - allowed).max(0.0);
            if opening.excess > FLOOD
                && let Some(settings) = perf.settings(source)
            {
                (opening.period, opening.excess) = (opening.period * 8.0, 0.0);
                perf.replace(source, Some(Settings { period: opening.period as u64 | 1, ..settings }), job);
                perf.cover(job, notices);
            }
        }
        if now >= self.faults_end_at {
            self.faults_end_at = Duration::MAX;
            perf.replace(Source::Faults, None, job);
        }
        self.drained_at = now;
        samples
    }

    pub(super) fn drain_due(&self, rates: &BTreeMap<Measurement, f64>) -> Duration {
        let rates = Source::SAMPLERS.iter().filter_map(|(_, measurement)| rates.get(measurement));
        let rate = rates.chain(self.named.iter().map(|(.., rate)| rate)).sum();
        self.perf.as_ref().map_or(Duration::MAX, |perf| perf.drain_due(rate).min(self.faults_end_at))
    }

    /// Returns how many samples the batch had.
    pub(super) fn end_batch(&mut self, threads: &[RawThread]) -> u32 {
        if self.openings.contains_key(&Source::Misses) {
            let samples = threads.iter().flat_map(|raw| &raw.samples).filter(|sample| sample.kind == SampleKind::Miss);
            let misses: u64 = samples.map(|sample| sample.period).sum();
            let run: Duration = threads.iter().map(|raw| raw.times.user).sum();
            if run > clock::TICK {
                self.miss_rate = self.miss_rate.midpoint(misses as f64 / run.as_secs_f64());
            }
        }
        std::mem::take(&mut self.samples)
    }

    /// Opens and closes events until they match `rates`.
    pub(super) fn reconcile(
        &mut self,
        rates: &BTreeMap<Measurement, f64>,
        cpus: &[usize],
        activity: Activity,
        job: &mut Job,
        notices: &mut Notices,
    ) {
        let (now, is_prompt) = (clock::now(), job.runs_python());
        self.is_prompt = is_prompt;
        let is_wanted = Source::SAMPLERS.iter().any(|(_, measurement)| rates.contains_key(measurement));
        let is_wanted = is_wanted || !self.named.is_empty();
        let is_kept = !rates.is_empty() && activity.is_worth_following(self.cpus.len());
        if !(is_wanted || is_kept) || self.perf.as_ref().is_some_and(|perf| !perf.covers_processors(cpus)) {
            self.close(job);
        }
        if is_wanted && self.perf.is_none() && now >= self.retry_at {
            self.cpus.extend(cpus);
            self.cpus.sort_unstable();
            self.cpus.dedup();
            self.perf = Perf::new(&self.cpus, self.descriptors.clone(), notices)
                .inspect_err(|error| notices.perf_failed(error))
                .ok();
            self.retry_at = if self.perf.is_none() { now + REDRAW } else { now };
        }
        let Some(perf) = &mut self.perf else { return };

        // Events on tasks that have gone or gone idle are given back only by starting afresh.
        let is_crowded = perf.is_short_of_descriptors && now > self.retry_at + REDRAW;
        if perf.settings(Source::SideBand).is_none() || is_crowded {
            let settings = Settings { source: Source::SideBand, period: 0, stack_bytes: 0, is_prompt: false };
            perf.replace(Source::SideBand, Some(settings), job);
            job.distrust_records();
            self.retry_at = now;
        }
        let duty = activity.fault_duty();
        let stack_bytes = job.tracer.stack_bytes.min(perf.most_stack_bytes());
        let mut wanted: Vec<_> = self.named.iter().map(|&(source, period, rate)| (source, period, 2.0, rate)).collect();
        for (source, measurement) in Source::SAMPLERS {
            let Some(rate) = rates.get(&measurement) else {
                self.openings.remove(&source);
                perf.replace(source, None, job);
                continue;
            };
            let rate = if source == Source::Faults { rate / duty } else { *rate };
            // A burst of faults or misses must not become a burst of samples, so their periods have a floor.
            let (period, tolerance) = match source {
                Source::Faults => ((activity.faults / activity.running.max(0.01) / rate).max(48.0), 2.0),
                Source::Misses => ((self.miss_rate / rate).max(1000.0), 2.0),
                _ => (1e9 / rate.max(activity.rate_for_brief_threads()), 1.25),
            };
            wanted.push((source, period, tolerance, rate));
        }
        let (mut redrawing_since, redraw) = (None, self.redrawing.div_f64(REDRAWING_PART).clamp(REDRAW, REDRAW * 20));
        for (source, period, tolerance, rate) in wanted {
            // Each new task is sampled at the same ages, so brief ones need periods that differ widely and often.
            let is_churning = activity.births > CHURN && job.tasks.len() < 16;
            let (lifetime, spread) = if is_churning { (REDRAW / 16, 0.5) } else { (redraw, 0.16) };
            let is_fit = self.openings.get(&source).is_some_and(|opening| {
                (1.0 / tolerance..=tolerance).contains(&(period / opening.period)) && now < opening.at + lifetime
            });
            if !is_fit
                || perf
                    .settings(source)
                    .is_none_or(|open| (open.stack_bytes, open.is_prompt) != (stack_bytes, is_prompt))
            {
                redrawing_since.get_or_insert_with(clock::thread_cpu_time);
                let drawn = period / (1.0 + spread * (fastrand::f64() - 0.5));
                // Loops over pages and arrays have even lengths.
                perf.replace(source, Some(Settings { source, period: drawn as u64 | 1, stack_bytes, is_prompt }), job);
                self.openings.insert(source, Opening { period, at: now, excess: 0.0, rate });
            }
        }
        perf.cover(job, notices);
        if let Some(since) = redrawing_since {
            self.redrawing = clock::thread_cpu_time().saturating_sub(since);
        }
        let since = now.saturating_sub(std::mem::replace(&mut self.reconciled_at, now)).min(Duration::from_secs(1));
        if duty >= 1.0 || !rates.contains_key(&Measurement::FaultStacks) {
            self.faults_end_at = Duration::MAX;
        } else if self.faults_end_at == Duration::MAX {
            self.faults_end_at = clock::now() + since.max(Duration::from_millis(100)).mul_f64(duty);
        }
    }

    pub(super) fn close(&mut self, job: &mut Job) {
        if self.perf.take().is_some() {
            self.openings.clear();
            job.tasks.values_mut().for_each(|task| task.coverage = Default::default());
        }
    }
}
