//! The user's probes: their syntax, and the figures of the places that they matched.

mod syntax;

pub use syntax::parse;
use whyslow_consultant::{ProbeView, SiteView, View};
use whyslow_metrics::{Firing, Histogram, Latency, LatencyBucket, Point};

/// No clock gives more powers of two.
const MOST_BUCKETS: usize = 64;

/// One place, with the probe that matched it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub probe: &'a ProbeView,
    pub seen: &'a SiteView,
}

/// Of the calls that were timed. Every figure is finite.
#[derive(Clone, Copy)]
pub struct Timing {
    pub calls: u64,
    pub total_s: f64,
    pub mean_s: f64,
    pub deviation_s: f64,
    pub min_s: f64,
    pub max_s: f64,
}

/// Probe by probe.
pub fn sites(view: &View) -> impl Iterator<Item = Site<'_>> {
    view.probes.iter().flat_map(sites_of)
}

/// The one with the most time first, and then the one with the most hits.
pub fn sites_of(probe: &ProbeView) -> Vec<Site<'_>> {
    let mut sites: Vec<_> = probe.sites.iter().map(|seen| Site { probe, seen }).collect();
    let total_s = |site: &Site| site.timing().map_or(0.0, |timing| timing.total_s);
    sites.sort_by(|a, b| total_s(b).total_cmp(&total_s(a)).then(b.seen.hits.cmp(&a.seen.hits)));
    sites
}

impl<'a> Site<'a> {
    pub fn is_variable(&self) -> bool {
        matches!(self.probe.probe.point, Point::Variable(_))
    }

    /// As scripts and queries know it.
    pub fn point(&self) -> &'static str {
        match self.probe.probe.point {
            Point::Calls => "calls",
            Point::Entry => "entry",
            Point::Exit => "exit",
            Point::CallSite(_) => "call",
            Point::LoopHead(_) => "loop",
            Point::Variable(_) => "read",
        }
    }

    pub fn firing(&self) -> &'static str {
        match self.probe.probe.firing {
            Firing::Always => "always",
            Firing::Once => "once",
            Firing::Every(_) => "every",
        }
    }

    pub fn timing(&self) -> Option<Timing> {
        let latency @ &Latency { calls, total_s, min_s, max_s, .. } = self.seen.latency.as_ref()?;
        let (mean_s, deviation_s) = (latency.mean_s()?, latency.deviation_s()?);
        let is_sound = [total_s, deviation_s, min_s, max_s].iter().all(|figure| (0.0..f64::INFINITY).contains(figure));
        is_sound.then_some(Timing { calls, total_s, mean_s, deviation_s, min_s, max_s })
    }

    /// Calls that were counted but never seen to return. Absent where calls are not timed.
    pub fn untimed(&self) -> Option<u64> {
        let timed = self.timing().map_or(0, |timing| timing.calls);
        (self.probe.probe.point == Point::Calls).then(|| self.seen.hits.saturating_sub(timed))
    }

    pub fn value(&self) -> Option<f64> {
        self.seen.value.filter(|value| value.is_finite())
    }

    /// A variable's value, or else hits a second.
    pub fn history(&self) -> Option<&'a Histogram> {
        let history = self.seen.history.as_ref()?;
        Some(if self.is_variable() { &history.value } else { &history.hits_per_s })
    }

    /// From the quickest bucket that has calls to the slowest, with the empty ones between them.
    pub fn buckets(&self) -> Vec<LatencyBucket> {
        let mut buckets: Vec<LatencyBucket> = Vec::new();
        let saved = self.seen.latency.iter().flat_map(|latency| &latency.buckets);
        for bucket in saved.filter(|bucket| bucket.up_to_s > 0.0 && bucket.up_to_s.is_finite()) {
            while let Some(up_to_s) = buckets.last().map(|last| 2.0 * last.up_to_s)
                && 1.5 * up_to_s < bucket.up_to_s
                && buckets.len() < MOST_BUCKETS
            {
                buckets.push(LatencyBucket { up_to_s, calls: 0 });
            }
            buckets.push(*bucket);
        }
        buckets.truncate(MOST_BUCKETS);
        buckets
    }
}
