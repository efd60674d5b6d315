//! Whether idle OpenMP workers wait for the rest of their team or for serial code. Their own stacks are the same
//! either way, so it takes those of the other threads to tell.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use whyslow_metrics::{Batch, ProcessId, Slice, Stack, State, ThreadId, ThreadReport, Wait};

use super::openmp;

/// Whether this is the wait of a worker that has no part in any region.
pub(super) fn is_idle(wait: Option<Wait>, stack: Option<&Stack>) -> bool {
    wait == Some(Wait::Barrier) && stack.is_some_and(|stack| stack.own_depth().is_none() && openmp::is_worker(stack))
}

fn is_idle_slice(slice: &Slice) -> bool {
    is_idle(slice.state.wait(), slice.stack.as_deref())
}

#[derive(Default)]
pub(super) struct Teams {
    /// For each process with idle workers, the share of the time that it was last seen to be in a region.
    region_shares: FxHashMap<ProcessId, f64>,
    /// Serial time in which each worker was not found idle. That is sampling error, and so is the opposite, which
    /// would pass for imbalance if one were not set against the other.
    unspent: FxHashMap<ThreadId, Duration>,
}

impl Teams {
    /// Turns the idle time that serial code explains into [`Wait::Serial`].
    pub(super) fn find_serial_time(&mut self, batch: &mut Batch) {
        let has_idled = |report: &&ThreadReport| report.slices.iter().any(is_idle_slice);
        let processes: FxHashSet<_> =
            batch.threads.iter().filter(has_idled).map(|report| report.thread.process).collect();
        let share = |process| {
            let team = batch.threads.iter().filter(|report| report.thread.process == process);
            Some((process, region_share(team).or_else(|| self.region_shares.get(&process).copied())?))
        };
        self.region_shares = processes.into_iter().filter_map(share).collect();

        let (length, earlier) = (batch.length(), std::mem::take(&mut self.unspent));
        for report in &mut batch.threads {
            let Some(share) = self.region_shares.get(&report.thread.process) else { continue };
            let serial = length.mul_f64(1.0 - share) + earlier.get(&report.thread.id).copied().unwrap_or_default();
            let unspent = relabel(&mut report.slices, serial);
            self.unspent.insert(report.thread.id, unspent.min(length / 2));
        }
    }

    /// The best guess for a moment at which some thread's place is unknown.
    pub(super) fn is_mostly_serial(&self, process: ProcessId) -> bool {
        self.region_shares.get(&process).is_some_and(|share| *share < 0.5)
    }
}

/// The thread that opens a region is in it from start to end, so its workers could only add noise. `None` if some
/// thread computed at unknown places.
fn region_share<'a>(threads: impl Iterator<Item = &'a ThreadReport>) -> Option<f64> {
    let mut largest = None;
    for report in threads {
        let time = |wanted: &dyn Fn(&Slice) -> bool| -> Duration {
            report.slices.iter().filter(|slice| wanted(slice)).map(|slice| slice.time).sum()
        };
        if report.slices.iter().filter_map(|slice| slice.stack.as_deref()).any(openmp::is_worker) {
            continue;
        }
        let located = time(&|slice| slice.stack.is_some());
        if time(&|slice| slice.stack.is_none() && slice.state == State::User) > time(&|_| true) / 4 {
            return None;
        }
        if !located.is_zero() {
            let inside = time(&|slice| slice.stack.as_deref().is_some_and(openmp::is_in_region));
            largest = Some(inside.div_duration_f64(located).max(largest.unwrap_or(0.0)));
        }
    }
    largest
}

/// Makes up to `serial` of the idle time serial, and returns the rest of it.
fn relabel(slices: &mut Vec<Slice>, serial: Duration) -> Duration {
    let idle: Duration = slices.iter().filter(|slice| is_idle_slice(slice)).map(|slice| slice.time).sum();
    if idle.is_zero() {
        return serial;
    }
    let part = serial.div_duration_f64(idle).min(1.0);
    let moved: Vec<_> = slices
        .iter_mut()
        .filter(|slice| is_idle_slice(slice))
        .map(|slice| slice.split_off(part, Wait::Serial))
        .collect();
    slices.extend(moved);
    slices.retain(|slice| !slice.time.is_zero());
    serial.saturating_sub(idle)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use whyslow_metrics::{Counts, Thread};

    use super::super::classify::tests::stack;
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn report(tid: u32, slices: [(State, Stack, u32); 2]) -> ThreadReport {
        let (id, process, name) = (ThreadId(tid.into()), ProcessId(1), String::new());
        let thread = Arc::new(Thread {
            id,
            process,
            parent: None,
            pid: 1,
            tid,
            process_name: name.clone(),
            name,
            ..Thread::default()
        });
        let slice = |(state, stack, ms)| Slice {
            state,
            stack: Some(Arc::new(stack)),
            object: None,
            time: MS * ms,
            samples: ms,
        };
        ThreadReport {
            thread,
            slices: slices.map(slice).into(),
            misses: Vec::new(),
            counts: Counts::default(),
            ended: false,
        }
    }

    /// The worker's milliseconds at a barrier and waiting for serial code, in a batch of a hundred.
    fn divide(teams: &mut Teams, serial: u32, idle: u32) -> [u32; 2] {
        let body = || stack(&["main._omp_fn.0"], &[]);
        let master = [(State::User, stack(&["main"], &[]), serial), (State::User, body(), 100 - serial)];
        let worker = [
            (State::Spinning(Wait::Barrier), stack(&[], &["gomp_thread_start"]), idle),
            (State::User, body(), 100 - idle),
        ];
        let mut batch =
            Batch { end: MS * 100, threads: vec![report(1, master), report(2, worker)], ..Batch::default() };
        teams.find_serial_time(&mut batch);
        [Wait::Barrier, Wait::Serial].map(|wait| {
            let slices = batch.threads[1].slices.iter().filter(|slice| slice.state.wait() == Some(wait));
            slices.map(|slice| slice.time).sum::<Duration>().div_duration_f64(MS).round() as u32
        })
    }

    #[test]
    fn idle_time_is_serial_as_far_as_serial_code_ran() {
        assert_eq!(divide(&mut Teams::default(), 0, 80), [80, 0]);
        assert_eq!(divide(&mut Teams::default(), 30, 80), [50, 30]);
    }

    #[test]
    fn sampling_errors_cancel() {
        let teams = &mut Teams::default();
        assert_eq!([divide(teams, 70, 50), divide(teams, 50, 70)], [[0, 50], [0, 70]]);
    }
}
