//! What a contract saves the job in `examples/batching`: `cargo bench --bench batching -- --seconds 10 --rounds 3`.

mod support;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use support::interval;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/batching");
const CALIBRATION_RECORDS: f64 = 2000.0;

#[derive(Parser)]
struct Arguments {
    /// How long the job takes alone
    #[arg(long, default_value_t = 10.0)]
    seconds: f64,
    /// How often it is run in each way
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(2..))]
    rounds: u16,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Arguments { seconds, rounds, bench: true } = Arguments::parse() else { return Ok(()) };
    // /tmp may be in memory, where nothing waits for a disk.
    let folder = tempfile::tempdir_in("/var/tmp")?;
    let mut compiler = Command::new("cc");
    compiler.args(["-O2", "-g", "-o", "journal", &format!("{EXAMPLE}/journal.c")]).current_dir(&folder);
    ensure!(compiler.status().context("cannot run cc")?.success(), "cc failed");

    let records = CALIBRATION_RECORDS * seconds / run(folder.path(), false, CALIBRATION_RECORDS)?.0;
    let mut ratios = Vec::new();
    for round in 1..=rounds {
        let (alone, steered) = (run(folder.path(), false, records)?, run(folder.path(), true, records)?);
        ensure!(alone.1 == steered.1, "the job's result changed");
        println!("round {round}: {:.2} s alone, {:.2} s under the contract", alone.0, steered.0);
        ratios.push((alone.0 / steered.0).ln());
    }
    let [mean, low, high] = interval(ratios.into_iter()).map(f64::exp);
    println!("{mean:.1} times as fast (95% interval {low:.1} to {high:.1})");
    Ok(())
}

/// The elapsed seconds, and the job's output.
fn run(folder: &Path, has_contract: bool, records: f64) -> Result<(f64, Vec<u8>)> {
    let job = folder.join("journal");
    let mut command = Command::new(if has_contract { Path::new(env!("CARGO_BIN_EXE_whyslow")) } else { &job });
    if has_contract {
        command.args(["run", "--contract", &format!("{EXAMPLE}/contract.toml"), "--"]).arg(&job);
    }
    let started = Instant::now();
    let output = command.arg(format!("{records:.0}")).current_dir(folder).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok((started.elapsed().as_secs_f64(), output.stdout))
}
