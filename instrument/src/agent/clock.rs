//! Clocks. Every instant in the agent is a reading of the monotonic clock, which perf records also carry.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// The unit of the times in `/proc`, which is the same on every Linux that runs this code.
pub(super) const TICK: Duration = Duration::from_millis(10);

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).map(Duration::from).unwrap_or_default()
}

pub(crate) fn now() -> Duration {
    read(ClockId::CLOCK_MONOTONIC)
}

pub(super) fn reading_at(past: Instant) -> Duration {
    now().saturating_sub(past.elapsed())
}

pub(crate) fn thread_cpu_time() -> Duration {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

pub(super) fn process_cpu_time() -> Duration {
    read(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

pub(super) fn ticks(count: u64) -> Duration {
    Duration::from_millis(count.saturating_mul(TICK.as_millis() as u64))
}

/// The instant of a time that `/proc` gives in ticks since boot.
pub(super) fn from_boot_ticks(count: u64) -> Duration {
    now().saturating_sub(read(ClockId::CLOCK_BOOTTIME).saturating_sub(ticks(count) + TICK / 2))
}

/// The time since one that `/proc` gives in ticks since boot.
pub(super) fn age(boot_ticks: u64) -> Duration {
    read(ClockId::CLOCK_BOOTTIME).saturating_sub(ticks(boot_ticks))
}

/// Like `Duration::from_secs_f64`, but a negative or absurd figure cannot panic.
pub(crate) fn seconds(seconds: f64) -> Duration {
    Duration::from_nanos((seconds * 1e9) as u64)
}

/// Holds work that has no bound of its own, such as reading every socket's address, to a share of elapsed time.
#[derive(Clone, Copy)]
pub(crate) struct Ration {
    share: f64,
    paid_until: Duration,
}

impl Ration {
    /// How much unused time may be saved up for a burst.
    const SAVINGS: Duration = Duration::from_secs(3);

    pub(crate) fn new(share: f64) -> Self {
        Self { share, paid_until: Duration::ZERO }
    }

    /// Does the work unless the ration is used up.
    pub(crate) fn spend<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        let now = now();
        if now < self.paid_until {
            return None;
        }
        let before = thread_cpu_time();
        let result = work();
        let cost = thread_cpu_time().saturating_sub(before);
        self.paid_until = self.paid_until.max(now.saturating_sub(Self::SAVINGS)) + cost.div_f64(self.share);
        Some(result)
    }
}
