//! Reading every thread's counters at the end of a batch.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;
use whyslow_metrics::ThreadId;

use super::ledger::Remainder;
use super::{HUGE_JOB, Job, NOTABLE_RUN};
use crate::agent::perf::Source;
use crate::agent::raw::{Notices, RawThread};

impl Job {
    /// Ends the batch, and returns the threads that lived in it with the number of dormant ones.
    /// `awaited` are threads that must not fall dormant.
    pub(crate) fn settle(
        &mut self,
        end: Duration,
        awaited: &FxHashSet<ThreadId>,
        notices: &mut Notices,
    ) -> (Vec<RawThread>, u32) {
        self.assign_roles(end);
        let mut reports = Vec::new();
        let is_huge = self.tasks.len() + self.dormant_threads() > HUGE_JOB;
        for tid in self.tasks.keys().copied().collect::<Vec<_>>() {
            match self.tasks.get_mut(&tid) {
                Some(task) if is_huge && task.is_stranger() && !awaited.contains(&task.thread.id) => {
                    // It is reported once, so that it is counted, and then falls dormant.
                    task.last_active = Duration::ZERO;
                    let (thread, (times, counts, samples)) = (task.thread.clone(), Default::default());
                    reports.push(RawThread { thread, times, counts, sleeps: 0, samples, ended: false });
                }
                _ => reports.extend(self.settle_task(tid, end, notices)),
            }
        }
        let dormant = self.dormant_threads() as u32;
        self.review_dormancy(end, awaited);
        self.forget_empty_processes(notices);
        let total = |part: fn(&RawThread) -> Duration| reports.iter().map(part).sum::<Duration>().as_secs_f64();
        self.queueing.add(total(|raw| raw.times.runnable), total(|raw| raw.times.user + raw.times.system), 0.2);
        reports.extend(self.last_reports(end));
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
        let counts = task.ledger.enter(counters);
        let sleeps = counts.sleeps;
        if task.thread.is_main() {
            let system = counters.reaped_system_ticks.saturating_sub(before.reaped_system_ticks);
            let user = counters.reaped_user_ticks.saturating_sub(before.reaped_user_ticks);
            self.reaped_system_time.add(system as f64, user as f64, 50.0);
            self.reaped_ticks += system + user;
        }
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
        (task.watch.time_seen_blocked, task.glimpses) = Default::default();
        let (thread, samples) = (task.thread.clone(), std::mem::take(&mut task.samples));
        let raw = RawThread { thread, times, counts, sleeps, samples, ended: is_dead };
        task.watch.brief_mean_wait = raw.brief_mean_wait();
        if is_dead {
            self.end_task(tid, end);
            self.ended.pop_if(|(task, _)| task.thread.id == raw.thread.id);
        }
        (self.held != Some(tid)).then_some(raw)
    }

    /// Ends a task that was found gone at `now`.
    pub(crate) fn lose<T>(&mut self, tid: u32, now: Duration) -> Option<T> {
        let task = self.tasks.get_mut(&tid)?;
        task.is_end_guessed = !task.coverage.has(Source::SideBand);
        // The exit of a recorded task would have been read by now unless it was only just then.
        let at = if task.is_end_guessed { (task.last_alive.min(now) + now) / 2 } else { now };
        self.end_task(tid, at);
        None
    }

    /// For the processes that outlive the search.
    pub(crate) fn tell_of_nameless_code(&mut self, notices: &mut Notices) {
        self.processes.values_mut().for_each(|process| process.code.tell_of_nameless(&process.name, notices));
    }

    fn forget_empty_processes(&mut self, notices: &mut Notices) {
        let empty = self.processes.iter().filter(|(_, process)| process.threads == 0);
        for pid in empty.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            if self.adopt_threads(pid).is_empty() {
                let gone = self.processes.remove(&pid).into_iter();
                gone.for_each(|mut process| process.code.tell_of_nameless(&process.name, notices));
            } else if let Some(process) = self.processes.get_mut(&pid) {
                process.code.distrust();
                self.held = self.held.filter(|&held| held != pid);
            }
        }
    }
}
