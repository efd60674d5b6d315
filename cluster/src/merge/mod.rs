//! Joins the batches of many hosts into one stream with no gaps.
//!
//! Each merged batch is a window of time. It ends where some host's batch does, and those that reach beyond it are cut
//! there. It is given out once every host has covered it, or has kept the others waiting for too long.

mod feed;
mod ids;
mod limits;
mod moments;
mod pieces;
mod window;

use std::collections::BTreeMap;
use std::time::Duration;

use whyslow_metrics::{Batch, HostId, ProcessId};

use self::feed::Feed;
use self::limits::Limits;

/// The front end's own agent.
const OWN: HostId = HostId(0);
/// Hosts end their batches at nearly the same instants, and the differences are not worth a window each.
const SHORTEST_WINDOW: Duration = Duration::from_millis(60);
/// The longest batch, and as much again for a collector that is reading symbols.
const PATIENCE: Duration = Duration::from_secs(2);

/// While only the front end's own agent is known, its batches pass at once and unchanged.
#[derive(Default)]
pub struct Merger {
    feeds: BTreeMap<HostId, Feed>,
    limits: Limits,
    /// Where the next window starts.
    cursor: Duration,
    root: Option<ProcessId>,
}

impl Merger {
    /// Call it when a host joins, so that its first batch is waited for. Its limits will carry the name.
    pub fn name_host(&mut self, host: HostId, name: &str) {
        self.feeds.entry(host).or_default();
        self.limits.name_host(host, name);
    }

    /// The batch's times are on the front end's clock.
    pub fn add(&mut self, host: HostId, mut batch: Batch) {
        batch.limits.iter().for_each(|limit| self.limits.note(host, limit.clone()));
        if host == OWN {
            self.root = batch.root;
        }
        let newcomers = self.feeds.entry(host).or_default().census.count(&batch);
        if !self.is_alone() {
            ids::make_unique(host, &mut batch);
        }
        let feed = self.feeds.entry(host).or_default();
        if let Some(lost) = feed.add(batch, newcomers, self.cursor) {
            self.limits.note(host, limits::lateness(lost));
        }
    }

    /// No more batches will come from it. Once every host has ended, [`Self::poll`] gives all that is left.
    pub fn host_ended(&mut self, host: HostId) {
        self.feeds.entry(host).and_modify(|feed| feed.has_ended = true);
    }

    /// Call it until it gives nothing: after [`Self::add`] and [`Self::host_ended`], and a few times a second.
    pub fn poll(&mut self, now: Duration) -> Option<Batch> {
        let batch = if self.is_alone() {
            self.limits.take_news();
            self.feeds.get_mut(&OWN)?.take_whole()?
        } else {
            let end = self.window_end(now)?;
            let shares = self.feeds.values_mut().map(|feed| feed.take_until(end)).collect();
            let merged = window::merge(self.cursor..end, shares);
            Batch { root: self.root, limits: self.limits.take_news(), ..merged }
        };
        self.cursor = batch.end;
        Some(batch)
    }

    fn is_alone(&self) -> bool {
        self.feeds.keys().all(|host| *host == OWN)
    }

    /// Nothing while the next window is not ready.
    fn window_end(&mut self, now: Duration) -> Option<Duration> {
        let ends = || self.feeds.values().flat_map(Feed::ends);
        let is_over = self.feeds.values().all(|feed| feed.has_ended);
        let end = ends().filter(|end| *end >= self.cursor.saturating_add(SHORTEST_WINDOW)).min();
        let end = end.or_else(|| ends().max().filter(|_| is_over))?;
        for feed in self.feeds.values_mut().filter(|feed| feed.holds_up(end)) {
            if now < end.saturating_add(PATIENCE) {
                return None;
            }
            feed.is_silent = true;
        }
        Some(end)
    }
}
