//! What a search costs a job of small MPI messages: `cargo bench --bench messages -- --rounds 10`.
//!
//! Each round runs the job in every way, in rotating order. The job measures its own slowdown; see `undisturbed.h`.

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use support::interval;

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
    /// Another C program for two ranks, which calls MPI_Sendrecv_replace in runs of 32 or a multiple
    #[arg(long)]
    source: Option<PathBuf>,
    /// The program's argument; that of the benchmark's own is its number of steps, of about 0.5 ms each
    #[arg(long, default_value = "6000")]
    argument: String,
    /// How often it is run in each way
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(2..))]
    rounds: u16,
    /// Which MPI, as Debian's commands end
    #[arg(long, default_value = "openmpi", value_parser = ["openmpi", "mpich"])]
    mpi: String,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Trial {
    /// In units of the undisturbed time.
    time: f64,
    /// The part of the messages that the layer could sample.
    awake: Option<f64>,
}

fn main() -> Result<()> {
    let Arguments { source, argument, rounds, mpi, bench: true } = Arguments::parse() else { return Ok(()) };
    let (folder, own) = (tempfile::tempdir()?, Path::new(env!("CARGO_MANIFEST_DIR")).join("benches"));
    let compiler = format!("mpicc.{mpi}");
    let mut build = Command::new(&compiler);
    build.args(["-O2", "-g", "-include"]).arg(own.join("undisturbed.h")).arg("-o").arg(folder.path().join("job"));
    let built = build.arg(source.unwrap_or_else(|| own.join("messages.c"))).status();
    ensure!(built.with_context(|| format!("cannot run {compiler}"))?.success(), "{compiler} failed");

    let mut trials: [Vec<Trial>; ARMS.len()] = Default::default();
    for round in 0..usize::from(rounds) {
        eprintln!("round {} of {rounds}", round + 1);
        for arm in (0..ARMS.len()).map(|turn| (round + turn) % ARMS.len()) {
            trials[arm].push(run(folder.path(), &mpi, ARMS[arm].1, &argument)?);
        }
    }

    println!("{rounds} rounds on {mpi}; the job's time over that alone, with 95% intervals");
    for ((label, _), arm) in ARMS.iter().zip(&trials).skip(1) {
        let ratios = arm.iter().zip(&trials[0]).map(|(trial, alone)| (trial.time / alone.time).ln());
        let [mean, low, high] = interval(ratios).map(f64::exp);
        let awake = arm.iter().filter_map(|trial| trial.awake).reduce(f64::min);
        let awake = awake.map(|part| format!("  awake for at least {:.1}% of the messages", 100.0 * part));
        println!("{label:16}{mean:.4} ({low:.4} to {high:.4}){}", awake.unwrap_or_default());
    }
    Ok(())
}

fn run(folder: &Path, mpi: &str, options: Option<&[&str]>, argument: &str) -> Result<Trial> {
    let (launcher, run_file) = (format!("mpirun.{mpi}"), folder.join("run"));
    let mut command = Command::new(if options.is_some() { env!("CARGO_BIN_EXE_whyslow") } else { &launcher });
    if let Some(options) = options {
        command.args(["run", "-o", "run"]).args(options).args(["--", &launcher]);
    }
    command.args(["-n", "2", "./job", argument]);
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
    let said = String::from_utf8(output.stdout)?;
    let figures = |line: &str| Vec::from_iter(line.split(' ').flat_map(str::parse::<f64>)).try_into().ok();
    let [elapsed_s, _, _, undisturbed_s]: [f64; 4] =
        said.lines().find_map(figures).context("the job printed no times")?;
    Ok(Trial { time: elapsed_s / undisturbed_s, awake })
}
