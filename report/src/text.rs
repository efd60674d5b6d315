//! The text report, from top to bottom.

use std::path::Path;

use whyslow_consultant::View;
use whyslow_store::Run;

use crate::names::quoted;
use crate::page::Tone::{Faint, Plain, Strong};
use crate::page::{Line, Page, unbroken};
use crate::story::{Story, stories};
use crate::words::count;
use crate::{contract, events, finding, hosts, messages, opening, probes};

const MOST_STORIES: usize = 5;
const MOST_ACTIONS: usize = 8;
pub(crate) const NARROWEST: usize = 80;
/// Wider lines are hard to read, and part a headline from its saving.
pub(crate) const WIDEST: usize = 120;

#[derive(Clone, Copy, Debug, Default)]
pub struct TextOptions<'a> {
    pub colour: bool,
    /// In columns. The report uses from 80 to 120.
    pub width: usize,
    /// The run file to point the reader to.
    pub saved_in: Option<&'a Path>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Medium {
    /// It is kept short.
    Printed,
    /// It scrolls, so it holds every finding.
    Browsed,
    /// As `Browsed`, while the search goes on.
    Live,
}

impl Medium {
    pub(crate) fn at_most(self, printed: usize) -> usize {
        if self == Self::Printed { printed } else { usize::MAX }
    }
}

/// The report for a person, with a final newline.
pub fn text(run: &Run, options: &TextOptions) -> String {
    let mut page = lay_out(run, options.width.max(NARROWEST), Medium::Printed);
    if let Some(path) = options.saved_in {
        let path = path.to_string_lossy();
        let watch = unbroken(&format!("`whyslow watch {}`", quoted(&path)));
        page.sentence("", Faint, &format!("Saved in {}; explore it with {watch}.", unbroken(&path)));
    }
    page.into_text(options.colour) + "\n"
}

/// The report on a search that is still going on.
pub fn live_text(run: &Run, options: &TextOptions) -> String {
    lay_out(run, options.width.max(NARROWEST), Medium::Live).into_text(options.colour) + "\n"
}

/// The same report with every finding, for a view that scrolls. `live` says that the search is still going on.
pub fn lines(run: &Run, width: usize, live: bool) -> Vec<Line> {
    lay_out(run, width, if live { Medium::Live } else { Medium::Browsed }).into_lines()
}

fn lay_out(run: &Run, width: usize, medium: Medium) -> Page {
    let (mut page, most) = (Page::new(width.min(WIDEST)), medium.at_most(MOST_STORIES));
    opening::write(&mut page, run, medium);

    let (harmless, worthwhile): (Vec<_>, Vec<_>) =
        stories(&run.view.findings).into_iter().partition(|story| story.lead.harmless);
    if worthwhile.is_empty() {
        page.gap();
        page.sentence("", Plain, &opening::no_finding(run, medium));
    }
    for (rank, story) in (1..).zip(worthwhile.iter().take(most)) {
        page.gap();
        finding::tell(&mut page, rank, story, &run.view, medium);
    }
    page.gap();
    count_the_rest(&mut page, worthwhile.iter().skip(most), "smaller finding");

    not_worth_fixing(&mut page, &harmless, &run.view, most);

    if let Some(conduct) = &run.info.contract {
        page.gap();
        contract::write(&mut page, conduct, run.view.summary.elapsed_s, medium.at_most(MOST_ACTIONS));
    }

    if medium == Medium::Printed {
        probes::section::write(&mut page, &run.view, width.min(WIDEST));
    }

    if let Some(sampled) = &run.view.messages {
        page.gap();
        messages::write(&mut page, sampled);
    }

    events::write(&mut page, &run.view, MOST_STORIES);

    page.gap();
    coverage(&mut page, &run.view);
    page
}

pub(crate) fn not_worth_fixing(page: &mut Page, harmless: &[Story], view: &View, most: usize) {
    if !harmless.is_empty() {
        page.gap();
        page.paragraph("", &[(Strong, "Not worth fixing".into()), (Plain, " (the job would end no sooner):".into())]);
        for story in harmless.iter().take(most) {
            page.finding = view.findings.element_offset(story.lead);
            page.sentence(" - ", Plain, &finding::one_line(story.lead));
        }
        count_the_rest(page, harmless.iter().skip(most), "more such finding");
    }
}

pub(crate) fn count_the_rest<'a>(page: &mut Page, rest: impl Iterator<Item = &'a Story<'a>>, noun: &str) {
    let rest: usize = rest.map(|story| 1 + story.causes.len() + story.effects.len()).sum();
    if rest > 0 {
        page.sentence("", Plain, &format!("The JSON report has {}.", count(rest as u64, noun)));
    }
}

pub(crate) fn coverage(page: &mut Page, view: &View) {
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for gap in &view.summary.not_tested {
        match reasons.iter_mut().find(|(reason, _)| *reason == gap.reason) {
            Some((_, topics)) => topics.push(&gap.topic),
            None => reasons.push((&gap.reason, vec![&gap.topic])),
        }
    }
    let not_tested: Vec<_> =
        reasons.iter().map(|(reason, topics)| format!("{} ({reason})", topics.join(", "))).collect();
    for (label, list) in [("Ruled out: ", view.summary.ruled_out.join(", ")), ("Not tested: ", not_tested.join("; "))] {
        if !list.is_empty() {
            page.paragraph("", &[(Strong, label.to_owned()), (Plain, list + ".")]);
        }
    }
    if let Some(clocks) = hosts::clocks(&view.summary) {
        page.paragraph("", &[(Strong, "Clocks: ".to_owned()), (Plain, clocks)]);
    }
    for limit in &view.limits {
        page.sentence("Note: ", Plain, limit);
    }
}
