//! The CPU time that this thread has spent loading tables, which the cost budget leaves out.

use std::cell::Cell;
use std::time::Duration;

use nix::time::ClockId;

thread_local!(static SPENT: Cell<Duration> = const { Cell::new(Duration::ZERO) });

pub(crate) fn timed<T>(load: impl FnOnce() -> T) -> T {
    let (spent, start) = (SPENT.get(), cpu_time());
    let loaded = load();
    // Overwrites what nested loads added, so that they count once.
    SPENT.set(spent + cpu_time().saturating_sub(start));
    loaded
}

pub(crate) fn timed_if<T>(is_first: bool, load: impl FnOnce() -> T) -> T {
    if is_first { timed(load) } else { load() }
}

pub(crate) fn take() -> Duration {
    SPENT.take()
}

fn cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}
