//! The user's hold on the job, which any thread can make them let go of.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::sys::signal::Signal;
use whyslow_instrument::{Attendant, Pauser};

use crate::ui::lock;

/// By default there is no job to hold.
#[derive(Default)]
pub(crate) struct JobControl {
    pauser: Mutex<Option<Pauser>>,
    /// The start of each recent pause, and its end if it has had one.
    pauses: Mutex<Vec<(Instant, Option<Instant>)>>,
}

impl JobControl {
    /// Call it before starting any thread. With no process to spare, the search goes on and cannot pause the job.
    pub(crate) fn fork() -> Arc<Self> {
        Arc::new(Self { pauser: Mutex::new(Pauser::fork().ok()), pauses: Mutex::default() })
    }

    /// Says which processes the user may pause: see [`Pauser::aim`].
    pub(crate) fn aim(&self, root: u32, reaper: Option<u32>) {
        // A failure shows when an order is given.
        let _ = self.order(|pauser| pauser.aim(root, reaper));
    }

    pub(crate) fn is_paused(&self) -> bool {
        lock(&self.pauses).last().is_some_and(|(_, end)| end.is_none())
    }

    pub(crate) fn order(&self, order: impl FnOnce(&mut Pauser) -> io::Result<()>) -> io::Result<()> {
        lock(&self.pauser).as_mut().map_or_else(|| Err(io::Error::other("whyslow has no hold on it any more")), order)
    }

    pub(crate) fn pause(&self) -> io::Result<()> {
        self.order(|pauser| {
            lock(&self.pauses).push((Instant::now(), None));
            pauser.pause().inspect_err(|_| _ = lock(&self.pauses).pop())
        })
    }

    pub(crate) fn resume(&self) -> io::Result<()> {
        let resumed = if self.is_paused() { self.order(Pauser::resume) } else { Ok(()) };
        self.end_pause();
        resumed
    }

    /// Resumes the job if it is paused. No order reaches it after this.
    pub(crate) fn let_go(&self) {
        *lock(&self.pauser) = None;
        self.end_pause();
    }

    fn end_pause(&self) {
        lock(&self.pauses).iter_mut().for_each(|(_, end)| _ = end.get_or_insert_with(Instant::now));
    }

    /// Earlier pauses are forgotten, so ask in order of time.
    pub(crate) fn was_paused_during(&self, span: &Range<Instant>) -> bool {
        let mut pauses = lock(&self.pauses);
        pauses.retain(|(_, end)| end.is_none_or(|end| end > span.start));
        pauses.iter().any(|(start, _)| *start < span.end)
    }
}

/// For a search with no UI.
impl Attendant for JobControl {
    fn has_terminal(&self) -> bool {
        false
    }

    /// A stopped job would not act on the signal.
    fn hear(&self, signal: Signal) {
        if matches!(signal, Signal::SIGTERM | Signal::SIGHUP | Signal::SIGINT | Signal::SIGQUIT) {
            let _ = self.resume();
        }
    }

    fn is_present(&self) -> bool {
        false
    }

    fn restore(&self) {
        self.let_go();
    }
}
