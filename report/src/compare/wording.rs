//! What a comparison says, whatever the format.

use whyslow_analysis::compare::{Basis, Change, Comparison, Difference, Doubt, FindingChange, Part, Side};
use whyslow_analysis::ranks;
use whyslow_store::RunInfo;

use crate::names::{self, elide, quoted, safe};
use crate::opening;
use crate::page::Tone;
use crate::words::{count, duration, percent};

const TITLE_COLUMNS: usize = 120;
const COMMAND_COLUMNS: usize = 200;
/// A smaller loss to the machine's other work is not worth a warning.
const BUSY_SHARE: f64 = 0.05;

/// Its text holds no control characters, but may hold markup.
pub(super) struct Told {
    pub(super) headline: String,
    pub(super) prediction: String,
    pub(super) caveats: Vec<String>,
    pub(super) columns: [String; 2],
    pub(super) findings: Vec<Entry>,
    pub(super) functions_heading: &'static str,
    pub(super) functions: Vec<Entry>,
    pub(super) margin: String,
}

pub(super) struct Entry {
    pub(super) label: &'static str,
    pub(super) tone: Tone,
    pub(super) title: String,
    pub(super) costs: [String; 2],
    pub(super) remark: String,
}

impl Told {
    pub(super) fn of(comparison: &Comparison) -> Self {
        let [before, after] = &comparison.sides;
        let columns = [name(before, "Before"), name(after, "After")];
        let findings = comparison.findings.iter().map(|each| {
            entry(elide(&each.finding.title, TITLE_COLUMNS), &each.difference, remark(each, comparison.basis))
        });
        let functions = comparison.functions.iter().map(|each| {
            let title = format!("{}{}", names::function(each.name), if each.waiting { " (waiting)" } else { "" });
            entry(title, &each.difference, String::new())
        });
        Self {
            headline: headline(comparison, &columns),
            prediction: prediction(comparison),
            caveats: caveats(comparison),
            findings: findings.collect(),
            functions_heading: if comparison.is_within_run() {
                "Functions that differ most"
            } else {
                "Functions that changed most"
            },
            functions: functions.collect(),
            margin: format!(
                "Costs are thread time, compared {}. A change must exceed a margin: sampling error, and {} for \
                 variation between runs ({} for the allocator, the kernel, and waits other than sleep).",
                if comparison.basis == Basis::Seconds { "in seconds" } else { "by share" },
                percent(comparison.noise),
                percent(2.0 * comparison.noise),
            ),
            columns,
        }
    }
}

fn name(side: &Side, of_run: &str) -> String {
    match side.part {
        Part::Whole => of_run.to_owned(),
        Part::Thread(_) => side.tid().map_or("Thread".to_owned(), |tid| format!("Thread {tid}")),
        Part::Rank(rank) => format!("Rank {rank}"),
        Part::Phase(id) => format!("Phase {}", u64::from(id) + 1),
    }
}

fn label(change: Change) -> (&'static str, Tone) {
    match change {
        Change::Fixed => ("Fixed", Tone::Saving),
        Change::Better => ("Better", Tone::Saving),
        Change::New => ("New", Tone::Warning),
        Change::Worse => ("Worse", Tone::Warning),
        Change::Less => ("Less", Tone::Strong),
        Change::More => ("More", Tone::Strong),
        Change::CannotTell => ("Cannot tell", Tone::Strong),
        Change::Unchanged => ("Unchanged", Tone::Strong),
    }
}

fn entry(title: String, difference: &Difference, remark: String) -> Entry {
    let (label, tone) = label(difference.change);
    let costs = [0, 1].map(|side| match (difference.seconds[side], difference.shares[side]) {
        (Some(seconds), Some(share)) => format!("{} ({})", duration(seconds), percent(share)),
        (Some(seconds), None) => duration(seconds),
        (None, _) => "unknown".to_owned(),
    });
    Entry { label, tone, title, costs, remark }
}

fn remark(each: &FindingChange, basis: Basis) -> String {
    let Difference { change, doubt, margin, .. } = each.difference;
    let margin = if basis == Basis::Seconds { duration(margin) } else { percent(margin) };
    let reason = match doubt {
        Some(Doubt::TooShort) => "A run was too short to judge.",
        Some(Doubt::Unmeasurable) => "One run could not measure it.",
        Some(Doubt::Pruned) => "It was pruned from one search.",
        Some(Doubt::NoStacks) => "Too much of the time has no stack.",
        Some(Doubt::Stripped) => "Names in stripped code change with each build; keep the symbols.",
        Some(Doubt::Moved) => "About as much time appears under another name, so it may be renamed or inlined.",
        Some(Doubt::BusyMachine) => "Waiting for a processor could make or hide a difference.",
        Some(Doubt::FewSamples) => return format!("The margin of {margin} is too wide; longer runs would narrow it."),
        Some(Doubt::Partial) | None => "",
    };
    match (change, each.predicted_s, each.listed) {
        (Change::Fixed | Change::Better, Some(predicted_s), _) => {
            format!("Removing it was predicted to save {}.", duration(predicted_s))
        }
        (Change::Unchanged, _, [false, true]) => format!("Within the margin of {margin}, though only now a finding."),
        (Change::Unchanged, _, [true, false]) => format!("Within the margin of {margin}, though no longer a finding."),
        (Change::Unchanged, ..) => format!("Within the margin of {margin}."),
        _ => reason.to_owned(),
    }
}

