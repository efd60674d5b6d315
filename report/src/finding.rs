//! Tells one story, or one finding in a line.

use whyslow_consultant::{Cause, Finding, Summary, View};

use crate::page::Tone::{Code, Faint, Plain, Saving, Strong};
use crate::page::{Page, unbroken};
use crate::place::{self, with_short_names};
use crate::story::Story;
use crate::text::Medium;
use crate::words::{self, count, duration, percent};
use crate::{deadlock, ranks, timing};

const INDENT: &str = "   ";
const MOST_LINKED: usize = 3;

/// The line, without its newline, that says during the run that a finding was confirmed. A deadlock gets more
/// lines, since the job may never reach its report.
pub fn progress_line(finding: &Finding, colour: bool) -> String {
    let mut page = Page::new(usize::MAX);
    let found = (Faint, format!("whyslow: found at {}: ", duration(finding.confirmed_at_s)));
    let verdict = if finding.harmless { ", but not delaying the job" } else { "" };
    let size = format!("{}, {} of {}{verdict}", whereabouts(finding), percent(finding.share), whose_time(finding));
    page.paragraph(
        "",
        &[found, (Strong, title(finding)), (Plain, if finding.cycle.is_empty() { size } else { String::new() })],
    );
    deadlock::tell(&mut page, INDENT, &finding.cycle);
    page.into_text(colour)
}

pub(crate) fn tell(page: &mut Page, rank: usize, story: &Story, view: &View, medium: Medium) {
    let (lead, summary) = (story.lead, &view.summary);
    page.finding = view.findings.element_offset(lead);
    if !lead.cycle.is_empty() {
        page.columns(&format!("{rank}. "), &[(Strong, title(lead))], &[(Saving, worth(lead, summary))]);
        deadlock::tell(page, INDENT, &lead.cycle);
        return page.sentence(INDENT, Plain, &lead.advice);
    }
    page.columns(&format!("{rank}. "), &[(Strong, title(lead))], &[(Saving, worth(lead, summary))]);

    let sparkline = timing::sparkline(&lead.history, summary.elapsed_s).map(|line| line + " ").unwrap_or_default();
    let when = [(Code, sparkline), (Plain, timing::spans(&lead.when, summary.elapsed_s))];
    let (code, circumstances) = (place::code_line(lead), place::circumstances(lead, summary));
    if code.is_empty() || !page.has_room(INDENT, &code, &when) {
        page.paragraph(INDENT, &code);
        page.columns(INDENT, &[(Plain, circumstances)], &when);
    } else {
        page.columns(INDENT, &code, &when);
        page.sentence(INDENT, Plain, &circumstances);
    }
    page.sentence(INDENT, Plain, &account(lead, summary));
    page.sentence(INDENT, Plain, &with_short_names(&lead.advice, lead));
    tell_linked(page, story, view, medium);
}

/// What stands beside the title.
pub(crate) fn worth(finding: &Finding, summary: &Summary) -> String {
    if !finding.cycle.is_empty() {
        let since = finding.when.first().map(|[start_s, _]| format!("stuck from {} on", duration(*start_s)));
        return since.unwrap_or_default();
    }
    let fix = if finding.gain_if_halved.is_some() { "removing" } else { "fixing" };
    format!("{fix} it saves {}", saving(finding.gain, summary))
}

pub(crate) fn tell_linked(page: &mut Page, story: &Story, view: &View, medium: Medium) {
    let summary = &view.summary;
    let causes = story.causes.iter().map(|cause| ("Behind it: ", cause));
    let linked: Vec<_> = causes.chain(story.effects.iter().map(|effect| ("It holds up others: ", effect))).collect();
    for (label, finding) in linked.iter().take(medium.at_most(MOST_LINKED)) {
        page.finding = view.findings.element_offset(finding);
        page.paragraph(INDENT, &[(Strong, (*label).to_owned()), (Plain, linked_account(finding, summary))]);
    }
    if let Some(rest @ 1..) = linked.len().checked_sub(medium.at_most(MOST_LINKED)) {
        page.sentence(INDENT, Faint, &format!("The JSON report has {}.", count(rest as u64, "more linked finding")));
    }
}

pub(crate) fn one_line(finding: &Finding) -> String {
    format!("{}{}, {} of {}", title(finding), whereabouts(finding), percent(finding.share), whose_time(finding))
}

pub(crate) fn title(finding: &Finding) -> String {
    with_short_names(&finding.title, finding)
}

