//! `whyslow compare`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use whyslow_analysis::compare::{Comparison, Part, Side};
use whyslow_analysis::ranks;
use whyslow_consultant::View;
use whyslow_metrics::LaneId;
use whyslow_report::compare;
use whyslow_report::names::safe;
use whyslow_report::words::duration;

use super::form::{Form, Format};
use crate::options;

const MOST_LISTED: usize = 40;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("other").required(true).args(["after", "threads", "phases", "ranks"]))]
#[command(override_usage = "whyslow compare [OPTIONS] <BEFORE> <AFTER>\n       \
    whyslow compare [OPTIONS] <RUN> <--threads|--phases|--ranks> <A> <B>")]
pub(crate) struct Arguments {
    /// The .whyslow file from before the change, or the one run whose parts to compare
    before: PathBuf,
    /// The .whyslow file from after the change
    after: Option<PathBuf>,
    /// Compare two threads of one run, each given by its id or name
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set)]
    threads: Vec<String>,
    /// Compare two phases of one run, by share. The first phase is 1
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set)]
    phases: Vec<String>,
    /// Compare two MPI ranks of one run
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set)]
    ranks: Vec<u32>,
    /// How much identical runs may differ on a quiet machine [default: 10]
    #[arg(long, value_name = "PERCENT", value_parser = options::fraction)]
    noise: Option<f64>,
    #[command(flatten)]
    form: Form,
}

pub(crate) fn main(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let before = whyslow_store::load(&arguments.before)?;
    let after = arguments.after.as_deref().map(whyslow_store::load).transpose()?;
    let view = &before.view;
    let [first, second] = match (&arguments.threads[..], &arguments.phases[..], &arguments.ranks[..]) {
        ([first, second], ..) => [thread(view, first)?, thread(view, second)?],
        (_, [first, second], _) => [phase(view, first)?, phase(view, second)?],
        (.., [first, second]) => [rank(view, *first)?, rank(view, *second)?],
        _ => [Part::Whole; 2],
    };
    let sides = [Side::new(&before, first), Side::new(after.as_ref().unwrap_or(&before), second)];
    let comparison = Comparison::new(sides, arguments.noise.unwrap_or(whyslow_analysis::compare::USUAL_NOISE));
    arguments.form.write(|format, layout| match format {
        Format::Text => compare::text(&comparison, layout),
        Format::Json => compare::json(&comparison),
        Format::Markdown => compare::markdown(&comparison),
        Format::Html => compare::html(&comparison),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn thread(view: &View, wanted: &str) -> anyhow::Result<Part> {
    let lanes = (0..=u16::MAX).map(LaneId).zip(&view.lanes);
    let threads: Vec<(LaneId, u32, &str)> =
        lanes.filter_map(|(id, lane)| Some((id, lane.tid?, lane.thread.as_deref().unwrap_or(&lane.process)))).collect();
    let listed =
        |threads: &[(LaneId, u32, &str)]| list(threads.iter().map(|(_, tid, name)| format!("{tid} ({})", safe(name))));
    // An exec keeps the id, and the later program is the one that was meant.
    let by_id = threads.iter().rfind(|(_, tid, _)| wanted.parse() == Ok(*tid));
    let by_name: Vec<_> = threads.iter().copied().filter(|(.., name)| *name == wanted).collect();
    match (by_id, &by_name[..]) {
        (Some((lane, ..)), _) | (None, [(lane, ..)]) => Ok(Part::Thread(*lane)),
        (None, []) => bail!(
            "this run has no thread {} (brief and idle ones are not kept apart); it has {}",
            safe(wanted),
            listed(&threads)
        ),
        (None, _) => bail!("several threads are named {}; give one of the ids {}", safe(wanted), listed(&by_name)),
    }
}

fn rank(view: &View, wanted: u32) -> anyhow::Result<Part> {
    match ranks::all(view) {
        all if all.contains(wanted) => Ok(Part::Rank(wanted)),
        all if all.is_empty() => bail!("this run has no ranks; compare two of its threads with --threads"),
        all => bail!("this run has no rank {wanted}; it has {}", all.label()),
    }
}

fn phase(view: &View, wanted: &str) -> anyhow::Result<Part> {
    let phases = view.phases.iter().filter_map(|phase| Some((phase.id, u64::from(phase.id) + 1, phase.spans.first()?)));
    if let Some((id, ..)) = phases.clone().find(|(_, number, _)| wanted.parse() == Ok(*number)) {
        return Ok(Part::Phase(id));
    }
    let known = phases.map(|(_, number, [start, _])| format!("{number} (from {})", duration(*start)));
    bail!("this run has no phase {}; it has {}", safe(wanted), list(known))
}

fn list(mut items: impl Iterator<Item = String>) -> String {
    let listed = items.by_ref().take(MOST_LISTED).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 if listed.is_empty() => "none".to_owned(),
        0 => listed,
        rest => format!("{listed} and {rest} more"),
    }
}
