//! What a search costs a compute-bound job: `cargo bench --bench overhead -- --seconds 60 --pairs 5`.
//!
//! Identical runs can differ by more than the cost, so the job is run alone, watched, and alone again as a control,
//! in rotating order. The job also reads the clock all the time and adds up its gaps, which is far less noisy.

mod support;

use std::hint::black_box;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};
use support::interval;

/// A round takes a fraction of this, so a longer one was interrupted.
const SHORTEST_GAP: Duration = Duration::from_micros(2);
const CALIBRATION_ROUNDS: u64 = 3_000_000;

#[derive(Parser)]
struct Arguments {
    /// How long the job computes
    #[arg(long, default_value_t = 60.0)]
    seconds: f64,
    /// How many watched runs to compare with runs alone
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(2..))]
    pairs: u16,
    /// Be the job, for this many rounds
    #[arg(long, hide = true)]
    job: Option<u64>,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

/// What the job says of itself.
#[derive(Serialize, Deserialize)]
struct Job {
    elapsed_s: f64,
    cpu_s: f64,
    stolen_s: f64,
    ended: SystemTime,
}

struct Trial {
    job: Job,
    elapsed_s: f64,
    /// Of whyslow and its helpers.
    other_cpu_s: f64,
    after_job_s: f64,
    stated_overhead: Option<f64>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(rounds) = arguments.job {
        println!("{}", serde_json::to_string(&compute(rounds)?)?);
    } else if arguments.bench {
        let rounds = (CALIBRATION_ROUNDS as f64 * arguments.seconds / compute(CALIBRATION_ROUNDS)?.cpu_s) as u64;
        let mut arms: [Vec<Trial>; 3] = Default::default();
        for pair in 0..usize::from(arguments.pairs) {
            eprintln!("pair {} of {}", pair + 1, arguments.pairs);
            for arm in (0..arms.len()).map(|turn| (pair + turn) % 3) {
                arms[arm].push(run(rounds, arm == 1)?);
            }
        }
        let [alone, watched, control] = &arms;
        print_results(alone, watched, control)?;
    }
    Ok(())
}

fn compute(rounds: u64) -> Result<Job> {
    let started = Instant::now();
    let (mut last, mut stolen, mut state) = (started, Duration::ZERO, 1u64);
    for _ in 0..rounds {
        for step in 0..100 {
            state = black_box(state.wrapping_mul(31).wrapping_add(step));
        }
        let now = Instant::now();
        if now - last > SHORTEST_GAP {
            stolen += now - last;
        }
        last = now;
    }
    Ok(Job {
        elapsed_s: started.elapsed().as_secs_f64(),
        cpu_s: cpu_seconds(UsageWho::RUSAGE_SELF)?,
        stolen_s: stolen.as_secs_f64(),
        ended: SystemTime::now(),
    })
}

fn cpu_seconds(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

fn run(rounds: u64, watched: bool) -> Result<Trial> {
    let (folder, this) = (tempfile::tempdir()?, env::current_exe()?);
    let mut command = Command::new(if watched { env!("CARGO_BIN_EXE_whyslow").as_ref() } else { this.as_path() });
    if watched {
        command.args(["run", "--json", "report.json", "--"]).arg(&this);
    }
    command.args(["--job", &rounds.to_string()]).current_dir(&folder).stdin(Stdio::null());
    let (cpu_before, started) = (cpu_seconds(UsageWho::RUSAGE_CHILDREN)?, Instant::now());
    let output = command.output()?;
    let (elapsed_s, ended) = (started.elapsed().as_secs_f64(), SystemTime::now());
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let job: Job = serde_json::from_slice(&output.stdout)?;
    let stated_overhead = || -> Result<f64> {
        let report: serde_json::Value = serde_json::from_slice(&fs::read(folder.path().join("report.json"))?)?;
        ensure!(report["findings"][0]["hypothesis"] == "cpu", "the search missed the job's computing: {report:#}");
        report["overhead"]["observed"].as_f64().context("the report states no overhead")
    };
    Ok(Trial {
        elapsed_s,
        other_cpu_s: cpu_seconds(UsageWho::RUSAGE_CHILDREN)? - cpu_before - job.cpu_s,
        after_job_s: ended.duration_since(job.ended)?.as_secs_f64(),
        stated_overhead: watched.then(stated_overhead).transpose()?,
        job,
    })
}

fn print_results(alone: &[Trial], watched: &[Trial], control: &[Trial]) -> Result<()> {
    let against_alone = |arm: &[Trial], compare: &dyn Fn(&Trial, &Trial) -> f64| {
        interval(arm.iter().zip(alone).map(|(trial, alone)| compare(trial, alone)))
    };
    let ratio = |arm| {
        let [mean, low, high] =
            against_alone(arm, &|trial, alone| (trial.elapsed_s / alone.elapsed_s).ln()).map(f64::exp);
        format!("{mean:.4} ({low:.4} to {high:.4})")
    };
    let percent = |shares: [f64; 3]| {
        let [mean, low, high] = shares.map(|share| 100.0 * share);
        format!("{mean:.3}% ({low:.3} to {high:.3})")
    };
    let stolen = |trial: &Trial, alone: &Trial| (trial.job.stolen_s - alone.job.stolen_s) / alone.job.elapsed_s;
    let own_cpu = |trial: &Trial, alone: &Trial| trial.other_cpu_s / alone.job.elapsed_s;
    let longest_wait = watched.iter().map(|trial| trial.after_job_s).fold(0.0, f64::max);
    let peak_kib = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss();

    let job_s = interval(alone.iter().map(|trial| trial.elapsed_s))[0];
    println!("{} pairs of a {job_s:.1} s job; means, with 95% intervals", alone.len());
    for (label, figure) in [
        ("elapsed, watched / alone", ratio(watched)),
        ("elapsed, control / alone", ratio(control)),
        ("time stolen from the job", percent(against_alone(watched, &stolen))),
        ("  the same for the control", percent(against_alone(control, &stolen))),
        ("whyslow's processor time", percent(against_alone(watched, &own_cpu))),
        ("stolen + whyslow's time", percent(against_alone(watched, &|a, b| stolen(a, b) + own_cpu(a, b)))),
        ("overhead that whyslow states", percent(interval(watched.iter().filter_map(|trial| trial.stated_overhead)))),
        ("peak resident memory", format!("{:.1} MB", peak_kib as f64 * 1024.0 / 1e6)),
        ("job's end to report, longest", format!("{longest_wait:.3} s")),
    ] {
        println!("{label:30}{figure}");
    }
    Ok(())
}
