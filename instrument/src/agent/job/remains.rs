//! Accounting for threads that have ended. As a rule their counters went with them.

use std::time::Duration;

use whyslow_metrics::Counts;

use super::ledger::Remainder;
use super::{Job, Task};
use crate::agent::clock;
use crate::agent::raw::{RawThread, SampleKind, Times};

/// At how many instants of the open batch a thread was found in each state.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Glimpses {
    /// Or ready to run.
    pub running: u32,
    pub blocked: u32,
}

/// What is known of the last part of a thread's life.
#[derive(Clone, Copy, Debug, Default)]
struct Clues {
    /// How long it ran, where the kernel said so at its exit.
    run: Option<Duration>,
    /// What its samples stand for.
    sampled: Duration,
    glimpses: Glimpses,
    /// Of the time that it wanted a processor.
    queue_share: f64,
    /// Of the time that it ran.
    system_share: f64,
}

impl Clues {
    fn divide(self, life: Duration) -> Times {
        let Glimpses { running, blocked } = self.glimpses;
        let wanting = life.mul_f64(f64::from(running) / (f64::from(running) + f64::from(blocked)).max(1.0));
        let run = self.run.unwrap_or_else(|| wanting.mul_f64(1.0 - self.queue_share).max(self.sampled)).min(life);
        let queued = run.mul_f64(self.queue_share / (1.0 - self.queue_share).max(0.01));
        let (system, runnable) = (run.mul_f64(self.system_share).min(run), queued.min(life - run));
        let mut times = Times { user: run - system, system, runnable, ..Times::default() };
        *(if blocked > 0 { &mut times.blocked } else { &mut times.unknown }) = life - run - runnable;
        times
    }
}

impl Job {
    /// Reports on the threads that have ended in the batch, which closes at `end`.
    pub(super) fn last_reports(&mut self, end: Duration) -> Vec<RawThread> {
        let life = |task: &Task, at: Duration| at.min(end).saturating_sub(task.accounted_until);
        let is_doubtful = |task: &Task| task.is_end_guessed && task.thread.is_main();
        // Processes cannot have run for longer than their parents were told, so their guessed lives shrink to fit.
        let (mut guessed, mut accounted) = (Duration::ZERO, Duration::ZERO);
        for (task, at) in self.ended.iter().filter(|(task, _)| is_doubtful(task)) {
            let times = self.clues(task).divide(life(task, *at));
            guessed += times.user + times.system;
            accounted += task.ledger.run_accounted_for();
        }
        let fit = match std::mem::take(&mut self.reaped_ticks) {
            0 => 1.0,
            ticks => clock::ticks(ticks).saturating_sub(accounted).as_secs_f64() / guessed.as_secs_f64().max(1e-9),
        };
        let ended = std::mem::take(&mut self.ended).into_iter();
        let report = |(task, at): (Task, Duration)| {
            let life = life(&task, at).mul_f64(if is_doubtful(&task) { fit.min(1.0) } else { 1.0 });
            self.last_report(task, life)
        };
        ended.map(report).collect()
    }

    fn last_report(&self, mut task: Task, life: Duration) -> RawThread {
        let (times, counts) = self.read_zombie(&mut task, life).unwrap_or_else(|| {
            let faults = task.samples.iter().filter(|sample| sample.kind == SampleKind::Fault);
            let page_faults = faults.map(|sample| sample.period).sum();
            (self.clues(&task).divide(life), Counts { page_faults, ..Counts::default() })
        });
        RawThread { thread: task.thread, times, counts, sleeps: counts.sleeps, samples: task.samples, ended: true }
    }

    fn read_zombie(&self, task: &mut Task, life: Duration) -> Option<(Times, Counts)> {
        let is_known = task.thread.process == self.root || task.last_stat.is_some();
        if !(task.has_exited && task.thread.is_main() && is_known) {
            return None;
        }
        let (sched, stat) = (task.sched_stat()?, task.stat().filter(|stat| stat.exiting)?);
        let counters = task.counters(sched, &stat, true);
        let counts = task.ledger.enter(counters);
        // Exiting counts as one sleep.
        let remainder = if counts.sleeps > 1 || task.was_blocked() { Remainder::Blocked } else { Remainder::Unknown };
        Some((task.ledger.divide(life, remainder), counts))
    }

    fn clues(&self, task: &Task) -> Clues {
        let mut glimpses = task.glimpses;
        if glimpses.running == 0 && glimpses.blocked == 0 {
            glimpses = Glimpses { running: task.was_running().into(), blocked: task.was_blocked().into() };
        }
        let timed = task.samples.iter().filter(|sample| matches!(sample.kind, SampleKind::User | SampleKind::Kernel));
        Clues {
            run: task.whole_run.map(|whole| whole.saturating_sub(task.ledger.run_accounted_for())),
            sampled: Duration::from_nanos(timed.map(|sample| sample.period).sum()),
            glimpses,
            queue_share: self.queueing.share(),
            // Samples cannot say: perf events give none of the kernel, and stops tend to land in system calls.
            system_share: task.ledger.system_share().unwrap_or_else(|| self.reaped_system_time.share()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn only_a_thread_that_was_seen_blocked_is_said_to_have_been() {
        let divide = |blocked| {
            let clues = Clues { run: Some(6 * MS), glimpses: Glimpses { running: 1, blocked }, ..Clues::default() };
            clues.divide(10 * MS)
        };
        assert_eq!(divide(0), Times { user: 6 * MS, unknown: 4 * MS, ..Times::default() });
        assert_eq!(divide(1), Times { user: 6 * MS, blocked: 4 * MS, ..Times::default() });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn states_add_up_to_life(
            [life, sampled, running, blocked]: [u32; 4],
            run: Option<u32>,
            queue_share in 0.0..=1.0,
            system_share in 0.0..=1.0,
        ) {
            let nanos = |count: u32| Duration::from_nanos(count.into());
            let glimpses = Glimpses { running, blocked };
            let clues = Clues { run: run.map(nanos), sampled: nanos(sampled), glimpses, queue_share, system_share };
            let times = clues.divide(nanos(life));
            prop_assert_eq!(times.user + times.system + times.runnable + times.blocked + times.unknown, nanos(life));
        }
    }
}
