//! How whyslow's time and memory grow with the job, and how soon it sees a change.

use std::fs;

use anyhow::{Result, ensure};

use crate::jobs::{Jobs, command};
use crate::measure::{Tool, Trial, measure};

const DEBUG_BYTES: u64 = 520_000_000;
const MOST_MB: f64 = 300.0;
const WATCHED_AFTER_CHANGE_S: u64 = 8;

/// Copies of one unit, with no table of addresses to find the right one by, and the job's own unit last.
const BALLAST: &str = "echo '#include <bits/stdc++.h>\n__attribute__((used)) static void ballast() {}' >ballast.cpp && \
    g++ -O1 -g -fno-eliminate-unused-debug-types -c ballast.cpp && \
    for unit in ballast jobs; do objcopy -R .debug_aranges -R .rela.debug_aranges $unit.o; done && \
    objcopy --dump-section .debug_info=info ballast.o";

pub(crate) fn main(jobs: &Jobs, seconds: f64) -> Result<()> {
    let watch = |kind, size, seconds| measure(jobs, &jobs.sized(kind, size, seconds)?, Tool::Whyslow);
    println!("| Ten times the | Processor time | Peak memory | Run file |\n|---|---|---|---|");
    for (what, kind, size) in
        [("threads", "crowd", 200), ("processes", "processes", 500), ("functions", "functions", 300)]
    {
        row(&format!("{what} ({size})"), &watch(kind, size, seconds)?, &watch(kind, 10 * size, seconds)?);
    }
    let short = watch("deep", 1, seconds / 4.0)?;
    row(&format!("duration ({:.0} s)", seconds / 4.0), &short, &watch("deep", 1, 2.5 * seconds)?);

    let change_s = 2 * seconds as u64;
    let late = measure(jobs, &command("late", change_s + WATCHED_AFTER_CHANGE_S, change_s), Tool::Whyslow)?;
    let delay_s = late.confirmed_s(|hypothesis| hypothesis == "wait/sleep") - change_s as f64;
    println!("\nA bottleneck that starts at {change_s} s is confirmed {delay_s:.1} s later.");

    jobs.shell(BALLAST)?;
    let copies = DEBUG_BYTES.div_ceil(fs::metadata(jobs.folder().join("info"))?.len());
    jobs.shell(&format!("g++ -pthread -o jobs $(yes ballast.o | head -n {copies}) jobs.o && sync"))?;
    let (size_mb, heavy) =
        (fs::metadata(jobs.folder().join("jobs"))?.len() / 1_000_000, watch("deep", 1, seconds / 4.0)?);
    let has_line = heavy.run.iter().flat_map(|run| &run.view.findings).any(|finding| finding.focus.line.is_some());
    ensure!(has_line, "no finding in the large binary has a line");
    ensure!(heavy.peak_mb() < MOST_MB, "the large binary took {:.0} MB", heavy.peak_mb());
    for (name, trial) in [("The usual binary".to_owned(), short), (format!("A binary of {size_mb} MB"), heavy)] {
        let (confirmed_s, peak_mb) = (trial.confirmed_s(|_| true), trial.peak_mb());
        println!(
            "{name}: confirmed at {confirmed_s:.1} s, with {peak_mb:.0} MB and {:.2} s of processor time.",
            trial.tool_cpu_s
        );
    }
    Ok(())
}

fn row(what: &str, small: &Trial, large: &Trial) {
    let cell = |figure: fn(&Trial) -> f64, decimals: usize, unit: &str| {
        format!("{:.decimals$} to {:.decimals$} {unit}", figure(small), figure(large))
    };
    let cells = [cell(|it| it.tool_cpu_s, 2, "s"), cell(Trial::peak_mb, 0, "MB"), cell(|it| it.file_mb, 1, "MB")];
    println!("| {what} | {} |", cells.join(" | "));
}
