//! Reading every thread's counters at the end of a batch.

use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};
use whyslow_metrics::{Counts, ProcessId, ThreadId};

use super::ledger::{Glimpses, Remainder};
use super::{Job, LARGE_JOB, Task};
use crate::agent::clock;
use crate::agent::perf::Source;
use crate::agent::raw::{Notices, RawThread, SampleKind};

/// A thread that ran for less has only its cheapest counters read.
const NOTABLE_RUN: Duration = Duration::from_micros(500);
const DORMANT_LOOKS_A_SECOND: f64 = 50.0;

impl Job {
    /// Ends the batch, and returns the threads that lived in it with the number of dormant ones.
    /// `awaited` are threads that must not fall dormant.
    pub(crate) fn settle(
        &mut self,
        end: Duration,
        awaited: &FxHashSet<ThreadId>,
        notices: &mut Notices,
    ) -> (Vec<RawThread>, u32) {
        let mut reports = Vec::new();
        let awake = self.tasks.iter().filter(|(_, task)| !task.is_dormant);
        for tid in awake.map(|(&tid, _)| tid).collect::<Vec<_>>() {
            reports.extend(self.settle_task(tid, end, notices));
        }
        let dormant = self.tasks.values().filter(|task| task.is_dormant).count() as u32;
        if dormant > 0 {
            self.wake_dormant(end);
        }
        if self.tasks.len() > LARGE_JOB {
            self.put_idle_to_rest(end, awaited);
        }
        self.forget_empty_processes();
        reports.extend(self.ended.drain(..).map(|(task, at)| last_report(task, at.min(end), self.root)));
        (self.batch_start, self.samples_held) = (end, 0);
        (reports, dormant)
    }

    fn settle_task(&mut self, tid: u32, end: Duration, notices: &mut Notices) -> Option<RawThread> {
        let task = self.tasks.get_mut(&tid)?;
        let before = task.ledger.counters;
        let Some(sched) = task.sched_stat() else { return self.lose(tid, end) };
        let was_running = task.was_running();
        let mut counters = before;
        let mut is_dead = false;
        if sched != before.sched || was_running || task.last_stat.is_none() {
            let Some(stat) = task.stat() else { return self.lose(tid, end) };
            if self.notice_exec(tid, &stat) {
                return self.settle_task(tid, end, notices);
            }
            let task = self.tasks.get_mut(&tid)?;
            counters = task.counters(sched, &stat, sched.run.saturating_sub(before.sched.run) >= NOTABLE_RUN);
            task.note_activity(end);
            task.last_stat = Some((stat.state, stat.start_ticks));
            if task.thread.name != stat.name {
                Arc::make_mut(&mut task.thread).name.clone_from(&stat.name);
            }
            is_dead = stat.is_dead();
        }
        let task = self.tasks.get_mut(&tid)?;
        task.watch.check_assumptions(sched, end);
        let (counts, sleeps) = task.ledger.enter(counters);
        let never_slept = task.was_running() && sleeps == 0 && (was_running || counters.sleeps == 0);
        let remainder = if task.was_stopped() {
            let name = &task.thread.process_name;
            notices.tell("stopped", || format!("{name} was stopped, by a signal or a debugger, for some of the time."));
            Remainder::Stopped
        } else if never_slept || is_dead {
            Remainder::Unknown
        } else {
            Remainder::Blocked
        };
        let life = end.saturating_sub(std::mem::replace(&mut task.accounted_until, end));
        let mut times = task.ledger.divide(life, remainder);
        if is_dead {
            // It is a zombie, and nothing says since when: only what it was seen to wait counts as life.
            times.blocked = std::mem::take(&mut times.unknown).min(task.watch.time_seen_blocked);
        }
        if std::mem::take(&mut task.has_backlog) {
            task.ledger.write_off();
        }
        task.last_alive = end;
        task.watch.time_seen_blocked = Duration::ZERO;
        let (thread, samples) = (task.thread.clone(), std::mem::take(&mut task.samples));
        if is_dead {
            self.end_task(tid, end);
            self.ended.pop_if(|(task, _)| task.thread.id == thread.id);
        }
        (self.held != Some(tid)).then_some(RawThread { thread, times, counts, sleeps, samples, ended: is_dead })
    }

    /// Ends a task that was found gone at `now`.
    pub(crate) fn lose<T>(&mut self, tid: u32, now: Duration) -> Option<T> {
        let task = self.tasks.get(&tid)?;
        // The exit of a recorded task would have been read by now unless it was only just then.
        let at = if task.coverage.has(Source::SideBand) { now } else { (task.last_alive.min(now) + now) / 2 };
        self.end_task(tid, at);
        None
    }

