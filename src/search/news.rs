//! Prints the problems and log entries of probes as they arise, at a rate that a person could follow.

use std::collections::HashMap;
use std::time::Instant;

use whyslow_consultant::ProbeNews;
use whyslow_metrics::ProbeId;
use whyslow_report::names::safe;
use whyslow_report::probes;
use whyslow_report::words::exact;

/// So many entries at once, and then so many a second.
const BURST: f64 = 100.0;
const ENTRIES_PER_S: f64 = 10.0;
const MOST_PROBLEMS: u32 = 5;

pub(super) struct Newsreader {
    allowance: f64,
    allowed_at: Instant,
    skipped: u64,
    problems: HashMap<ProbeId, u32>,
}

impl Newsreader {
    pub(super) fn new(now: Instant) -> Self {
        Self { allowance: BURST, allowed_at: now, skipped: 0, problems: HashMap::new() }
    }

    /// The lines to print. Entries that there is no room for are counted on the next line that is printed.
    pub(super) fn read(&mut self, news: &ProbeNews, now: Instant) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, probe, sentence) in &news.problems {
            let told = self.problems.entry(*id).or_default();
            *told = told.saturating_add(1);
            let sentence = if *told > MOST_PROBLEMS { "The report has its other problems." } else { sentence };
            lines.extend(
                (*told <= MOST_PROBLEMS + 1).then(|| format!("whyslow: probe {}: {}", safe(probe), safe(sentence))),
            );
        }
        self.allowance = BURST.min(self.allowance + ENTRIES_PER_S * (now - self.allowed_at).as_secs_f64());
        self.allowed_at = now;
        let shown = news.entries.len().min(self.allowance as usize);
        self.allowance -= shown as f64;
        let entries = news.entries[..shown].iter().map(|(site, entry)| probes::entry(Some(site), entry));
        lines.extend(entries.map(|entry| format!("whyslow: {entry}")));
        self.skipped =
            self.skipped.saturating_add(news.lost_entries).saturating_add((news.entries.len() - shown) as u64);
        if let Some(last) = lines.last_mut().filter(|_| shown > 0 && self.skipped > 0) {
            *last += &format!("  (and {} not shown)", exact(std::mem::take(&mut self.skipped)));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use whyslow_metrics::{LogEntry, ProbeSite};

    use super::*;

    #[test]
    fn a_flood_is_thinned_and_counted() {
        let site = ProbeSite { probe: ProbeId(0), name: "step".into(), module: "app".into(), detail: None };
        let entries = vec![(site, LogEntry { at_s: 0.5, text: "arg0=\u{1b}".into() }); 150];
        let problems = vec![(ProbeId(0), "s*".to_owned(), "It is too short.".to_owned()); 50];
        let (news, start) = (ProbeNews { problems, entries, lost_entries: 7 }, Instant::now());
        let mut reader = Newsreader::new(start);
        let first = reader.read(&news, start);
        assert_eq!((first.len(), first[5].as_str()), (106, "whyslow: probe s*: The report has its other problems."));
        assert_eq!(first[105], "whyslow: 0.500 s  step  arg0=\\u{1b}  (and 57 not shown)");
        assert!(reader.read(&news, start).is_empty());
        let later = reader.read(&news, start + Duration::from_secs(1));
        assert!(later.len() == 10 && later[9].ends_with("(and 304 not shown)"), "{later:?}");
    }
}
