//! The Probes section: what every format says of each probe, and its layout as text.

use unicode_width::UnicodeWidthStr;
use whyslow_analysis::probes::{Site, sites_of};
use whyslow_consultant::{ProbeView, View};

use super::wording::{self, HEADINGS};
use crate::names::elide;
use crate::page::Tone::{Code, Faint, Plain, Strong, Warning};
use crate::page::{Page, unbroken};
use crate::words::{count, duration, exact};

/// A probe with more places than this gets a table.
const MOST_CARDS: usize = 3;
const MOST_PROBLEMS: usize = 3;
const PROBE_COLUMNS: usize = 60;
const PROBLEM_COLUMNS: usize = 600;
const INDENT: &str = "   ";
const GUTTER: usize = 2;

/// How much of one probe is shown.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    rows: usize,
    entries: usize,
}

impl Room {
    const SCREEN: Self = Self { rows: 10, entries: 5 };
    pub(crate) const DOCUMENT: Self = Self { rows: 30, entries: 20 };
}

/// Its text holds no control character, and is not yet escaped for any format.
pub(crate) struct Account<'a> {
    /// The probe and what it matched, unless a single card says that.
    pub(crate) heading: Option<(String, String)>,
    pub(crate) cards: Vec<Card<'a>>,
    pub(crate) rows: Vec<(String, Vec<String>)>,
    /// Of the cells of `rows`.
    pub(crate) headings: &'static [&'static str],
    pub(crate) log: Vec<String>,
    pub(crate) notes: Vec<String>,
    pub(crate) problems: Vec<String>,
}

pub(crate) struct Card<'a> {
    pub(crate) site: Site<'a>,
    pub(crate) title: String,
    pub(crate) origin: String,
    pub(crate) figures: String,
    /// Labelled sparklines.
    pub(crate) charts: Vec<(&'static str, String)>,
}

pub(crate) fn accounts(view: &View, room: Room) -> Vec<Account<'_>> {
    view.probes.iter().map(|probe| Account::new(probe, view.summary.elapsed_s, room)).collect()
}

impl<'a> Account<'a> {
    fn new(probe: &'a ProbeView, elapsed_s: f64, room: Room) -> Self {
        let sites = sites_of(probe);
        let (carded, tabled) = sites.split_at(if sites.len() <= MOST_CARDS { sites.len() } else { 0 });
        let active: Vec<Site> =
            tabled.iter().copied().filter(|site| site.seen.hits > 0 || site.value().is_some()).collect();
        let headings: &[&str] = match active.first() {
            Some(site) if site.is_variable() => &["value"],
            Some(site) if site.timing().is_some() => &HEADINGS,
            _ => &["count"],
        };
        let row = |site: &Site| (wording::title(&site.seen.site), wording::cells(*site)[..headings.len()].to_vec());
        let matched = match tabled.len() as u64 {
            0 => String::new(),
            all => format!("{} places, of which {} were reached", exact(all), exact(active.len() as u64)),
        };
        let untimed = tabled.iter().filter_map(Site::untimed).fold(0, u64::saturating_add);
        let (log, of_log) = latest_entries(probe, None, room.entries);
        let notes = [
            of_log,
            (active.len() > room.rows).then(|| format!("The JSON report has the other {}.", active.len() - room.rows)),
            (untimed > 0).then(|| format!("Of their calls, {}", wording::untimed(untimed))),
            span(probe),
        ];
        Self {
            heading: carded.is_empty().then(|| (elide(&probe.probe.text, PROBE_COLUMNS), matched)),
            cards: carded.iter().map(|site| Card::new(*site, elapsed_s)).collect(),
            rows: active.iter().take(room.rows).map(row).collect(),
            headings,
            log,
            notes: notes.into_iter().flatten().collect(),
            problems: problems(probe),
        }
    }
}

impl<'a> Card<'a> {
    fn new(site: Site<'a>, elapsed_s: f64) -> Self {
        let charts = [("latency", wording::latency(site)), ("over time", wording::history(site, elapsed_s))];
        Self {
            site,
            title: wording::title(&site.seen.site),
            origin: wording::origin(site),
            figures: wording::figures(site),
            charts: charts.into_iter().filter_map(|(label, chart)| Some((label, chart?))).collect(),
        }
    }
}