    fn put_idle_to_rest(&mut self, now: Duration, awaited: &FxHashSet<ThreadId>) {
        let patience = Duration::from_secs(1).mul_f64(LARGE_JOB as f64 / self.tasks.len() as f64);
        for task in self.tasks.values_mut().filter(|task| !task.is_dormant) {
            let is_needed = task.thread.is_main() || awaited.contains(&task.thread.id) || task.was_stopped();
            if !is_needed && task.last_active + patience < now {
                task.fall_dormant();
            }
        }
    }

    /// Looks at a few dormant threads, and at all of a process whose own clock shows that one of them has run.
    fn wake_dormant(&mut self, now: Duration) {
        let mut totals = FxHashMap::<u32, (Duration, usize)>::default();
        for task in self.tasks.values() {
            let (run, dormant) = totals.entry(task.thread.pid).or_default();
            *run += task.ledger.counters.sched.run;
            *dormant += usize::from(task.is_dormant);
        }
        let looks = DORMANT_LOOKS_A_SECOND * now.saturating_sub(self.batch_start).as_secs_f64();
        let chance = looks / totals.values().map(|&(_, dormant)| dormant).sum::<usize>() as f64;
        totals.retain(|&pid, &mut (run, dormant)| dormant > 0 && self.has_unexplained_time(pid, run, dormant));
        let mut gone = Vec::new();
        for (&tid, task) in self.tasks.iter_mut().filter(|(_, task)| task.is_dormant) {
            if task.last_active > task.accounted_until
                || totals.contains_key(&task.thread.pid)
                || fastrand::f64() < chance
            {
                match task.sched_stat() {
                    Some(sched) if sched == task.ledger.counters.sched => task.fall_dormant(),
                    Some(_) => {
                        (task.is_dormant, task.has_backlog, task.accounted_until) = (false, true, now);
                        task.note_activity(now);
                    }
                    None => gone.push(tid),
                }
            }
        }
        gone.into_iter().for_each(|tid| self.end_task(tid, now));
    }

    fn has_unexplained_time(&mut self, pid: u32, explained: Duration, dormant: usize) -> bool {
        let clock = nix::time::clock_getcpuclockid(Pid::from_raw(pid as i32));
        let (Ok(total), Some(process)) = (clock.and_then(|clock| clock.now()), self.processes.get_mut(&pid)) else {
            return true;
        };
        let unexplained = Duration::from(total).as_secs_f64() - explained.as_secs_f64();
        let base = process.unexplained.get_or_insert(unexplained);
        // Looking at them all must cost little beside the time that it explains.
        let is_worth_a_look = unexplained - *base > (2 * clock::TICK).as_secs_f64() + dormant as f64 * 50e-6;
        *base = if is_worth_a_look { unexplained } else { base.min(unexplained) };
        if is_worth_a_look {
            process.unexplained = None;
        }
        is_worth_a_look
    }

    fn forget_empty_processes(&mut self) {
        let empty = self.processes.iter().filter(|(_, process)| process.threads == 0);
        for pid in empty.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            if self.adopt_threads(pid).is_empty() {
                self.processes.remove(&pid);
            } else if let Some(process) = self.processes.get_mut(&pid) {
                process.code.distrust();
                self.held = self.held.filter(|&held| held != pid);
            }
        }
    }
}

/// The report of a thread that has ended. Unless it is still a zombie, its counters went with it.
fn last_report(mut task: Task, ended_at: Duration, root: ProcessId) -> RawThread {
    let life = ended_at.saturating_sub(task.accounted_until);
    let may_linger =
        task.has_exited && task.thread.is_main() && (task.thread.process == root || task.last_stat.is_some());
    if may_linger
        && let Some(sched) = task.sched_stat()
        && let Some(stat) = task.stat().filter(|stat| stat.exiting)
    {
        let counters = task.counters(sched, &stat, true);
        let (counts, sleeps) = task.ledger.enter(counters);
        let remainder = if sleeps > 0 || !task.was_running() { Remainder::Blocked } else { Remainder::Unknown };
        let times = task.ledger.divide(life, remainder);
        return RawThread { thread: task.thread, times, counts, sleeps, samples: task.samples, ended: true };
    }
    let time_in = |kind| {
        let periods = task.samples.iter().filter(|sample| sample.kind == kind).map(|sample| sample.period);
        Duration::from_nanos(periods.sum())
    };
    let period = task.samples.iter().rfind(|sample| sample.kind == SampleKind::User).map(|sample| sample.period);
    let glimpses = Glimpses {
        user: time_in(SampleKind::User),
        kernel: time_in(SampleKind::Kernel),
        blocked: task.watch.time_seen_blocked,
        unsampled: period.map_or(if task.was_running() { clock::TICK } else { Duration::ZERO }, Duration::from_nanos),
    };
    let times = glimpses.divide(life);
    let counts = Counts { page_faults: time_in(SampleKind::Fault).as_nanos() as u64, ..Counts::default() };
    RawThread { thread: task.thread, times, counts, sleeps: 0, samples: task.samples, ended: true }
}
