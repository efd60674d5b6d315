//! The first lines: what ran, where its time went, and how far to trust the rest.

use std::collections::BTreeMap;

use unicode_width::UnicodeWidthStr;
use whyslow_analysis::{ranks, sound_rows};
use whyslow_consultant::{ExperimentView, Status, Summary, View};
use whyslow_store::{Ending, Run, RunInfo};

use crate::names::{self, base_name, elide, quoted, safe};
use crate::page::Tone::{Plain, Strong, Warning};
use crate::page::{Page, unbroken};
use crate::text::Medium;
use crate::words::{count, duration, exact, fine_percent, percent};

const COMMAND_COLUMNS: usize = 48;
const SMALLEST_PART: f64 = 0.01;
const MOST_PARTS: usize = 5;
const MOST_GLIMPSES: usize = 3;

pub(crate) fn write(page: &mut Page, Run { info, view }: &Run, medium: Medium) {
    let summary = &view.summary;
    let verb = match medium {
        Medium::Live => "has been watched for",
        _ if info.attached || !info.complete => "was watched for",
        _ => "ran",
    };
    let pid = info.pid.filter(|_| info.attached).map(|pid| format!(" (pid {pid})")).unwrap_or_default();
    let elapsed = unbroken(&duration(summary.elapsed_s));
    let rest = format!("{pid} {verb} {elapsed}{}{}.{}", tasks(view), breakdown(summary), cost(summary));
    page.paragraph("", &[(Strong, command(&info.command)), (Plain, rest)]);
    page.sentence("", Plain, &crate::ranks::efficiency(summary).unwrap_or_else(|| efficiency(summary)));
    page.sentence("", Warning, &crate::hosts::missing(summary).unwrap_or_default());
    if medium != Medium::Live {
        page.sentence("", Warning, &caveats(info).join(" "));
    }
}

/// Stands in for the findings. It claims no more than was measured.
pub(crate) fn no_finding(Run { info, view }: &Run, medium: Medium) -> String {
    let summary = &view.summary;
    let threshold = fine_percent(summary.threshold);
    let was_set_aside = |each: &ExperimentView| each.status == Status::Pruned && each.confirmed_at_s.is_some();
    if view.experiments.iter().any(was_set_aside) {
        return "Apart from what was pruned, no cost was confirmed that delays the job.".to_owned();
    }
    let mut text = if medium == Medium::Live {
        format!(
            "Nothing that delays the job is confirmed yet. A cost appears here once it is surely above {threshold}."
        )
    } else if summary.too_short && info.attached {
        "Too short to judge: watch it for longer.".to_owned()
    } else if summary.too_short && info.complete && matches!(info.ending, None | Some(Ending::Exited(0))) {
        "Too short to judge: give it more work, so that it runs for a few seconds.".to_owned()
    } else if summary.too_short {
        "Too short to judge.".to_owned()
    } else if !view.findings.is_empty() {
        return "No cost was confirmed that delays the job.".to_owned();
    } else if summary.ruled_out.is_empty() {
        "No verdict: too little was measured to confirm or rule out anything.".to_owned()
    } else if !view.limits.is_empty() || !summary.not_tested.is_empty() {
        format!("No cost was confirmed above the {threshold} threshold, but not everything could be seen.")
    } else {
        format!("No cost was confirmed above the {threshold} threshold. A lower --threshold looks for smaller ones.")
    };
    if let Some(glimpses) = glimpses(view) {
        text += &format!(" Seen most, though not confirmed: {glimpses}.");
    }
    text
}

pub(crate) fn command(words: &[String]) -> String {
    let Some((program, arguments)) = words.split_first() else { return "The job".to_owned() };
    let arguments: Vec<String> = arguments.iter().map(|argument| safe(&quoted(argument))).collect();
    let is_long = program.width() + arguments.iter().map(|word| 1 + word.width()).sum::<usize>() > COMMAND_COLUMNS;
    let mut line = elide(&quoted(if is_long { base_name(program) } else { program }), COMMAND_COLUMNS);
    for argument in arguments {
        if line.width() + 1 + argument.width() > COMMAND_COLUMNS {
            return line + " …";
        }
        line = format!("{line} {argument}");
    }
    line
}

