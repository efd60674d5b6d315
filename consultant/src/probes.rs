//! Keeps the user's probes, and adds up what they see.

use std::collections::BTreeMap;

use whyslow_metrics::{Batch, Firing, LogEntry, Probe, ProbeId, ProbeProblem, ProbeReport, ProbeSite};

use crate::view::{ProbeView, SiteHistory, SiteView};

const MOST_PROBES: usize = 256;
const MOST_SITES: usize = 8192;
const MOST_HISTORIES: usize = 64;
const MOST_PROBLEMS: usize = 256;
const MOST_LOG_ENTRIES: usize = 256;

/// What the probes have had to say since they were last asked.
#[derive(Debug, Default)]
pub struct ProbeNews {
    /// Each one's probe, by its id and as it was typed, and its sentence.
    pub problems: Vec<(ProbeId, String, String)>,
    /// Oldest first.
    pub entries: Vec<(ProbeSite, LogEntry)>,
    pub lost_entries: u64,
}

#[derive(Default)]
pub(crate) struct Probes {
    /// With no sites: those are joined to them only in a view.
    probes: BTreeMap<ProbeId, ProbeView>,
    sites: BTreeMap<ProbeSite, SiteView>,
    histories: usize,
    next_id: u32,
    has_overflowed: bool,
    news: ProbeNews,
}

impl Probes {
    /// When there are too many, the oldest that was removed makes way.
    pub(crate) fn add(&mut self, probe: Probe, now_s: f64) -> Option<ProbeId> {
        if self.probes.len() == MOST_PROBES {
            self.has_overflowed = true;
            let old = self.probes.values().find(|old| old.removed_at_s.is_some())?.id;
            self.probes.remove(&old);
            self.sites.retain(|site, _| site.probe != old);
            self.histories = self.sites.values().filter(|site| site.history.is_some()).count();
        }
        let id = ProbeId(self.next_id);
        self.next_id += 1;
        let view =
            ProbeView { id, probe, added_at_s: now_s, removed_at_s: None, sites: Vec::new(), problems: Vec::new() };
        self.probes.insert(id, view);
        Some(id)
    }

    /// Its totals stay.
    pub(crate) fn remove(&mut self, id: ProbeId, now_s: f64) {
        self.probes.get_mut(&id).into_iter().for_each(|probe| _ = probe.removed_at_s.get_or_insert(now_s));
    }

    pub(crate) fn wanted(&self) -> BTreeMap<ProbeId, Probe> {
        let in_place = self.probes.values().filter(|probe| probe.removed_at_s.is_none());
        in_place.map(|probe| (probe.id, probe.probe.clone())).collect()
    }

    pub(crate) fn take(&mut self, batch: &mut Batch) {
        let span_s = batch.start.as_secs_f64()..batch.end.as_secs_f64();
        std::mem::take(&mut batch.probe_problems).into_iter().for_each(|problem| self.note(problem));
        for mut report in std::mem::take(&mut batch.probes) {
            let is_new = !self.sites.contains_key(&report.site);
            self.has_overflowed |= is_new && self.sites.len() == MOST_SITES;
            if !self.probes.contains_key(&report.site.probe) || (is_new && self.sites.len() == MOST_SITES) {
                continue;
            }
            let site = self.sites.entry(report.site.clone()).or_insert_with_key(unseen);
            // The log is read after the count, so a first hit can show there first.
            let has_fired = report.hits > 0 || !report.log.is_empty() || report.value.is_some();
            if site.history.is_none() && self.histories < MOST_HISTORIES && has_fired {
                (site.history, self.histories) = (Some(SiteHistory::default()), self.histories + 1);
            }
            if let Some(history) = &mut site.history {
                let length_s = span_s.end - span_s.start;
                history.hits_per_s.record(span_s.clone(), report.hits as f64 / length_s);
                report.latency.iter().for_each(|calls| history.busy.record(span_s.clone(), calls.total_s / length_s));
                report
                    .value
                    .iter()
                    .filter(|value| value.is_finite())
                    .for_each(|value| history.value.record(span_s.clone(), *value));
            }
            let is_polled = self.probes[&report.site.probe].probe.firing == Firing::Always && report.value.is_some();
            // With more entries than readings there are other processes' copies, which may have changed.
            if is_polled && report.value == site.value && report.log.len() as u64 <= report.hits {
                report.log.clear();
            }
            self.news.hear(&report);
            add_up(site, report);
        }
    }

    fn note(&mut self, problem: ProbeProblem) {
        let Some(ProbeView { probe, problems, .. }) = self.probes.get_mut(&problem.probe) else { return };
        if let Some(sentence) = problem.sentence.as_ref().filter(|_| !problems.contains(&problem))
            && self.news.problems.len() < MOST_PROBLEMS
        {
            self.news.problems.push((problem.probe, probe.text.clone(), sentence.clone()));
        }
        problems.retain(|known| known.name != problem.name);
        self.has_overflowed |= problems.len() == MOST_PROBLEMS;
        if problem.sentence.is_some() && problems.len() < MOST_PROBLEMS {
            problems.push(problem);
        }
    }

    pub(crate) fn take_news(&mut self) -> ProbeNews {
        self.news.entries.sort_by(|(_, a), (_, b)| a.at_s.total_cmp(&b.at_s));
        std::mem::take(&mut self.news)
    }

    pub(crate) fn limit(&self) -> Option<String> {
        self.has_overflowed
            .then(|| "There were too many probes or probed places to keep them all; use narrower names.".to_owned())
    }

    pub(crate) fn view(&self) -> Vec<ProbeView> {
        let mut probes = self.probes.clone();
        for site in self.sites.values() {
            probes.entry(site.site.probe).and_modify(|probe| probe.sites.push(site.clone()));
        }
        probes.into_values().collect()
    }
}

impl ProbeNews {
    fn hear(&mut self, report: &ProbeReport) {
        let kept = report.log.len().min(MOST_LOG_ENTRIES - self.entries.len());
        self.entries.extend(report.log[..kept].iter().map(|entry| (report.site.clone(), entry.clone())));
        self.lost_entries += report.lost_entries + (report.log.len() - kept) as u64;
    }
}

fn unseen(site: &ProbeSite) -> SiteView {
    SiteView {
        site: site.clone(),
        hits: 0,
        latency: None,
        value: None,
        history: None,
        log: Vec::new(),
        missing_entries: 0,
    }
}

fn add_up(site: &mut SiteView, report: ProbeReport) {
    site.hits += report.hits;
    site.value = report.value.or(site.value).filter(|value| value.is_finite());
    if let Some(latency) = &report.latency {
        site.latency.get_or_insert_default().absorb(latency);
    }
    site.log.extend(report.log);
    let kept = if site.history.is_some() { MOST_LOG_ENTRIES } else { 1 };
    let excess = site.log.len().saturating_sub(kept);
    site.log.drain(..excess);
    site.missing_entries += report.lost_entries + excess as u64;
}
