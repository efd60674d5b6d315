//! From a site's running totals to what it saw since the last report.

use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use whyslow_metrics::{Latency, LatencyBucket, LogEntry, ProbeReport, ProbeSite};
use whyslow_probe::{Timing, Totals};

use super::patches::{Patches, SiteId};
use super::values::Column;

/// What a hit adds to the job's time. Nearly all of it is a locked addition, whose cost differs much among processors.
pub(super) static COUNT_COST_S: LazyLock<f64> = LazyLock::new(|| {
    const HITS: u32 = 2000;
    let counter = AtomicU64::new(0);
    let time = |_| {
        let started = Instant::now();
        (0..HITS).for_each(|_| _ = black_box(&counter).fetch_add(1, Ordering::Relaxed));
        started.elapsed().as_secs_f64() / f64::from(HITS)
    };
    (0..5).map(time).fold(f64::INFINITY, f64::min).clamp(1e-9, 10e-9)
});
const TIMING_COST_S: f64 = 55e-9;
const LOG_COST_S: f64 = 30e-9;
/// Of one site in one report. The latest are kept.
pub(super) const MOST_ENTRIES: usize = 256;

pub(super) fn blank_report(site: ProbeSite) -> ProbeReport {
    ProbeReport { site, hits: 0, latency: None, log: Vec::new(), lost_entries: 0, value: None }
}

pub(super) struct Tally {
    pub id: SiteId,
    pub site: ProbeSite,
    is_timed: bool,
    columns: Vec<Column>,
    reported: Totals,
}

impl Tally {
    pub(super) fn new(id: SiteId, site: ProbeSite, is_timed: bool, columns: Vec<Column>) -> Self {
        Self { id, site, is_timed, columns, reported: Totals::default() }
    }

    /// Returns what those hits cost the job.
    pub(super) fn add_to(&mut self, report: &mut ProbeReport, patches: &mut Patches) -> f64 {
        let totals = patches.totals(self.id);
        let hits = totals.hits.saturating_sub(self.reported.hits);
        report.hits = report.hits.saturating_add(hits);
        self.reported.hits = self.reported.hits.max(totals.hits);
        let is_timed = self.is_timed && patches.untimed(self.id).is_none();
        if is_timed {
            let latency = report.latency.get_or_insert_default();
            // A call's time may be added just before the call itself is, and then waits for it.
            if totals.timing.calls > self.reported.timing.calls {
                latency.absorb(&since(&self.reported.timing, &totals.timing, patches.tick_s()));
                self.reported.timing = totals.timing;
            }
        }
        if !self.columns.is_empty() {
            self.read_log(report, patches);
        }
        let logging = if self.columns.is_empty() { 0.0 } else { LOG_COST_S };
        hits as f64 * (logging + if is_timed { TIMING_COST_S } else { *COUNT_COST_S })
    }

    fn read_log(&self, report: &mut ProbeReport, patches: &mut Patches) {
        let log = patches.log(self.id);
        let excess = log.entries.len().saturating_sub(MOST_ENTRIES);
        report.lost_entries = report.lost_entries.saturating_add(log.lost).saturating_add(excess as u64);
        report.log.extend(log.entries.iter().skip(excess).map(|entry| {
            let values =
                self.columns.iter().zip(&entry.values).filter_map(|(column, bits)| Some(column.text((*bits)?)));
            LogEntry { at_s: patches.time_s(entry.ticks), text: values.collect::<Vec<_>>().join(" ") }
        }));
    }
}

/// The extremes are those of all calls so far, since a probe keeps no others.
fn since(earlier: &Timing, now: &Timing, tick_s: f64) -> Latency {
    let counts = now.histogram.iter().zip(&earlier.histogram).map(|(now, earlier)| now.saturating_sub(*earlier));
    let buckets = (1..).zip(counts).map(|(power, calls)| LatencyBucket { up_to_s: 2f64.powi(power) * tick_s, calls });
    Latency {
        calls: now.calls - earlier.calls,
        total_s: now.sum.saturating_sub(earlier.sum) as f64 * tick_s,
        squares: now.squares.saturating_sub(earlier.squares) as f64 * tick_s * tick_s,
        min_s: now.min as f64 * tick_s,
        max_s: now.max as f64 * tick_s,
        buckets: buckets.filter(|bucket| bucket.calls > 0).collect(),
    }
}
