//! Adds up what the hosts have for one window.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::{Batch, Newcomers, ProbeReport, ThreadReport};

use super::feed::Share;
use super::{moments, pieces};

pub(super) fn merge(span: Range<Duration>, shares: Vec<Share>) -> Batch {
    let mut merged = Batch { start: span.start, end: span.end, ..Batch::default() };
    // A host that only runs the launcher says nothing of what was measured, or of the room that the job has.
    let is_any_ranked = shares.iter().any(|share| share.has_ranks && !share.pieces.is_empty());
    let telling = shares.iter().filter(|share| share.has_ranks || !is_any_ranked);
    let telling: Vec<&Batch> = telling.filter_map(longest_piece).collect();
    take_conditions(&mut merged, &telling);
    let counting_hosts = telling.len().max(1) as u32;
    merged.foreign_time = foreign_time(shares.iter().filter(|share| share.has_ranks || !is_any_ranked));

    let (mut newcomers, mut looks) = (Newcomers::default(), Vec::new());
    for share in shares {
        newcomers += share.newcomers;
        if let Some(piece) = longest_piece(&share) {
            add_prices(&mut merged, piece);
            merged.dormant_threads = merged.dormant_threads.saturating_add(piece.dormant_threads);
        }
        let sizing_pieces = share.pieces.iter().filter(|piece| !piece.sized_calls.is_empty()).count();
        let mut moments = Vec::new();
        for mut piece in share.stale.into_iter().chain(share.pieces) {
            // The rates of hosts add up, but those of one host's batches do not.
            let rates = piece.sized_calls.iter_mut().filter_map(|calls| calls.calls_per_s.as_mut());
            rates.for_each(|rate| *rate /= sizing_pieces as f64);
            pieces::move_reports(&mut piece, &mut merged);
            merged.threads.append(&mut piece.threads);
            merged.cost = merged.cost.saturating_add(piece.cost);
            moments.append(&mut piece.moments);
        }
        looks.push((moments, share.has_ranks));
    }
    // The hosts count side by side, so their windows together take no longer than one.
    let windows = merged.call_counts.iter_mut().filter_map(|count| count.window.as_mut().ok());
    windows.for_each(|window| window.length /= counting_hosts);
    merged.probe_problems.dedup();
    let (threads, probes) = (join_threads(merged.threads), join_probes(merged.probes));
    Batch { threads, probes, moments: moments::join(looks), newcomers: Some(newcomers), ..merged }
}

fn longest_piece(share: &Share) -> Option<&Batch> {
    share.pieces.iter().max_by_key(|piece| piece.length())
}

/// A measurement was on only if it was on everywhere.
fn take_conditions(merged: &mut Batch, hosts: &[&Batch]) {
    merged.processors = hosts.iter().map(|host| host.processors).fold(0, u32::saturating_add);
    for (&measurement, &first) in hosts.first().into_iter().flat_map(|host| &host.rates) {
        let slowest = hosts.iter().try_fold(first, |slowest, host| Some(slowest.min(*host.rates.get(&measurement)?)));
        merged.rates.extend(slowest.map(|rate| (measurement, rate)));
    }
}

fn foreign_time<'a>(shares: impl Iterator<Item = &'a Share>) -> Option<Duration> {
    let of_host = |share: &Share| {
        let times = share.pieces.iter().filter_map(|piece| piece.foreign_time);
        longest_piece(share)?.foreign_time.map(|_| times.fold(Duration::ZERO, Duration::saturating_add))
    };
    let times = shares.filter(|share| !share.pieces.is_empty()).map(of_host);
    times.reduce(|a, b| Some(a?.saturating_add(b?))).flatten()
}

fn add_prices(merged: &mut Batch, host: &Batch) {
    for (measurement, price) in &host.prices {
        let sum = merged.prices.entry(*measurement).or_default();
        sum.standing += price.standing;
        sum.per_hertz += price.per_hertz;
    }
}

/// A thread has a report in each piece of its host's, in order.
fn join_threads(reports: Vec<ThreadReport>) -> Vec<ThreadReport> {
    let (mut joined, mut places) = (Vec::<ThreadReport>::new(), FxHashMap::default());
    for mut report in reports {
        let place = *places.entry(report.thread.id).or_insert(joined.len());
        match joined.get_mut(place) {
            Some(earlier) => {
                earlier.slices.append(&mut report.slices);
                earlier.misses.append(&mut report.misses);
                earlier.counts += report.counts;
                (earlier.thread, earlier.ended) = (report.thread, report.ended);
            }
            None => joined.push(report),
        }
    }
    joined
}

fn join_probes(reports: Vec<ProbeReport>) -> Vec<ProbeReport> {
    let mut sites = BTreeMap::<_, ProbeReport>::new();
    for mut report in reports {
        let Some(sum) = sites.get_mut(&report.site) else {
            sites.insert(report.site.clone(), report);
            continue;
        };
        sum.hits = sum.hits.saturating_add(report.hits);
        sum.lost_entries = sum.lost_entries.saturating_add(report.lost_entries);
        report.latency.iter().for_each(|calls| sum.latency.get_or_insert_default().absorb(calls));
        sum.log.append(&mut report.log);
        sum.value = report.value.or(sum.value);
    }
    sites.into_values().collect()
}
