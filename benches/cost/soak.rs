//! A long run of changing phases and churn, in which nothing may keep growing.

use anyhow::{Result, ensure};

use crate::jobs::{Jobs, command};
use crate::measure::{Look, Tool, measure};

const PARTS: usize = 6;
/// From the middle part to the last. Tables fill towards their caps for the first minutes.
const MOST_GROWTH: f64 = 1.2;

pub(crate) fn main(jobs: &Jobs, minutes: f64) -> Result<()> {
    let trial = measure(jobs, &command("churn", (60.0 * minutes) as u64, 1), Tool::Whyslow)?;
    let parts = Vec::from_iter(trial.looks.chunks(trial.looks.len().div_ceil(PARTS)).map(figures));
    println!("| Up to minute | Memory | Fewest descriptors | Most | Run file |\n|--:|--:|--:|--:|--:|");
    for [minute, memory, fewest, most, file] in &parts {
        println!("| {minute:.0} | {memory:.1} MB | {fewest} | {most} | {file:.1} MB |");
    }
    for summary in trial.run.iter().map(|run| &run.view.summary) {
        let (threads, processes, overhead) = (summary.threads, summary.processes, 100.0 * summary.overhead.observed);
        println!("\n{threads} threads and {processes} processes, at a stated overhead of {overhead:.2}%");
    }
    let (middle, last) = (parts[parts.len() / 2], parts[parts.len() - 1]);
    for (index, name) in [(1, "memory"), (2, "descriptors"), (4, "run file")] {
        ensure!(last[index] <= MOST_GROWTH * middle[index], "the {name} kept growing");
    }
    Ok(())
}

/// The most descriptors follow the job's threads and what is being measured. A leak would raise the fewest.
fn figures(looks: &[Look]) -> [f64; 5] {
    let most = |figure: fn(&Look) -> f64| looks.iter().map(figure).fold(0.0, f64::max);
    let mut descriptors = Vec::from_iter(looks.iter().map(|look| look.descriptors));
    descriptors.sort_by(f64::total_cmp);
    // The very fewest are those of whyslow's start and end.
    let fewest = descriptors[descriptors.len() / 10];
    [most(|it| it.at_s / 60.0), most(|it| it.resident_mb), fewest, most(|it| it.descriptors), most(|it| it.file_mb)]
}
