//! Long-blocked threads of a large job are set aside, where neither moments nor batches spend anything on them.

use std::time::Duration;

use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};
use whyslow_metrics::ThreadId;

use super::background::Background;
use super::{Job, LARGE_JOB, NOTABLE_RUN, Task};
use crate::agent::clock::{self, Ration};
use crate::agent::perf::Coverage;
use crate::agent::proc;

const SPOT_CHECKS_A_SECOND: f64 = 25.0;
/// A thread that has run for less is left dormant, as long as such runs add up to no more than a background.
const BRIEF_RUN: Duration = Duration::from_millis(5);

/// The dormant threads of one process.
pub(super) struct Dormitory {
    tasks: FxHashMap<u32, Task>,
    /// The sum of their run times.
    run: Duration,
    background: Background,
    /// They may all have died.
    pub is_suspect: bool,
    /// The kernel adds up every thread's time for each reading of the process's clock.
    clock_reading: Ration,
}

impl Default for Dormitory {
    fn default() -> Self {
        let (tasks, run, background) = Default::default();
        Self { tasks, run, background, is_suspect: false, clock_reading: Ration::new(0.001) }
    }
}

impl Dormitory {
    pub(super) fn get(&self, tid: u32) -> Option<&Task> {
        self.tasks.get(&tid)
    }

    pub(super) fn len(&self) -> usize {
        self.tasks.len()
    }

    /// The share of a processor that the process has lately used beyond what its threads' counters show, once that is
    /// worth a look at them all. `awake` is the others' run time.
    fn unexplained_share(&mut self, pid: u32, awake: Duration) -> Option<f64> {
        let read = || nix::time::clock_getcpuclockid(Pid::from_raw(pid.cast_signed())).and_then(|clock| clock.now());
        let Ok(total) = self.clock_reading.spend(read)? else { return Some(f64::INFINITY) };
        let unexplained_s = Duration::from(total).as_secs_f64() - (self.run + awake).as_secs_f64();
        // Looking at them all must cost little beside the time that it explains.
        let notable_s = (2 * clock::TICK).as_secs_f64() + self.len() as f64 * 50e-6;
        self.background.exceeded(unexplained_s, notable_s, clock::now().as_secs_f64())
    }

    /// Looks at them all if there is cause, and otherwise at about `spots`.
    fn review(&mut self, pid: u32, awake: Duration, spots: f64) -> Vec<u32> {
        let is_suspect = std::mem::take(&mut self.is_suspect);
        match if is_suspect { Some(f64::INFINITY) } else { self.unexplained_share(pid, awake) } {
            None => self.stirred((spots + fastrand::f64()) as usize, BRIEF_RUN),
            Some(share) if share > Background::MOST => self.stirred(usize::MAX, Duration::ZERO),
            Some(share) => {
                let stirred = self.stirred(usize::MAX, BRIEF_RUN);
                if stirred.is_empty() {
                    self.background.expect(share);
                }
                stirred
            }
        }
    }

    /// The threads that turn out to have gone, or run for `overlooked` or longer, of `count` or fewer that are looked at.
    fn stirred(&mut self, count: usize, overlooked: Duration) -> Vec<u32> {
        let first = fastrand::usize(..=self.len().saturating_sub(count));
        let has_stirred = |(&tid, task): (&u32, &mut Task)| {
            let sched = task.sched_stat();
            let known = &mut task.ledger.counters.sched;
            // Starting is no stir, in one that has been dormant from its birth.
            let unseen = if known.switches == 0 { NOTABLE_RUN.max(overlooked) } else { overlooked };
            if let Some(sched) = sched.filter(|sched| (known.run..known.run + unseen).contains(&sched.run)) {
                self.run += sched.run - known.run;
                *known = sched;
            }
            let is_still = sched == Some(task.ledger.counters.sched);
            task.close_files();
            (!is_still).then_some(tid)
        };
        self.tasks.iter_mut().skip(first).take(count).filter_map(has_stirred).collect()
    }
}

impl Job {
    pub(crate) fn dormant_threads(&self) -> usize {
        self.processes.values().map(|process| process.dormitory.len()).sum()
    }

    /// Brings a thread back if it is dormant. Its time is accounted for again from `since`.
    pub(super) fn rouse(&mut self, pid: u32, tid: u32, since: Duration) {
        let Some(dormitory) = self.processes.get_mut(&pid).map(|process| &mut process.dormitory) else { return };
        let Some(mut task) = dormitory.tasks.remove(&tid) else { return };
        dormitory.run = dormitory.run.saturating_sub(task.ledger.counters.sched.run);
        (task.accounted_until, task.has_backlog) = (since.max(self.batch_start), true);
        // Events may have been closed in the meantime.
        task.coverage = Coverage::default();
        task.note_activity(since);
        self.tasks.insert(tid, task);
    }

    /// Rouses the threads that have run, and sets aside those that have long been idle and are not `awaited`.
    pub(super) fn review_dormancy(&mut self, now: Duration, awaited: &FxHashSet<ThreadId>) {
        let dormant = self.dormant_threads();
        let spot_share = SPOT_CHECKS_A_SECOND * now.saturating_sub(self.batch_start).as_secs_f64() / dormant as f64;
        let mut stirred = Vec::new();
        for (&pid, process) in self.processes.iter_mut().filter(|(_, process)| process.dormitory.len() > 0) {
            let dormitory = &mut process.dormitory;
            if dormitory.is_suspect && !self.tasks.contains_key(&pid) && proc::thread_count(pid) <= 1 {
                process.threads = process.threads.saturating_sub(std::mem::take(dormitory).len());
                continue;
            }
            let awake = self.tasks.values().filter(|task| task.thread.pid == pid);
            let awake = awake.map(|task| task.ledger.counters.sched.run).sum();
            let spots = spot_share * dormitory.len() as f64;
            stirred.extend(dormitory.review(pid, awake, spots).into_iter().map(|tid| (pid, tid)));
        }
        stirred.into_iter().for_each(|(pid, tid)| self.rouse(pid, tid, now));

        let threads = self.tasks.len() + dormant;
        if threads <= LARGE_JOB {
            return;
        }
        let patience = Duration::from_secs(1).mul_f64(LARGE_JOB as f64 / threads as f64);
        let is_needed = |task: &Task| task.thread.is_main() || awaited.contains(&task.thread.id) || task.was_stopped();
        for (tid, mut task) in self.tasks.extract_if(|_, task| task.last_active + patience < now && !is_needed(task)) {
            if let Some(process) = self.processes.get_mut(&task.thread.pid) {
                task.close_files();
                process.dormitory.run += task.ledger.counters.sched.run;
                process.dormitory.tasks.insert(tid, task);
            }
        }
        self.tasks.shrink_to(LARGE_JOB);
    }

    /// A thread of the process `pid`, dormant or not.
    pub(crate) fn thread_of(&self, pid: u32, tid: u32) -> Option<&Task> {
        let awake = self.tasks.get(&tid).filter(|task| task.thread.pid == pid);
        awake.or_else(|| self.processes.get(&pid)?.dormitory.get(tid))
    }

    /// Brings back a thread that another waits for, so that blame can pass through it.
    pub(crate) fn rouse_awaited(&mut self, pid: u32, tid: u32) {
        self.rouse(pid, tid, self.batch_start);
    }
}