/// The latest entries of one place or of all, and a note if there were more.
pub fn latest_entries(probe: &ProbeView, only: Option<Site>, most: usize) -> (Vec<String>, Option<String>) {
    let sites = only.map_or(probe.sites.as_slice(), |site| std::slice::from_ref(site.seen));
    let mut entries: Vec<_> =
        sites.iter().flat_map(|seen| seen.log.iter().map(move |entry| (&seen.site, entry))).collect();
    entries.sort_by(|(_, a), (_, b)| a.at_s.total_cmp(&b.at_s));
    let all = sites.iter().map(|seen| seen.missing_entries).fold(entries.len() as u64, u64::saturating_add);
    let latest = entries.split_off(entries.len().saturating_sub(most));
    let note =
        (all > latest.len() as u64).then(|| format!("The log shows {} of {} entries.", latest.len(), exact(all)));
    let is_mixed = sites.len() > 1;
    (latest.into_iter().map(|(site, entry)| wording::entry(is_mixed.then_some(site), entry)).collect(), note)
}

/// When it was wanted, unless that was all the time.
pub fn span(probe: &ProbeView) -> Option<String> {
    match (probe.added_at_s, probe.removed_at_s) {
        (0.0, None) => None,
        (added_s, None) => Some(format!("Added at {}.", duration(added_s))),
        (added_s, Some(removed_s)) => {
            Some(format!("Added at {} and removed at {}.", duration(added_s), duration(removed_s)))
        }
    }
}

fn problems(probe: &ProbeView) -> Vec<String> {
    let mut all = super::problems(probe).map(|(_, sentence)| elide(sentence, PROBLEM_COLUMNS));
    let mut shown: Vec<_> = all.by_ref().take(MOST_PROBLEMS).collect();
    let more = all.count() as u64;
    shown.extend((more > 0).then(|| format!("The JSON report has {}.", count(more, "more problem"))));
    shown
}

pub(crate) fn write(page: &mut Page, view: &View, width: usize) {
    for (index, account) in accounts(view, Room::SCREEN).iter().enumerate() {
        page.gap();
        if index == 0 {
            page.sentence("", Strong, "Probes");
        }
        if let Some((probe, matched)) = &account.heading {
            page.paragraph(" - ", &[(Code, probe.clone()), (Plain, format!("  {matched}"))]);
        }
        for card in &account.cards {
            page.paragraph(" - ", &[(Code, card.title.clone()), (Faint, format!("  {}", card.origin))]);
            page.sentence(INDENT, Plain, &card.figures);
            for (label, chart) in &card.charts {
                page.paragraph(INDENT, &[(Faint, format!("{label:<11}")), (Plain, unbroken(chart))]);
            }
        }
        table(page, account, width);
        for (index, entry) in account.log.iter().enumerate() {
            page.paragraph(
                INDENT,
                &[(Faint, format!("{:<11}", if index == 0 { "log" } else { "" })), (Plain, entry.clone())],
            );
        }
        account.notes.iter().for_each(|note| page.sentence(INDENT, Faint, note));
        account.problems.iter().for_each(|problem| page.sentence(INDENT, Warning, problem));
    }
}

fn table(page: &mut Page, Account { rows, headings, .. }: &Account, width: usize) {
    let Some(longest_name) = rows.iter().map(|(name, _)| name.width()).max() else { return };
    let widest =
        |column: usize| rows.iter().map(|(_, cells)| cells[column].width()).fold(headings[column].len(), usize::max);
    let widths: Vec<usize> = (0..headings.len()).map(|column| GUTTER + widest(column)).collect();
    let name_width = longest_name.min(width.saturating_sub(INDENT.len() + widths.iter().sum::<usize>())).max(1);
    let mut write = |tones: [_; 2], name: &str, cells: &mut dyn Iterator<Item = &str>| {
        let name = elide(name, name_width);
        let padding = " ".repeat(name_width.saturating_sub(name.width()));
        let cells: String = cells.zip(&widths).map(|(cell, width)| format!("{cell:>width$}")).collect();
        page.paragraph(INDENT, &[(tones[0], name), (tones[1], padding + &cells)]);
    };
    write([Faint; 2], "", &mut headings.iter().copied());
    rows.iter().for_each(|(name, cells)| write([Code, Plain], name, &mut cells.iter().map(String::as_str)));
}
