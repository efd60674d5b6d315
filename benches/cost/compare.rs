//! Each workload alone and under each tool, in rotating order, as two Markdown tables.

use anyhow::Result;

use crate::jobs::{Jobs, MPI};
use crate::measure::{LONGEST_REPORT_S, Tool, Trial, measure};
use crate::support::interval;

/// Each with its size in a job of a minute.
const WORKLOADS: [(&str, u64); 7] = [
    ("compute", 1),
    ("ping-pong", 1),
    ("system-calls", 1),
    ("crowd", 2000),
    ("processes", 5000),
    ("deep", 1),
    (MPI, 1),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How long each job takes
    #[arg(long, default_value_t = 60.0)]
    seconds: f64,
    /// How often it is run in each way; one round gives no interval
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Run only these workloads
    #[arg(long, value_delimiter = ',', value_parser = WORKLOADS.map(|(kind, _)| kind))]
    only: Vec<String>,
    /// Those that cannot record here are left out; `alone` is a control
    #[arg(long, value_delimiter = ',', default_value = "whyslow,perf,samply")]
    tools: Vec<Tool>,
}

pub(crate) fn main(jobs: &Jobs, Arguments { seconds, rounds, only, tools }: &Arguments) -> Result<()> {
    Tool::Whyslow.check()?;
    let works = |tool: &Tool| tool.check().inspect_err(|why| eprintln!("{tool:?} is left out: {why}")).is_ok();
    let tools = Vec::from_iter([Tool::Alone].into_iter().chain(tools.iter().copied().filter(works)));
    let mut details = Vec::new();
    println!("Jobs of {seconds} s; rounds: {rounds}; means, with 95% intervals\n");
    println!(
        "| Workload | Tool | Elapsed / alone | The same, by the yardstick | Processor time with the tool's, by the yardstick | File | End to answer |\n|---|---|---|---|---|--:|--:|"
    );
    for (kind, size) in WORKLOADS
        .into_iter()
        .filter(|(kind, _)| jobs.has(kind) && (only.is_empty() || only.iter().any(|it| it == kind)))
    {
        let size = if kind == "processes" { (size as f64 * seconds / 60.0) as u64 } else { size };
        let job = jobs.sized(kind, size, *seconds)?;
        let mut arms = Vec::from_iter(tools.iter().map(|_| Vec::new()));
        for round in 0..usize::from(*rounds) {
            for arm in (0..tools.len()).map(|turn| (round + turn) % tools.len()) {
                arms[arm].push(measure(jobs, &job, tools[arm])?);
            }
        }
        for (tool, trials) in tools.iter().zip(&arms).skip(1) {
            println!("| {kind} | {} | {} |", format!("{tool:?}").to_lowercase(), against(trials, &arms[0]));
            details.extend((*tool == Tool::Whyslow).then(|| format!("| {kind} | {} |", detail(trials))));
        }
    }
    println!(
        "\n| Workload | Stated overhead | Settled, of a core | Peak memory | Kind confirmed at | Finding at |\n|---|--:|--:|--:|--:|--:|"
    );
    println!("{}", details.join("\n"));
    Ok(())
}

fn mean(trials: &[Trial], figure: impl Fn(&Trial) -> f64) -> f64 {
    trials.iter().map(figure).sum::<f64>() / trials.len() as f64
}

fn ratio(trials: &[Trial], alone: &[Trial], figure: impl Fn(&Trial) -> f64) -> String {
    let ratios = trials.iter().zip(alone).map(|(trial, alone)| (figure(trial) / figure(alone)).ln());
    if trials.len() == 1 {
        return format!("{:.3}", ratios.sum::<f64>().exp());
    }
    let [ratio, low, high] = interval(ratios).map(f64::exp);
    format!("{ratio:.3} ({low:.3} to {high:.3})")
}

fn against(trials: &[Trial], alone: &[Trial]) -> String {
    let elapsed = ratio(trials, alone, |trial| trial.elapsed_s);
    let paced = ratio(trials, alone, |trial| trial.elapsed_s / trial.yardstick_s);
    let used = ratio(trials, alone, |trial| (trial.job_cpu_s + trial.tool_cpu_s) / trial.yardstick_s);
    let file_mb = mean(trials, |trial| trial.file_mb);
    let answer_s = mean(trials, |trial| trial.answer_s);
    let bound = if trials.iter().any(|trial| trial.answer_s >= LONGEST_REPORT_S) { "over " } else { "" };
    format!("{elapsed} | {paced} | {used} | {file_mb:.1} MB | {bound}{answer_s:.2} s")
}

fn detail(trials: &[Trial]) -> String {
    let stated = mean(trials, |trial| trial.run.as_ref().map_or(f64::NAN, |run| run.view.summary.overhead.observed));
    let (settled, peak_mb) = (mean(trials, Trial::settled), trials.iter().map(Trial::peak_mb).fold(0.0, f64::max));
    let (kind_s, finding_s) =
        (mean(trials, Trial::kind_confirmed_s), mean(trials, |trial| trial.confirmed_s(|_| true)));
    format!("{:.2}% | {:.2}% | {peak_mb:.0} MB | {kind_s:.1} s | {finding_s:.1} s", 100.0 * stated, 100.0 * settled)
}
