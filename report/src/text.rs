//! The text report, from top to bottom.

use std::path::Path;

use whyslow_consultant::View;
use whyslow_store::Run;

use crate::names::quoted;
use crate::page::{FAINT, PLAIN, Page, STRONG, unbroken};
use crate::story::{Story, stories};
use crate::words::count;
use crate::{finding, opening};

const MOST_STORIES: usize = 5;
const NARROWEST: usize = 80;
/// Wider lines are hard to read, and part a headline from its saving.
const WIDEST: usize = 120;

#[derive(Clone, Copy, Debug, Default)]
pub struct TextOptions<'a> {
    pub colour: bool,
    /// In columns. The report uses from 80 to 120.
    pub width: usize,
    /// The run file to point the reader to.
    pub saved_in: Option<&'a Path>,
}

/// The report for a person, with a final newline.
pub fn text(run: &Run, options: &TextOptions) -> String {
    let mut page = Page::new(options.colour, options.width.clamp(NARROWEST, WIDEST));
    opening::write(&mut page, run);

    let (harmless, worthwhile): (Vec<_>, Vec<_>) =
        stories(&run.view.findings).into_iter().partition(|story| story.lead.harmless);
    if worthwhile.is_empty() {
        page.gap();
        page.sentence("", PLAIN, &opening::no_finding(run));
    }
    for (rank, story) in (1..).zip(worthwhile.iter().take(MOST_STORIES)) {
        page.gap();
        finding::tell(&mut page, rank, story, &run.view.summary);
    }
    page.gap();
    count_the_rest(&mut page, &worthwhile, "smaller finding");

    if !harmless.is_empty() {
        page.gap();
        page.paragraph("", &[(STRONG, "Not worth fixing".into()), (PLAIN, " (the job would end no sooner):".into())]);
        for story in harmless.iter().take(MOST_STORIES) {
            page.sentence(" - ", PLAIN, &finding::one_line(story.lead));
        }
        count_the_rest(&mut page, &harmless, "more such finding");
    }

    page.gap();
    coverage(&mut page, &run.view);
    if let Some(path) = options.saved_in {
        let path = path.to_string_lossy();
        let again = unbroken(&format!("`whyslow report {}`", quoted(&path)));
        page.sentence("", FAINT, &format!("Saved in {}; {again} shows it again.", unbroken(&path)));
    }
    page.finish().trim_end().to_owned() + "\n"
}

fn count_the_rest(page: &mut Page, stories: &[Story], noun: &str) {
    let rest: usize = stories.iter().skip(MOST_STORIES).map(|story| 1 + story.causes.len() + story.effects.len()).sum();
    if rest > 0 {
        page.sentence("", PLAIN, &format!("The JSON report has {}.", count(rest as u64, noun)));
    }
}

fn coverage(page: &mut Page, view: &View) {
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
            page.paragraph("", &[(STRONG, label.to_owned()), (PLAIN, list + ".")]);
        }
    }
    for limit in &view.limits {
        page.sentence("Note: ", PLAIN, limit);
    }
}
