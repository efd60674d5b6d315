//! Cuts a batch in two, so that the pieces add up to it exactly.

use std::mem::take;
use std::time::Duration;

use whyslow_metrics::{Batch, Counts, Misses, Slice, ThreadReport};

/// Of each kind of report, for a host that stays late while no window closes.
const MOST_SALVAGED: usize = 4096;

/// Takes off the part before `at`, which is inside the batch. Totals are shared out by length.
pub(super) fn cut_front(batch: &mut Batch, at: Duration) -> Batch {
    let part = at.saturating_sub(batch.start).div_duration_f64(batch.length()).min(1.0);
    let mut front = Batch {
        host: batch.host,
        start: std::mem::replace(&mut batch.start, at),
        end: at,
        threads: batch.threads.iter_mut().map(|report| cut_report(report, part)).collect(),
        dormant_threads: batch.dormant_threads,
        moments: batch.moments.extract_if(.., |moment| moment.at < at).collect(),
        rates: batch.rates.clone(),
        processors: batch.processors,
        foreign_time: batch.foreign_time.as_mut().map(|time| cut_time(time, part)),
        cost: cut_time(&mut batch.cost, part),
        prices: batch.prices.clone(),
        ..Batch::default()
    };
    if part >= 0.5 {
        move_reports(batch, &mut front);
    }
    front
}

/// Keeps what is worth knowing of a batch whose time has passed: its cost, its exact counts, and which threads ended.
pub(super) fn salvage(mut late: Batch, into: &mut Batch) {
    // These are rates, and would be taken for those of a later time.
    late.sized_calls.clear();
    move_reports(&mut late, into);
    into.cost = into.cost.saturating_add(late.cost);
    let bare = |report| ThreadReport { slices: Vec::new(), misses: Vec::new(), counts: Counts::default(), ..report };
    into.threads.extend(late.threads.into_iter().filter(|report| report.ended).map(bare));
    into.threads.truncate(MOST_SALVAGED);
    into.call_counts.truncate(MOST_SALVAGED);
    into.probes.truncate(MOST_SALVAGED);
    into.probe_problems.truncate(MOST_SALVAGED);
    into.events.truncate(MOST_SALVAGED);
    into.messages.truncate(MOST_SALVAGED);
}

/// Moves what cannot be shared out.
pub(super) fn move_reports(from: &mut Batch, to: &mut Batch) {
    to.sized_calls.append(&mut from.sized_calls);
    to.call_counts.append(&mut from.call_counts);
    to.probes.append(&mut from.probes);
    to.probe_problems.append(&mut from.probe_problems);
    to.events.append(&mut from.events);
    to.messages.append(&mut from.messages);
    to.lost_samples = to.lost_samples.saturating_add(take(&mut from.lost_samples));
}

fn cut_report(report: &mut ThreadReport, part: f64) -> ThreadReport {
    let slice = |slice: &mut Slice| {
        let (time, samples) = (cut_time(&mut slice.time, part), cut_samples(&mut slice.samples, part));
        Slice { time, samples, ..slice.clone() }
    };
    let misses = |misses: &mut Misses| {
        let (count, samples) = (cut_count(&mut misses.count, part), cut_samples(&mut misses.samples, part));
        Misses { count, samples, ..misses.clone() }
    };
    let Counts { switches, sleeps, page_faults, io_calls, io_bytes } = &mut report.counts;
    let [switches, sleeps, page_faults, io_calls, io_bytes] =
        [switches, sleeps, page_faults, io_calls, io_bytes].map(|count| cut_count(count, part));
    ThreadReport {
        thread: report.thread.clone(),
        slices: report.slices.iter_mut().map(slice).collect(),
        misses: report.misses.iter_mut().map(misses).collect(),
        counts: Counts { switches, sleeps, page_faults, io_calls, io_bytes },
        ended: false,
    }
}

fn cut_time(time: &mut Duration, part: f64) -> Duration {
    let front = Duration::try_from_secs_f64(time.as_secs_f64() * part).unwrap_or_default().min(*time);
    *time -= front;
    front
}

fn cut_count(count: &mut u64, part: f64) -> u64 {
    let front = ((*count as f64 * part).round() as u64).min(*count);
    *count -= front;
    front
}

fn cut_samples(samples: &mut u32, part: f64) -> u32 {
    let front = cut_count(&mut u64::from(*samples), part) as u32;
    *samples -= front;
    front
}
