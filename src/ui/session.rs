//! The side of an open UI that supplies its runs, and paces them by what they cost.

use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, TryRecvError};
use whyslow_instrument::Attendant;
use whyslow_store::Run;

use super::{Ui, Wish, lock, tty};

/// Fresh views may take this share of a core, or of the budget if that is less.
const SHARE_OF_CORE: f64 = 0.003;
const SHARE_OF_BUDGET: f64 = 0.15;
pub(crate) const SHORTEST_GAP: Duration = Duration::from_millis(200);
const LONGEST_GAP: Duration = Duration::from_secs(30);

/// A UI that has been opened. Dropping it closes the UI.
pub(crate) struct Session {
    pub(super) ui: Arc<Ui>,
    pub(crate) wishes: Receiver<Wish>,
    /// Disconnects once the terminal has been given back.
    pub(super) closed: Receiver<()>,
}

impl Session {
    /// Hands over a run that took `cost` to make, and says how long to leave before the next.
    pub(crate) fn show(&self, run: Run, is_live: bool, cost: Duration) -> Duration {
        let share = SHARE_OF_CORE.min(SHARE_OF_BUDGET * run.view.summary.overhead.budget);
        self.ui.post(|inbox| inbox.run = Some((run, is_live)));
        let gap = Duration::try_from_secs_f64((cost + *lock(&self.ui.cost)).as_secs_f64() / share);
        gap.unwrap_or(SHORTEST_GAP).clamp(SHORTEST_GAP, LONGEST_GAP)
    }

    pub(crate) fn say(&self, notice: String) {
        self.ui.post(|inbox| inbox.notice = Some(notice));
    }

    pub(crate) fn is_open(&self) -> bool {
        self.closed.try_recv() == Err(TryRecvError::Empty)
    }

    /// Waits for the user to quit, but no longer than `limit`.
    pub(crate) fn linger(&self, limit: Duration) {
        let _ = self.closed.recv_timeout(limit);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.ui.dismiss();
        self.linger(2 * tty::PATIENCE);
        self.ui.restore();
    }
}
