//! Probes of every kind, as a run of five seconds might hold them. The terminal UI's tests use them too.

use whyslow_analysis::probes::parse;
use whyslow_consultant::{ProbeView, SiteHistory, SiteView};
use whyslow_metrics::{Latency, LatencyBucket, LogEntry, ProbeId, ProbeProblem, ProbeSite};

fn probe(id: u32, text: &str, mut sites: Vec<SiteView>) -> ProbeView {
    let id = ProbeId(id);
    sites.iter_mut().for_each(|seen| seen.site.probe = id);
    ProbeView { id, probe: parse(text).unwrap(), added_at_s: 0.0, removed_at_s: None, sites, problems: Vec::new() }
}

fn counted(name: &str, hits: u64) -> SiteView {
    let site = ProbeSite { probe: ProbeId(0), name: name.into(), module: "/nowhere/ledger".into(), detail: None };
    SiteView { site, hits, latency: None, value: None, history: None, log: Vec::new(), missing_entries: 0 }
}

/// In each hundred calls, 80 take 1.5 µs, 19 take 3 µs and one takes 12 µs.
fn timed(name: &str, hundreds: u64) -> SiteView {
    let mut latency = Latency::default();
    for (calls, each_s) in [(80 * hundreds, 1.5e-6), (19 * hundreds, 3e-6), (hundreds, 12e-6)] {
        let (total_s, buckets) = (calls as f64 * each_s, vec![LatencyBucket { up_to_s: each_s / 0.75, calls }]);
        latency.absorb(&Latency { calls, total_s, squares: total_s * each_s, min_s: each_s, max_s: each_s, buckets });
    }
    SiteView { latency: Some(latency), ..counted(name, 100 * hundreds) }
}

fn with_history(seen: SiteView) -> SiteView {
    let mut history = SiteHistory::default();
    for (second, part) in [(0.0, 0.1), (1.0, 0.2), (2.0, 0.4), (3.0, 0.3), (4.0, 0.0)] {
        history.hits_per_s.record(second..second + 1.0, part * seen.hits as f64);
        history.value.record(second..second + 1.0, 10.0 * second - 2.5);
    }
    SiteView { history: Some(history), ..seen }
}

fn problem(probe: &mut ProbeView, name: Option<String>, sentence: String) {
    probe.problems.push(ProbeProblem { probe: probe.id, name, sentence: Some(sentence) });
}

pub(crate) fn varied() -> Vec<ProbeView> {
    let entry = |index| LogEntry { at_s: 3.0 + f64::from(index) / 8.0, text: format!("arg0={index} ret=0") };
    let log = (0..8).map(entry).collect();
    let logged = SiteView { hits: 1_200_002, log, missing_entries: 1_199_994, ..timed("post_entry", 12_000) };
    let mut turns = counted("audit_entries", 5_000_000_000);
    turns.site.detail = Some("loop at lines 4 to 6".into());
    let many = (0..1000).map(|index| timed(&format!("row_{index}"), if index % 25 == 0 { index } else { 0 }));
    let mut probes = vec![
        probe(0, "post_entry@arg0,ret", vec![with_history(logged)]),
        ProbeView { added_at_s: 1.0, removed_at_s: Some(4.0), ..probe(1, "audit_entries@loop", vec![turns]) },
        probe(2, "balance@read/double", vec![with_history(SiteView { value: Some(37.5), ..counted("balance", 50) })]),
        probe(3, "post_entyr", Vec::new()),
        probe(4, "row_*", many.collect()),
    ];
    problem(&mut probes[3], None, "No function is named post_entyr; the nearest is post_entry.".into());
    for name in (0..7).map(|index| format!("row_stub{index}")) {
        problem(&mut probes[4], Some(name.clone()), format!("{name} is too short to hold a jump."));
    }
    probes
}

/// The one name wherever a probe can have one.
pub(crate) fn all_named(name: &str) -> Vec<ProbeView> {
    let mut seen = with_history(timed(name, 1));
    (seen.site.module, seen.site.detail) = (name.into(), Some(name.into()));
    seen.log = vec![LogEntry { at_s: 0.5, text: name.into() }];
    let mut probes = vec![probe(0, "f", vec![seen.clone()]), probe(1, "f", vec![seen; 4])];
    for probe in &mut probes {
        probe.probe.text = format!("{name}@{name}");
        problem(probe, Some(name.into()), name.into());
    }
    probes
}

/// What a damaged file might make of [`varied`].
pub(crate) fn damaged(number: f64) -> Vec<ProbeView> {
    let mut probes = varied();
    for probe in &mut probes {
        (probe.id, probe.added_at_s) = (ProbeId(u32::MAX), number);
        probe.sites.truncate(5);
        for seen in &mut probe.sites {
            (seen.hits, seen.missing_entries, seen.value) = (u64::MAX, u64::MAX, Some(number));
            seen.log.iter_mut().for_each(|entry| entry.at_s = number);
            seen.history.iter_mut().for_each(|history| history.hits_per_s.record(0.0..1.0, number));
            let buckets = [1e-300, number, 1e300].map(|up_to_s| LatencyBucket { up_to_s, calls: u64::MAX }).to_vec();
            seen.latency =
                Some(Latency { calls: 1, total_s: number, squares: number, min_s: number, max_s: 0.0, buckets });
        }
    }
    probes
}
