//! The user's hold on the job, which any thread can make them let go of.

use std::io;
use std::sync::Mutex;

use whyslow_instrument::Pauser;

use super::lock;

pub(super) struct JobControl(Mutex<Option<Pauser>>);

impl JobControl {
    pub(super) fn new(pauser: Option<Pauser>) -> Self {
        Self(Mutex::new(pauser))
    }

    pub(super) fn order(&self, order: impl FnOnce(&mut Pauser) -> io::Result<()>) -> io::Result<()> {
        lock(&self.0).as_mut().map_or_else(|| Err(io::Error::other("the search is over")), order)
    }

    /// Resumes the job if it is paused. No order reaches it after this.
    pub(super) fn let_go(&self) {
        *lock(&self.0) = None;
    }
}