/// The place, to follow the title, which may have named the function already.
fn whereabouts(finding: &Finding) -> String {
    let place = &finding.focus;
    if place.function.as_ref().or(place.module.as_ref()).is_some_and(|name| finding.title.contains(name)) {
        place::source(place)
            .filter(|source| place.file.is_some() && !finding.title.contains(source))
            .map(|source| format!(" ({source})"))
            .unwrap_or_default()
    } else {
        place::brief(place).map(|place| format!(" in {place}")).unwrap_or_default()
    }
}

/// What the finding's share is of, such as "2 threads' time".
pub fn whose_time(finding: &Finding) -> String {
    let ranks = &finding.focus.ranks;
    match (ranks.count(), finding.threads) {
        (0, ..=1) => "one thread's time".to_owned(),
        (0, threads) => format!("{threads} threads' time"),
        (count, threads) if threads > count => format!("{threads} threads' time in {}", ranks.label()),
        (1, _) => format!("{}'s time", ranks.label()),
        _ => format!("the time of {}", ranks.label()),
    }
}

fn saving(gain: f64, summary: &Summary) -> String {
    match gain {
        ..0.005 => "next to nothing".to_owned(),
        _ => format!("about {}", unbroken(&format!("{} ({})", percent(gain), duration(gain * summary.elapsed_s)))),
    }
}

/// The share, who causes it, and the evidence.
pub(crate) fn account(finding: &Finding, summary: &Summary) -> String {
    let share = unbroken(&words::share(finding.share, finding.interval));
    let (who, is_plural) = ranks::bearers(finding, summary).unwrap_or_else(|| match finding.threads {
        threads @ 2.. => (format!("{threads} threads"), true),
        _ if summary.threads > 1 => ("one thread".to_owned(), false),
        _ => ("the job".to_owned(), false),
    });
    let (spend, their) = if is_plural { ("spend", "their") } else { ("spends", "its") };
    let is_throughout = finding.when.is_empty() || timing::is_whole_run(&finding.when, summary.elapsed_s);
    let who = if is_throughout { words::capitalised(&who) } else { format!("For that part of the run, {who}") };
    let mut text = format!("{who} {spend} {share} of {their} time {}", finding.activity);
    let measured = finding.evidence.iter().filter(|(_, value)| value.is_finite());
    let figures: Vec<String> = measured.map(|(key, value)| words::figure(key, *value)).collect();
    if !figures.is_empty() {
        text += &format!(" ({})", figures.join(", "));
    }
    if let Some(cause) = &finding.cause {
        text += &format!(", while {}", blame(finding, cause, summary));
    }
    text.push('.');
    text += &ranks::other_calls(finding);
    text += &place::libraries(&finding.focus);
    // At a barrier there is no doubt that the threads which still work are the ones waited for.
    let is_sure = !finding.slow_threads.is_empty() || ranks::is_cause_sure(finding, summary);
    if finding.cause.as_ref().is_some_and(|cause| cause.inferred) && !is_sure {
        text += " That cause is inferred from who was working at the time.";
    }
    if finding.outside_job {
        text += " The cause is outside the job.";
    }
    if let Some(gain) = finding.gain_if_halved {
        text += &format!(" Halving it saves {}.", saving(gain, summary));
    }
    text
}

fn blame(finding: &Finding, cause: &Cause, summary: &Summary) -> String {
    let place = place::brief(&cause.place).map(|place| format!(" in {place}")).unwrap_or_default();
    format!("{} {}{place}", blame_subject(finding, cause, summary), cause.activity)
}

/// Who is waited for, with its verb: "the main thread is", "ranks 4-7 are".
fn blame_subject(finding: &Finding, cause: &Cause, summary: &Summary) -> String {
    if let Some(culprits) = ranks::culprits(finding, cause, summary) {
        return culprits;
    }
    let slow_threads = &finding.slow_threads[..];
    let who = match slow_threads {
        [_, _, ..] if slow_threads.len() <= MOST_LINKED => {
            format!("one of threads {}", slow_threads.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
        }
        [_, _, ..] => format!("one of {} slower threads", slow_threads.len()),
        _ => place::task(&cause.place, summary).unwrap_or_else(|| "another thread".to_owned()),
    };
    format!("{who} is")
}

fn linked_account(finding: &Finding, summary: &Summary) -> String {
    let line = one_line(finding);
    if finding.harmless || finding.gain < 0.005 {
        return format!("{line}.");
    }
    let (fix, gain) = finding.gain_if_halved.map_or(("Fixing", finding.gain), |gain| ("Halving", gain));
    let advice = with_short_names(&finding.advice, finding);
    format!("{line}. {fix} that instead saves {}. {advice}", saving(gain, summary))
}