fn tasks(view: &View) -> String {
    let tasks = match ranks::count(view) {
        0 => threads(&view.summary),
        1 => " on 1 rank".to_owned(),
        ranks => format!(" on {} ranks", exact(ranks.into())),
    };
    match ranks::host_count(&view.summary) {
        ..=1 => tasks,
        hosts => format!("{tasks} on {hosts} hosts"),
    }
}

fn threads(summary: &Summary) -> String {
    match (summary.threads, summary.processes) {
        (..=1, _) => String::new(),
        (threads, ..=1) => format!(" on {threads} threads"),
        (threads, processes) if threads <= processes => format!(" in {processes} processes"),
        (threads, processes) => format!(" on {threads} threads in {processes} processes"),
    }
}

fn breakdown(summary: &Summary) -> String {
    let large = summary.breakdown.iter().filter(|part| part.share >= SMALLEST_PART).take(MOST_PARTS);
    let parts: Vec<String> = large.map(|part| format!("{} {}", percent(part.share), part.activity)).collect();
    if parts.is_empty() { String::new() } else { format!(": {}", parts.join(", ")) }
}

fn efficiency(summary: &Summary) -> String {
    let Some(efficiency) = summary.efficiency.filter(|_| !summary.too_short) else { return String::new() };
    format!(
        "Its {} working threads really used {:.1} processors: load balance {}, parallel efficiency {}.",
        efficiency.threads,
        summary.processors_used,
        percent(efficiency.load_balance),
        percent(efficiency.parallel)
    )
}

fn cost(summary: &Summary) -> String {
    let (observed, budget) = (fine_percent(summary.overhead.observed), fine_percent(summary.overhead.budget));
    // Over a few milliseconds the figure is all start-up, and says nothing of what the job lost.
    if summary.too_short || summary.overhead.observed <= 0.0 {
        String::new()
    } else if summary.overhead.observed > summary.overhead.budget && observed != budget {
        format!(" Searching cost it {observed}, over the budget of {budget}.")
    } else {
        format!(" Searching cost it {observed}.")
    }
}

pub(crate) fn caveats(info: &RunInfo) -> Vec<String> {
    let ending = match info.ending {
        None | Some(Ending::Exited(0)) => None,
        Some(Ending::Exited(status)) => Some(format!("The job failed with exit status {status}.")),
        Some(Ending::Signalled(signal)) => Some(format!("The job was ended by {}.", signal_name(signal))),
    };
    let partial = match (info.complete, info.ending) {
        (true, _) => None,
        (false, Some(_)) => Some("The run was cut short, so this covers only that time."),
        (false, None) => Some("The search was cut short or is still going, so this covers only that time."),
    };
    ending.into_iter().chain(partial.map(Into::into)).collect()
}

/// Only those whose numbers are the same on every processor.
fn signal_name(signal: i32) -> String {
    let name = match signal {
        1 => "SIGHUP",
        2 => "SIGINT",
        3 => "SIGQUIT",
        4 => "SIGILL",
        6 => "SIGABRT",
        8 => "SIGFPE",
        9 => "SIGKILL",
        11 => "SIGSEGV",
        13 => "SIGPIPE",
        15 => "SIGTERM",
        _ => return format!("signal {signal}"),
    };
    name.to_owned()
}

/// The functions most often sampled while the job's end waited for them, or while they ran.
fn glimpses(view: &View) -> Option<String> {
    let mut samples = BTreeMap::<&str, u64>::new();
    for row in sound_rows(view).filter(|row| row.samples > 0 && (row.critical_s > 0.0 || row.state.is_on_processor())) {
        if let Some(frame) = row.stack.as_ref().and_then(|stack| stack.own_frame()) {
            let total = samples.entry(&frame.function.name).or_default();
            *total = total.saturating_add(row.samples);
        }
    }
    let mut ranked: Vec<_> = samples.into_iter().collect();
    ranked.sort_by_key(|&(_, samples)| std::cmp::Reverse(samples));
    let glimpse = |&(name, samples): &(&str, u64)| format!("{} ({})", names::function(name), count(samples, "sample"));
    Some(ranked.iter().take(MOST_GLIMPSES).map(glimpse).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}
