//! Explaining system time, which an ordinary user cannot sample, from counts of faults and sleeps, and from yields.

use std::cell::OnceCell;
use std::time::Duration;

use memmap2::MmapMut;
use whyslow_metrics::{Slice, State, Thread, Wait};

use super::places::Place;
use super::{classify, mpi};
use crate::agent::clock;
use crate::agent::raw::RawThread;

/// Fewer faults than this in a batch are not worth calibrating for.
const NOTABLE_FAULTS: u64 = 500;
const TYPICAL_FAULT: Duration = Duration::from_micros(1);

#[derive(Default)]
pub(super) struct FaultCost(OnceCell<Duration>);

impl FaultCost {
    /// The most system time that this many page faults explain.
    pub(super) fn of(&self, faults: u64) -> Duration {
        let calibrated = if faults >= NOTABLE_FAULTS { Some(self.0.get_or_init(calibrate)) } else { self.0.get() };
        calibrated.unwrap_or(&TYPICAL_FAULT).saturating_mul(faults.try_into().unwrap_or(u32::MAX))
    }
}

/// The time to map, touch and unmap a page.
fn calibrate() -> Duration {
    const PAGES: u32 = 128;
    const PAGE: usize = 4096;
    let round = |_| {
        let before = clock::thread_cpu_time();
        let mut memory = MmapMut::map_anon(PAGES as usize * PAGE).ok()?;
        memory.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
        drop(std::hint::black_box(memory));
        Some(clock::thread_cpu_time().saturating_sub(before) / PAGES)
    };
    // These pages are in the cache, and a job's seldom are.
    (0..3).filter_map(round).min().map_or(TYPICAL_FAULT, |least| least * 3 / 2)
}

/// The most system time that one sleep explains. A disk's includes building and completing the request.
fn allowance(wait: Wait) -> Duration {
    Duration::from_micros(match wait {
        Wait::Disk => 50,
        Wait::Network => 20,
        Wait::Unknown => 0,
        _ => 10,
    })
}

/// Moves from `system` to the `blocked` places the time that their calls explain.
pub(super) fn charge_calls(system: &mut Duration, sleeps: u64, blocked: &[Slice]) -> Vec<Slice> {
    let total: Duration = blocked.iter().map(|slice| slice.time).sum();
    let claim = |slice: &Slice| {
        let share = slice.time.as_secs_f64() / total.as_secs_f64().max(1e-9);
        slice.state.wait().map_or(0.0, |wait| allowance(wait).as_secs_f64() * sleeps as f64 * share)
    };
    let scale = (system.as_secs_f64() / blocked.iter().map(claim).sum::<f64>().max(1e-9)).min(1.0);
    let charge = |slice: &Slice| {
        let time = clock::seconds(claim(slice) * scale).min(*system);
        *system -= time;
        Some(Slice { state: State::Calling(slice.state.wait()?), time, samples: 0, ..slice.clone() })
    };
    blocked.iter().filter_map(charge).collect()
}

/// The most system time that a loop of yields takes for each unit of its user time.
const YIELD_RATIO: u32 = 20;
const MOST_YIELD_CREDIT: Duration = Duration::from_millis(500);
const LONGEST_PRESUMPTION: Duration = Duration::from_secs(3);

/// One thread's yields, and the futex calls amid its spinning. Few samples find their user time, so what one explains
/// may be spent in later batches.
#[derive(Default)]
pub(super) struct Yields {
    places: Vec<Slice>,
    credit: Duration,
    /// Where it was last sampled in a wait, and for how long it has been presumed to be there since.
    latest: Option<(Slice, Duration)>,
}

/// Whether the thread gave away every turn that it had, at once and without blocking. On a busy processor a loop of
/// yields runs too little to be sampled, and would seem to be waiting for the processor.
pub(super) fn only_yields(raw: &RawThread) -> bool {
    const FEWEST_TURNS: u64 = 4;
    const LONGEST_TURN: Duration = Duration::from_micros(100);
    let (times, turns) = (raw.times, raw.counts.switches.saturating_sub(raw.sleeps));
    let ran = times.user + times.system;
    turns >= FEWEST_TURNS
        && ran < LONGEST_TURN.saturating_mul(turns.try_into().unwrap_or(u32::MAX))
        && (ran + times.blocked) * 20 < times.runnable
}

impl Yields {
    /// Where a thread that [`only_yields`] waits, as far as that is known.
    pub(super) fn place(&self, thread: &Thread) -> Place {
        let likeliest = if thread.is_main() && !thread.ranks.is_empty() { Wait::Sender } else { Wait::Condition };
        let slice = self.latest.as_ref().map(|(slice, _)| slice);
        let wait = slice.and_then(|slice| slice.state.wait()).unwrap_or(likeliest);
        Place { state: State::Blocked(wait), stack: slice.and_then(|slice| slice.stack.clone()), object: None }
    }

    /// Takes in a batch's `user` places, and the time for which the thread only yielded.
    pub(super) fn note(&mut self, user: &[Slice], yielded: Duration) {
        let sampled = || user.iter().filter(|slice| slice.samples > 0);
        let wait = sampled().filter(|slice| slice.state.wait().is_some()).max_by_key(|slice| slice.time);
        self.latest = wait.map(|slice| (slice.clone(), Duration::ZERO)).or(self.latest.take());
        // A rank that has been seen anywhere else never comes back to MPI's start.
        let is_starting = |slice: &Slice| slice.stack.as_deref().is_some_and(mpi::is_starting);
        let has_started = sampled().any(|slice| !is_starting(slice));
        self.latest.take_if(|(slice, presumed)| {
            *presumed += yielded;
            *presumed > LONGEST_PRESUMPTION || (has_started && is_starting(slice))
        });
    }

    /// Moves from `system` to the yields among the `user` places the time that they explain.
    pub(super) fn charge(&mut self, system: &mut Duration, user: &[Slice]) -> Vec<Slice> {
        let yields = |slice: &&Slice| {
            slice.state.wait().is_some()
                && !slice.time.is_zero()
                && slice.stack.as_deref().is_some_and(classify::spins_in_kernel)
        };
        let total = |slices: &[Slice]| slices.iter().map(|slice| slice.time).sum::<Duration>();
        let found: Vec<_> = user.iter().filter(yields).cloned().collect();
        let credit = self.credit + total(&found) * YIELD_RATIO;
        if !found.is_empty() {
            self.places = found;
        }
        let (explained, weight) = (credit.min(*system), total(&self.places));
        self.credit = (credit - explained).min(MOST_YIELD_CREDIT);
        let charge = |slice: &Slice| {
            let time = explained.mul_f64(slice.time.div_duration_f64(weight)).min(*system);
            *system -= time;
            Slice { time, samples: 0, ..slice.clone() }
        };
        self.places.iter().map(charge).collect()
    }
}
