//! What a search costs a job of small MPI messages: `cargo bench --bench messages -- --seconds 5 --rounds 10`.
//!
//! Each round runs the job in every way, in rotating order. The job times itself, without MPI's start and end.

mod support;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use support::interval;

const WORK_S: f64 = 200e-6;
const CALIBRATION_STEPS: u64 = 200_000_000;
const CALIBRATION_ROUNDS: u64 = 500;

/// Each with whyslow's options, if it is watched.
const ARMS: [(&str, Option<&[&str]>); 5] = [
    ("alone", None),
    ("alone again", None),
    ("default search", Some(&[])),
    ("--messages", Some(&["--messages"])),
    ("--messages=all", Some(&["--messages=all"])),
];

#[derive(Parser)]
struct Arguments {
    /// How long the job runs
    #[arg(long, default_value_t = 5.0)]
    seconds: f64,
    /// How often it is run in each way
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(2..))]
    rounds: u16,
    /// Which MPI, as Debian's commands end
    #[arg(long, default_value = "openmpi", value_parser = ["openmpi", "mpich"])]
    mpi: String,
    /// Let the job measure its own slowdown, which is far less noisy than its elapsed time
    #[arg(long)]
    inside: bool,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Trial {
    /// In seconds or, from inside, in units of the undisturbed time.
    time: f64,
    /// The part of the messages that the layer could sample.
    awake: Option<f64>,
}

fn main() -> Result<()> {
    let Arguments { seconds, rounds, mpi, inside, bench: true } = Arguments::parse() else { return Ok(()) };
    let folder = tempfile::tempdir()?;
    let build = |source: &str| {
        fs::write(folder.path().join("job.c"), source)?;
        let compiler = format!("mpicc.{mpi}");
        let built = Command::new(&compiler).args(["-O2", "-g", "-o", "job", "job.c"]).current_dir(&folder).status();
        ensure!(built.with_context(|| format!("cannot run {compiler}"))?.success(), "{compiler} failed");
        Ok(())
    };
    build(include_str!("messages.c"))?;

    let run = |options, size| run(folder.path(), &mpi, options, size);
    let steps = (CALIBRATION_STEPS as f64 * WORK_S / run(None, [0, CALIBRATION_STEPS])?.time) as u64;
    let swaps = (CALIBRATION_ROUNDS as f64 * seconds / run(None, [CALIBRATION_ROUNDS, steps])?.time) as u64;
    if inside {
        build(include_str!("messages_inside.c"))?;
    }
    let mut trials: [Vec<Trial>; ARMS.len()] = Default::default();
    for round in 0..usize::from(rounds) {
        eprintln!("round {} of {rounds}", round + 1);
        for arm in (0..ARMS.len()).map(|turn| (round + turn) % ARMS.len()) {
            trials[arm].push(run(ARMS[arm].1, [swaps.max(1), steps])?);
        }
    }

    let what = if inside { "time in MPI, from inside," } else { "elapsed time" };
    println!("{rounds} rounds of a {seconds} s job on {mpi}; {what} over that alone, with 95% intervals");
    for ((label, _), arm) in ARMS.iter().zip(&trials).skip(1) {
        let ratios = arm.iter().zip(&trials[0]).map(|(trial, alone)| (trial.time / alone.time).ln());
        let [mean, low, high] = interval(ratios).map(f64::exp);
        let awake = arm.iter().filter_map(|trial| trial.awake).reduce(f64::min);
        let awake = awake.map(|part| format!("  awake for at least {:.1}% of the messages", 100.0 * part));
        println!("{label:16}{mean:.4} ({low:.4} to {high:.4}){}", awake.unwrap_or_default());
    }
    Ok(())
}

fn run(folder: &Path, mpi: &str, options: Option<&[&str]>, size: [u64; 2]) -> Result<Trial> {
    let (launcher, run_file) = (format!("mpirun.{mpi}"), folder.join("run"));
    let mut command = Command::new(if options.is_some() { env!("CARGO_BIN_EXE_whyslow") } else { &launcher });
    if let Some(options) = options {
        command.args(["run", "-o", "run"]).args(options).args(["--", &launcher]);
    }
    command.args(["-n", "2", "./job"]).args(size.map(|figure| figure.to_string()));
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    let output = command.current_dir(folder).stdin(Stdio::null()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut awake = None;
    if let Some(options) = options {
        let messages = whyslow_store::load(&run_file)?.view.messages.filter(|view| view.total.timing.is_some());
        ensure!(messages.is_some() != options.is_empty(), "{options:?} paired no messages");
        awake = messages.map(|view| 1.0 - view.dormant.messages as f64 / view.sent.messages as f64);
        fs::remove_file(run_file)?;
    }
    Ok(Trial { time: String::from_utf8(output.stdout)?.split_whitespace().next().unwrap_or_default().parse()?, awake })
}
