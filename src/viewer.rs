//! The search's side of `--tui`: it hands over fresh views no more often than they can be afforded.

use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, never};
use whyslow_store::Run;

use crate::ui::{self, Session, Wish};

/// By default nobody is watching.
#[derive(Default)]
pub(crate) struct Viewer {
    session: Option<Session>,
    /// None is at once.
    due: Option<Instant>,
}

impl Viewer {
    pub(crate) fn new(session: Session) -> Self {
        Self { session: Some(session), due: None }
    }

    pub(crate) fn is_watching(&self) -> bool {
        self.session.as_ref().is_some_and(Session::is_open)
    }

    pub(crate) fn wishes(&self) -> Receiver<Wish> {
        self.session.as_ref().map_or_else(never, |session| session.wishes.clone())
    }

    pub(crate) fn hurry(&mut self) {
        self.due = None;
    }

    pub(crate) fn show_if_due(&mut self, run: impl FnOnce() -> Run) {
        let is_due = self.due.is_none_or(|due| Instant::now() >= due);
        if let Some(session) = self.session.as_ref().filter(|session| is_due && session.is_open()) {
            let (run, cost) = ui::costed(run);
            self.due = Some(Instant::now() + session.show(run, true, cost));
        }
    }

    pub(crate) fn say(&self, notice: String) {
        self.session.iter().for_each(|session| session.say(notice.clone()));
    }

    /// Shows the finished run, and returns when the user has quit.
    pub(crate) fn explore(&mut self, run: &Run) {
        if let Some(session) = self.session.take() {
            session.show(run.clone(), false, Duration::ZERO);
            session.linger(Duration::MAX);
        }
    }

    pub(crate) fn close(&mut self) {
        self.session = None;
    }
}
