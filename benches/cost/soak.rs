//! A long run of changing phases and churn, in which nothing may keep growing.

use anyhow::{Result, ensure};

use crate::jobs::{Jobs, command};
use crate::measure::{Look, Tool, measure};

const PARTS: usize = 6;
/// The last part's peak over the middle one's. Tables fill towards their caps for the first minutes.
const MOST_GROWTH: f64 = 1.15;

pub(crate) fn main(jobs: &Jobs, minutes: f64) -> Result<()> {
    let trial = measure(jobs, &command("churn", (60.0 * minutes) as u64, 1), Tool::Whyslow)?;
    let peak = |looks: &[Look]| {
        let figures: [fn(&Look) -> f64; 4] =
            [|it| it.at_s / 60.0, |it| it.resident_mb, |it| it.descriptors, |it| it.file_mb];
        figures.map(|figure| looks.iter().map(figure).fold(0.0, f64::max))
    };
    let peaks = Vec::from_iter(trial.looks.chunks(trial.looks.len().div_ceil(PARTS)).map(peak));
    println!("| Up to minute | Memory | Descriptors | Run file |\n|--:|--:|--:|--:|");
    for [minute, memory, descriptors, file] in &peaks {
        println!("| {minute:.0} | {memory:.1} MB | {descriptors} | {file:.1} MB |");
    }
    for summary in trial.run.iter().map(|run| &run.view.summary) {
        let overhead = 100.0 * summary.overhead.observed;
        println!(
            "\n{} threads and {} processes, at a stated overhead of {overhead:.2}%",
            summary.threads, summary.processes
        );
    }
    let (middle, last) = (peaks[peaks.len() / 2], peaks[peaks.len() - 1]);
    for (index, name) in [(1, "memory"), (2, "descriptors"), (3, "run file")] {
        ensure!(last[index] <= MOST_GROWTH * middle[index], "the {name} kept growing");
    }
    Ok(())
}
