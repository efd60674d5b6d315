//! The user's hold on the job, which any thread can make them let go of.

use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use whyslow_instrument::Pauser;

use super::lock;

pub(super) struct JobControl {
    pauser: Mutex<Option<Pauser>>,
    /// The start of each recent pause, and its end if it has had one.
    pauses: Mutex<Vec<(Instant, Option<Instant>)>>,
}

impl JobControl {
    pub(super) fn new(pauser: Option<Pauser>) -> Self {
        Self { pauser: Mutex::new(pauser), pauses: Mutex::default() }
    }

    pub(super) fn order(&self, order: impl FnOnce(&mut Pauser) -> io::Result<()>) -> io::Result<()> {
        lock(&self.pauser).as_mut().map_or_else(|| Err(io::Error::other("the search is over")), order)
    }

    pub(super) fn pause(&self) -> io::Result<()> {
        self.order(|pauser| {
            lock(&self.pauses).push((Instant::now(), None));
            pauser.pause().inspect_err(|_| _ = lock(&self.pauses).pop())
        })
    }

    pub(super) fn resume(&self) -> io::Result<()> {
        let resumed = self.order(Pauser::resume);
        self.end_pause();
        resumed
    }

    /// Resumes the job if it is paused. No order reaches it after this.
    pub(super) fn let_go(&self) {
        *lock(&self.pauser) = None;
        self.end_pause();
    }

    fn end_pause(&self) {
        lock(&self.pauses).iter_mut().for_each(|(_, end)| _ = end.get_or_insert_with(Instant::now));
    }

    /// Earlier pauses are forgotten, so ask in order of time.
    pub(super) fn was_paused_during(&self, span: &Range<Instant>) -> bool {
        let mut pauses = lock(&self.pauses);
        pauses.retain(|(_, end)| end.is_none_or(|end| end > span.start));
        pauses.iter().any(|(start, _)| *start < span.end)
    }
}
