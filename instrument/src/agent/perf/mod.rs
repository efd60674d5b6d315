//! The perf events that are open on the job. Even a disabled event costs the job at every context switch, so what is
//! not wanted is closed, and with nothing wanted there is no `Perf` at all.

mod burst;
mod event;
mod record;
mod rings;
mod shutter;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use perf_event::Counter;
use rustc_hash::FxHashMap;

pub(super) use burst::{Hit, Recorder, Trap, try_breakpoint};
pub(super) use event::{Coverage, Settings, Source, open, open_counter};
pub(super) use record::Record;
use rings::Rings;
pub(super) use shutter::Shutter;

use super::clock;
use super::job::{Job, Task};
use super::proc::{Allowance, Permit};
use super::raw::Notices;

/// In a job of up to this many threads even idle ones get events. In a larger one they get them when they run.
const SMALL_JOB: usize = 16;

struct EventSet {
    settings: Settings,
    events: FxHashMap<u64, (Counter, Permit)>,
    /// Since `take_count`.
    samples: u32,
}

pub(super) struct Perf {
    sets: BTreeMap<Source, EventSet>,
    rings: Rings,
    descriptors: Allowance,
    drained_at: Duration,
    /// How long the rings can be left, going by how fast they last filled.
    patience: Duration,
    /// Some running thread has gone without events for want of descriptors.
    pub is_short_of_descriptors: bool,
}

impl Perf {
    pub(super) fn new(cpus: &[usize], descriptors: Allowance, notices: &mut Notices) -> io::Result<Self> {
        let rings = Rings::map(cpus)?;
        if rings.are_cramped() {
            notices.tell("rings", || {
                "For want of locked memory the rings of samples were small, so deep stacks may be truncated. If another \
                 profiler is running, wait for it, or raise `ulimit -l`."
                    .into()
            });
        }
        Ok(Self {
            sets: BTreeMap::new(),
            rings,
            descriptors,
            drained_at: clock::now(),
            patience: Duration::from_millis(20),
            is_short_of_descriptors: false,
        })
    }

    pub(super) fn settings(&self, source: Source) -> Option<Settings> {
        self.sets.get(&source).map(|set| set.settings)
    }

    pub(super) fn take_count(&mut self, source: Source) -> u32 {
        self.sets.get_mut(&source).map_or(0, |set| std::mem::take(&mut set.samples))
    }

    pub(super) fn covers_processors(&self, cpus: &[usize]) -> bool {
        cpus.iter().all(|cpu| self.rings.0.iter().any(|rings| rings.cpu == *cpu))
    }

    pub(super) fn sample_rings(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.0.iter().map(|rings| rings.ring_for(Source::Clock).as_fd())
    }

    pub(super) fn most_stack_bytes(&self) -> usize {
        self.rings.most_stack_bytes()
    }

    /// Closes the source's events, in every task that inherited them too. `cover` opens the new ones.
    pub(super) fn replace(&mut self, source: Source, settings: Option<Settings>, job: &mut Job) {
        let closed = self.sets.remove(&source).is_some();
        if closed || settings.is_some() {
            job.tasks.values_mut().for_each(|task| task.coverage.set(source, false));
        }
        self.sets
            .extend(settings.map(|settings| (source, EventSet { settings, events: FxHashMap::default(), samples: 0 })));
    }

    /// Opens events on the tasks that lack them, busiest first.
    pub(super) fn cover(&mut self, job: &mut Job, notices: &mut Notices) {
        let is_small = job.tasks.len() <= SMALL_JOB;
        let lacks = |task: &Task| self.sets.keys().any(|&source| !task.coverage.has(source));
        // Samplers are opened afresh again and again, so MPI's own threads get them only when they run.
        let is_worth_it_idle =
            |task: &Task| !task.coverage.has(Source::SideBand) || !(task.is_bystander() || task.thread.is_launcher);
        let wanted = |task: &&mut Task| {
            !task.is_hidden && ((is_small && is_worth_it_idle(task)) || task.is_busy()) && lacks(task)
        };
        let mut tasks: Vec<_> = job.tasks.values_mut().filter(wanted).collect();
        tasks.sort_by_key(|task| std::cmp::Reverse(task.ledger.last_run));
        self.is_short_of_descriptors = false;
        if tasks.is_empty() {
            return;
        }
        for task in tasks {
            match self.cover_task(task).map_err(|error| Errno::from_raw(error.raw_os_error().unwrap_or(0))) {
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(Errno::EMFILE | Errno::ENFILE) => {
                    self.is_short_of_descriptors = true;
                    return notices.too_few_descriptors();
                }
                Err(Errno::EACCES | Errno::EPERM) => task.note_refusal(notices),
                Err(error) => return notices.perf_failed(&error.into()),
            }
        }
        // What the job did before its events were open has left no record.
        job.expect_unrecorded_tasks();
    }

    fn cover_task(&mut self, task: &mut Task) -> io::Result<()> {
        for (&source, set) in &mut self.sets {
            if task.coverage.has(source) {
                continue;
            }
            let permits: Option<Vec<_>> = self.rings.0.iter().map(|_| self.descriptors.permit()).collect();
            let mut opened = Vec::new();
            for (rings, permit) in self.rings.0.iter().zip(permits.ok_or(Errno::EMFILE)?) {
                let event = open(set.settings, task.thread.tid, Some(rings.cpu))?;
                rings.ring_for(source).receive(&event)?;
                opened.push((event.id(), (event, permit)));
            }
            set.events.extend(opened);
            task.coverage.set(source, true);
        }
        Ok(())
    }

    /// Applies every record to the job, and returns how many samples there were.
    pub(super) fn drain(&mut self, job: &mut Job) -> u32 {
        let mut samples = 0;
        let fullest = self.rings.drain(|time, record, side_band| match record {
            Record::Sample { pid, tid, event, registers, stack } => {
                samples += 1;
                if let Some(set) = self.sets.values_mut().find(|set| set.events.contains_key(&event)) {
                    set.samples += 1;
                    job.add_perf_sample((pid, tid), time, set.settings, registers, stack);
                }
            }
            Record::Lost { count } if !side_band => job.lost_samples += count,
            record => job.apply(time, record),
        });
        let now = clock::now();
        let until_a_third_full = now.saturating_sub(self.drained_at).as_secs_f64() / (3.0 * fullest).max(1e-6);
        // One sample in a short time says little, so patience changes by steps.
        let bounds = (self.patience / 2, (self.patience * 2).min(Duration::from_secs(1)));
        self.patience = clock::seconds(until_a_third_full).clamp(bounds.0, bounds.1).max(Duration::from_millis(2));
        self.drained_at = now;
        samples
    }

    /// When the rings must next be read, given the most samples that one processor can yield in a second.
    pub(super) fn drain_due(&self, rate: f64) -> Duration {
        let sample_bytes = self.sets.values().map(|set| set.settings.stack_bytes).max().unwrap_or(0) + 128;
        let room = (self.rings.sample_capacity() / sample_bytes) as f64;
        self.drained_at + clock::seconds(0.6 * room / rate.max(1.0)).min(self.patience * 2)
    }
}
