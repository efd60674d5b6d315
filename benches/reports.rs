//! How long each report, export and query of a day-long run takes: `cargo bench --bench reports`.
//!
//! The run is simulated, with more threads, phases and functions than the search has room for.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use whyslow_consultant::{Consultant, Input, Settings};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{State, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};
use whyslow_store::{Run, RunFile, RunInfo};

const DAY_S: f64 = 24.0 * 3600.0;
const PHASE_S: f64 = 900.0;
const THREADS: u32 = 256;
const MOST_TIME: Duration = Duration::from_secs(1);
const MOST_HTML_BYTES: u64 = 5_000_000;
const REPEATS: usize = 3;
const EVERY_VIEW: &str = "SELECT (SELECT count(*) FROM findings), (SELECT sum(self_s) FROM functions), avg(value)
    FROM runs JOIN cells USING (run) JOIN histograms USING (run, cell)";

fn main() -> Result<()> {
    // `cargo test --all-targets` runs benchmarks too, without this.
    if !std::env::args().any(|word| word == "--bench") {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let run = simulate_a_day();
    RunFile::create(folder.path().join("day"))?.finish(&run)?;
    println!(
        "{} findings, {} experiments, {} phases, {} lanes, {} cells, {} profile rows, {} bytes",
        run.view.findings.len(),
        run.view.experiments.len(),
        run.view.phases.len(),
        run.view.lanes.len(),
        run.view.grid.cells().chain(run.view.usage.cells()).count(),
        run.view.profile.len(),
        size_of_output(&folder.path().join("day"))?,
    );
    let commands: [(&[&str], &[&str]); 4] = [
        (&["report", "day"], &["text", "json", "markdown", "html"]),
        (&["export", "day"], &["pprof", "folded", "trace", "tau", "sddf", "csv"]),
        (&["compare", "day", "day"], &["text", "json", "markdown", "html"]),
        (&["query", EVERY_VIEW, "day"], &["table"]),
    ];
    let mut misses = 0;
    for (words, formats) in commands {
        for &format in formats {
            let mut trials = (0..REPEATS).map(|_| time(folder.path(), words, format)).collect::<Result<Vec<_>>>()?;
            trials.sort();
            let (took, bytes) = trials[REPEATS / 2];
            let is_over = took >= MOST_TIME || (format == "html" && bytes >= MOST_HTML_BYTES);
            misses += usize::from(is_over);
            let verdict = if is_over { "OVER" } else { "ok" };
            println!("{:8}{format:9}{:6} ms{bytes:10} bytes  {verdict}", words[0], took.as_millis());
        }
    }
    ensure!(misses == 0, "{misses} over the limits of {MOST_TIME:?} and {MOST_HTML_BYTES} bytes of HTML");
    Ok(())
}

fn simulate_a_day() -> Run {
    let kinds = [State::User, State::Blocked(Wait::Disk), State::Allocating, State::Blocked(Wait::Sleep)];
    let step = |thread: usize, phase: usize| {
        if thread.is_multiple_of(2) {
            return Step::spend(kinds[phase % kinds.len()], &format!("main;hot_{phase}"), PHASE_S);
        }
        let callers: String = (0..12).map(|depth| format!("layer_{depth}_{};", thread % (depth + 1))).collect();
        Step::compute(&format!("main;phase_{phase};{callers}f_{phase}_{thread}"), PHASE_S)
    };
    let rounds = |thread| vec![Loop::new(u64::MAX, (0..36).map(|phase| step(thread, phase)))];
    let threads = (0..THREADS as usize).map(rounds);
    let mut host = Host::new(&Job { noise: 0.0, processors: THREADS, ..Job::new(threads) });
    // Long batches and dear samples make the day quick to simulate.
    (host.shortest_batch_s, host.sample_cost_s) = (45.0, 1e-2);
    let settings = Settings { budget: 0.02, threshold: 0.1 };
    let mut consultant = Consultant::new(settings, Catalogue::built_in(), host.capabilities());
    loop {
        consultant.poll_command().into_iter().for_each(|request| host.request(request));
        let Some(batch) = host.next_batch().filter(|batch| batch.end.as_secs_f64() <= DAY_S) else { break };
        consultant.handle(Input::Batch(batch));
        while consultant.poll_finding().is_some() {}
    }
    consultant.handle(Input::Finished);
    Run {
        info: RunInfo { command: vec!["./day".into()], complete: true, ..RunInfo::default() },
        view: consultant.view(),
    }
}

/// The elapsed time, and the bytes written.
fn time(folder: &Path, words: &[&str], format: &str) -> Result<(Duration, u64)> {
    let scratch = tempfile::tempdir_in(folder)?;
    let output = scratch.path().join("output");
    let mut command = Command::new(env!("CARGO_BIN_EXE_whyslow"));
    command.current_dir(folder).args(words).args(["--format", format, "-o"]).arg(&output);
    let started = Instant::now();
    let outcome = command.output()?;
    let took = started.elapsed();
    ensure!(outcome.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&outcome.stderr));
    Ok((took, size_of_output(&output)?))
}

fn size_of_output(path: &Path) -> Result<u64> {
    if path.is_dir() {
        fs::read_dir(path)?.map(|entry| size_of_output(&entry?.path())).sum()
    } else {
        Ok(fs::metadata(path)?.len())
    }
}
