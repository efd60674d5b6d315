//! The text report's sentences, with stacks and source, for the formats that do their own layout.

use whyslow_consultant::{EventView, Finding, Place};
use whyslow_store::{Run, RunInfo};

use crate::names::{elide, quoted};
use crate::page::{Line, Page, Tone};
use crate::probes::section::{Account, Room, accounts};
use crate::story::{Story, stories};
use crate::text::{self, Medium};
use crate::{contract, deadlock, events, finding, messages, opening, place, stack, timing};

const MOST_STORIES: usize = 20;
const MOST_ACTIONS: usize = 32;
const MOST_FRAMES: usize = 24;
const MOST_EXCERPTS: usize = 4;
const CONTEXT_LINES: u32 = 4;
const SOURCE_COLUMNS: usize = 200;
const COMMAND_COLUMNS: usize = 2000;

/// Its text holds no control character, and is not yet escaped for any format.
pub(crate) struct Document<'a> {
    /// Short enough for a heading.
    pub(crate) command: String,
    pub(crate) whole_command: String,
    pub(crate) opening: Vec<Line>,
    pub(crate) chapters: Vec<Chapter<'a>>,
    /// The findings that have no chapter.
    pub(crate) others: Vec<Line>,
    pub(crate) contract: Vec<Line>,
    pub(crate) probes: Vec<Account<'a>>,
    pub(crate) events: Vec<(&'a EventView, Vec<Line>)>,
    pub(crate) messages: Vec<Line>,
    pub(crate) coverage: Vec<Line>,
}

/// One story.
pub(crate) struct Chapter<'a> {
    pub(crate) lead: &'a Finding,
    pub(crate) title: String,
    pub(crate) worth: String,
    pub(crate) when: String,
    pub(crate) account: Vec<Line>,
    pub(crate) advice: String,
    pub(crate) linked: Vec<Line>,
    /// Innermost first.
    pub(crate) stack: Vec<String>,
    pub(crate) excerpts: Vec<Excerpt>,
}

pub(crate) struct Excerpt {
    pub(crate) caption: String,
    pub(crate) marked: u32,
    pub(crate) lines: Vec<(u32, String)>,
}

impl<'a> Document<'a> {
    pub(crate) fn new(run: &'a Run) -> Self {
        let (harmless, worthwhile): (Vec<_>, Vec<_>) =
            stories(&run.view.findings).into_iter().partition(|story| story.lead.harmless);
        let words: Vec<_> = run.info.command.iter().map(|word| quoted(word)).collect();
        Self {
            command: opening::command(&run.info.command),
            whole_command: elide(&words.join(" "), COMMAND_COLUMNS),
            opening: paragraphs(|page| {
                opening::write(page, run, Medium::Printed);
                if worthwhile.is_empty() {
                    page.sentence("", Tone::Plain, &opening::no_finding(run, Medium::Printed));
                }
            }),
            chapters: worthwhile.iter().take(MOST_STORIES).map(|story| Chapter::new(story, run)).collect(),
            others: paragraphs(|page| {
                text::count_the_rest(page, worthwhile.iter().skip(MOST_STORIES), "smaller finding");
                text::not_worth_fixing(page, &harmless, &run.view, MOST_STORIES);
            }),
            contract: paragraphs(|page| {
                let elapsed_s = run.view.summary.elapsed_s;
                run.info.contract.iter().for_each(|conduct| contract::write(page, conduct, elapsed_s, MOST_ACTIONS));
            }),
            probes: accounts(&run.view, Room::DOCUMENT),
            events: Vec::from_iter(
                run.view
                    .events
                    .iter()
                    .map(|event| (event, paragraphs(|page| events::tell(page, event, &run.view, MOST_STORIES)))),
            ),
            messages: paragraphs(|page| run.view.messages.iter().for_each(|sampled| messages::write(page, sampled))),
            coverage: paragraphs(|page| text::coverage(page, &run.view)),
        }
    }
}

impl<'a> Chapter<'a> {
    fn new(story: &Story<'a>, Run { info, view }: &Run) -> Self {
        let (lead, summary) = (story.lead, &view.summary);
        let account = paragraphs(|page| {
            if !lead.cycle.is_empty() {
                return deadlock::tell(page, "", &lead.cycle);
            }
            let (mut place, circumstances) = (place::code_line(lead), place::circumstances(lead, summary));
            let comma = if place.is_empty() || circumstances.is_empty() { "" } else { ", " };
            place.push((Tone::Plain, format!("{comma}{circumstances}")));
            page.paragraph("", &place);
            page.sentence("", Tone::Plain, &finding::account(lead, summary));
        });
        let mut stack = stack::frames(&lead.focus);
        if stack.len() > MOST_FRAMES {
            let rest = stack.drain(MOST_FRAMES - 1..).len();
            stack.push(format!("({rest} more)"));
        }
        Self {
            lead,
            title: phrase(&finding::title(lead)),
            worth: phrase(&finding::worth(lead, summary)),
            when: timing::spans(&lead.when, summary.elapsed_s),
            account,
            advice: phrase(&place::with_short_names(&lead.advice, lead)),
            linked: paragraphs(|page| finding::tell_linked(page, story, view, Medium::Printed)),
            stack: if stack.len() > 1 && lead.cycle.is_empty() { stack } else { Vec::new() },
            excerpts: excerpts(lead, info),
        }
    }
}

/// Without the text report's indents and empty lines.
fn paragraphs(write: impl FnOnce(&mut Page)) -> Vec<Line> {
    let mut lines = Page::paragraphs(write);
    lines.iter_mut().for_each(|line| line.spans.retain(|(_, text)| !matches!(text.trim(), "" | "-")));
    lines.retain(|line| !line.spans.is_empty());
    lines
}

fn phrase(text: &str) -> String {
    let lines = Page::paragraphs(|page| page.sentence("", Tone::Plain, text));
    lines.into_iter().flat_map(|line| line.spans).map(|(_, text)| text).collect()
}

fn excerpts(finding: &Finding, info: &RunInfo) -> Vec<Excerpt> {
    let cause = finding.cause.iter().map(|cause| ("The cause: ", &cause.place));
    let mut places: Vec<_> =
        [&finding.focus].into_iter().chain(&finding.cycle).map(|at| ("", at)).chain(cause).collect();
    places.dedup_by_key(|(_, place)| (place.file.clone(), place.line));
    places.into_iter().filter_map(|(role, place)| excerpt(role, place, info)).take(MOST_EXCERPTS).collect()
}

/// Only from the lines saved in the run: a run file must not get a file of this machine into a report.
fn excerpt(role: &str, place: &Place, info: &RunInfo) -> Option<Excerpt> {
    let (note, marked) = (info.sources.get(place.file.as_ref()?)?, place.line?);
    let near = note.excerpt.iter().filter(|(number, _)| number.abs_diff(marked) <= CONTEXT_LINES);
    let shown =
        |(number, text): &(u32, String)| (*number, elide(&text.trim_end().replace('\t', "    "), SOURCE_COLUMNS));
    let lines: Vec<_> = near.take(2 * CONTEXT_LINES as usize + 1).map(shown).collect();
    let doubt = if note.newer_than_module { ". Written after the program was built, so lines may differ." } else { "" };
    let caption = phrase(&format!("{role}{}{doubt}", place::brief(place)?));
    lines.iter().any(|(number, _)| *number == marked).then_some(Excerpt { caption, marked, lines })
}