/// Such as "1 finding fixed, 2 worse", or nothing.
fn tally(comparison: &Comparison) -> Option<String> {
    let changed: Vec<Change> = comparison.findings.iter().map(|each| each.difference.change).collect();
    let runs = changed.chunk_by(|a, b| a == b).filter(|run| run[0].is_change()).enumerate();
    let parts = runs.map(|(index, run)| {
        let number = if index == 0 { count(run.len() as u64, "finding") } else { run.len().to_string() };
        let word = match run[0] {
            Change::Less => "smaller",
            Change::More => "larger",
            change => label(change).0,
        };
        format!("{number} {}", word.to_lowercase())
    });
    parts.reduce(|list, part| format!("{list}, {part}"))
}

fn headline(comparison: &Comparison, [first, second]: &[String; 2]) -> String {
    let [before_s, after_s] = comparison.sides.each_ref().map(|side| side.duration_s);
    let (before, after) = (duration(before_s), duration(after_s));
    let is_doubtful = comparison.sides.iter().any(Side::is_too_short)
        || comparison.findings.iter().any(|each| each.difference.change == Change::CannotTell);
    let tally = tally(comparison).or_else(|| {
        let functions = count(comparison.functions.len() as u64, "function");
        let verb = if comparison.is_within_run() { "with a different cost" } else { "changed" };
        (!comparison.functions.is_empty()).then(|| format!("{functions} {verb}"))
    });
    let details = tally.as_ref().map(|tally| format!("; {tally}")).unwrap_or_default();
    if comparison.is_within_run() {
        let verdict =
            tally.unwrap_or_else(|| if is_doubtful { "no cost surely differs" } else { "no cost differs" }.into());
        return format!("{second} ({after}) against {} ({before}): {verdict}.", first.to_lowercase());
    }
    let by = percent((after_s - before_s).abs() / before_s);
    let times = format!("{before} → {after}");
    match (comparison.elapsed.change, comparison.elapsed.doubt) {
        (_, Some(Doubt::Partial)) => match tally {
            Some(tally) => format!("Cannot tell whether it is faster; by share, {tally}."),
            None => "Cannot tell whether it is faster; no share surely changed.".to_owned(),
        },
        (_, Some(_)) => format!("Cannot tell whether it is faster, as processors were busy: {times}{details}."),
        (Change::Better, _) => format!("Faster: {times}, {by} less time{details}."),
        (Change::Worse, _) => format!("Slower: {times}, {by} more time{details}."),
        _ if tally.is_some() => format!("No faster or slower: {times} is within noise{details}."),
        _ if is_doubtful => format!("Nothing changed that can be told: {times} is within noise."),
        _ => format!("Nothing changed: {times} is within noise."),
    }
}

/// Gains overlap, so they are not added up.
fn prediction(comparison: &Comparison) -> String {
    let improved =
        comparison.findings.iter().filter(|it| matches!(it.difference.change, Change::Fixed | Change::Better));
    let predictions: Vec<f64> = improved.filter_map(|each| each.predicted_s).collect();
    let Some((predicted_s, achieved_s)) = predictions.iter().copied().reduce(f64::max).zip(comparison.achieved_s())
    else {
        return String::new();
    };
    let gain = |seconds: f64| format!("{} ({})", duration(seconds), percent(seconds / comparison.sides[0].duration_s));
    let achieved = match comparison.elapsed.change {
        Change::Better => gain(achieved_s),
        Change::Worse => "a loss".to_owned(),
        Change::CannotTell => "unknown, because of the load".to_owned(),
        _ => "none that stands out from noise".to_owned(),
    };
    let which = if predictions.len() == 1 { "the cost" } else { "the largest cost" };
    format!("Predicted gain: {} if {which} vanished. Achieved: {achieved}.", gain(predicted_s))
}

fn caveats(comparison: &Comparison) -> Vec<String> {
    let [before, after] = comparison.sides.each_ref().map(|side| &side.run.info);
    let mut caveats = Vec::new();
    if before.command != after.command {
        caveats.push(format!("The commands differ: {} before, and {} after.", command(before), command(after)));
    }
    if before.host != after.host {
        caveats.push(format!("The machines differ: {} before, and {} after.", safe(&before.host), safe(&after.host)));
    }
    caveats.extend(rank_caveats(comparison));
    let names = if comparison.is_within_run() { &["The run"][..] } else { &["Before", "After"] };
    for (side, name) in comparison.sides.iter().zip(names) {
        let mut notes = opening::caveats(&side.run.info);
        if side.run.info.attached {
            notes.push("The search was attached to a running job, and saw only a part of it.".to_owned());
        }
        if side.run.view.summary.too_short {
            notes.push("It was too short for findings.".to_owned());
        }
        if !comparison.is_within_run() && side.machine_s > BUSY_SHARE * side.duration_s {
            notes.push(format!("It lost {} waiting for a processor or stopped.", duration(side.machine_s)));
        }
        caveats.extend((!notes.is_empty()).then(|| format!("{name}: {}", notes.join(" "))));
    }
    caveats
}

fn rank_caveats(comparison: &Comparison) -> Vec<String> {
    let folding = |side: &Side| {
        let Part::Rank(rank) = side.part else { return None };
        let latest = side.run.view.lanes.iter().rfind(|lane| lane.ranks.contains(rank))?;
        let label = (latest.ranks.count() > 1).then(|| latest.ranks.label())?;
        Some(format!("Rank {rank} has the mean of {label}, which behaved alike and were not kept apart."))
    };
    let [before, after] = comparison.sides.each_ref().map(|side| ranks::count(&side.run.view));
    let counts = (before != after)
        .then(|| format!("The ranks differ: {before} before, and {after} after. Costs are summed over all of them."));
    comparison.sides.iter().filter_map(folding).chain(counts).collect()
}

fn command(info: &RunInfo) -> String {
    let words: Vec<String> = info.command.iter().map(|word| quoted(word)).collect();
    elide(&words.join(" "), COMMAND_COLUMNS)
}
