//! The batches of one host that are still to be merged.

use std::collections::VecDeque;
use std::time::Duration;

use whyslow_metrics::{Batch, Census, Newcomers};

use super::pieces;
use crate::fold::have_all_ended;

/// Far more than the merger's patience lets pile up, unless the host's clock is wrong.
const MOST_QUEUED: usize = 256;
/// A revised clock offset moves a batch by less than this, and is not worth telling of.
const NEGLIGIBLE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Feed {
    pub(super) census: Census,
    pub(super) has_ended: bool,
    /// It is not waited for until it is heard from again.
    pub(super) is_silent: bool,
    queue: VecDeque<Batch>,
    /// The end of its latest batch.
    covered: Option<Duration>,
    newcomers: Newcomers,
    /// What batches that came too late had to tell, without their time.
    stale: Option<Batch>,
    lost: Duration,
    /// When it was last heard from, some were alive.
    has_ranks: bool,
}

/// What one host has for one window.
pub(super) struct Share {
    pub(super) pieces: Vec<Batch>,
    pub(super) stale: Option<Batch>,
    pub(super) newcomers: Newcomers,
    pub(super) has_ranks: bool,
}

impl Feed {
    /// Time before `cursor` has been given out, and is dropped. Gives all that has been lost so, if this added to it.
    pub(super) fn add(&mut self, mut batch: Batch, newcomers: Newcomers, cursor: Duration) -> Option<Duration> {
        self.is_silent = false;
        self.newcomers += newcomers;
        let is_first = self.covered.is_none();
        let from =
            if self.queue.len() < MOST_QUEUED { cursor.max(self.covered.unwrap_or_default()) } else { batch.end };
        self.covered = self.covered.max(Some(batch.end));
        if batch.start >= from {
            self.queue.push_back(batch);
            return None;
        }
        let lost = from.min(batch.end).saturating_sub(batch.start);
        let late = if from < batch.end {
            let late = pieces::cut_front(&mut batch, from);
            self.queue.push_back(batch);
            late
        } else {
            self.has_ranks = have_all_ended(&batch).map_or(self.has_ranks, |ended| !ended);
            batch
        };
        pieces::salvage(late, self.stale.get_or_insert_default());
        // A first batch may reach back to before the host had any part in the job.
        (lost > NEGLIGIBLE && !is_first).then(|| {
            self.lost = self.lost.saturating_add(lost);
            self.lost
        })
    }

    pub(super) fn ends(&self) -> impl Iterator<Item = Duration> {
        self.queue.iter().map(|batch| batch.end)
    }

    pub(super) fn holds_up(&self, end: Duration) -> bool {
        !self.has_ended && !self.is_silent && self.covered.is_none_or(|covered| covered < end)
    }

    pub(super) fn take_whole(&mut self) -> Option<Batch> {
        self.newcomers = Newcomers::default();
        let batch = self.queue.pop_front()?;
        self.has_ranks = have_all_ended(&batch).map_or(self.has_ranks, |ended| !ended);
        Some(batch)
    }

    pub(super) fn take_until(&mut self, end: Duration) -> Share {
        let whole = self.queue.iter().take_while(|batch| batch.end <= end).count();
        let mut pieces: Vec<Batch> = self.queue.drain(..whole).collect();
        pieces.extend(
            self.queue.front_mut().filter(|batch| batch.start < end).map(|batch| pieces::cut_front(batch, end)),
        );
        let ended = pieces.iter().rev().find_map(have_all_ended);
        let has_ranks = self.has_ranks || ended.is_some();
        self.has_ranks = ended.map_or(self.has_ranks, |ended| !ended);
        Share { pieces, stale: self.stale.take(), newcomers: std::mem::take(&mut self.newcomers), has_ranks }
    }
}
