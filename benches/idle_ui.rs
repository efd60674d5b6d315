//! What the terminal UI costs while nobody touches it: `cargo bench --bench idle_ui`.
//!
//! The real binary runs in a pty, and the processor time of all its threads is read before and after.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/whyslow/pty.rs"]
mod pty;

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use nix::time::{clock_getcpuclockid, clock_gettime};

use crate::pty::Pty;

const WHYSLOW: &str = env!("CARGO_BIN_EXE_whyslow");
/// Leaves out the first reading of symbols.
const WARM_UP: Duration = Duration::from_secs(3);
const TARGET: f64 = 0.01;

#[derive(Parser)]
struct Arguments {
    /// How long to measure each case
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// Be the job, until the file `stop` exists
    #[arg(long, hide = true)]
    job: bool,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if arguments.job {
        while !Path::new("stop").exists() {
            black_box(
                (0..10_000_000u64).fold(1u64, |state, step| black_box(state.wrapping_mul(31).wrapping_add(step))),
            );
        }
    } else if arguments.bench {
        measure_all(Duration::from_secs(arguments.seconds))?;
    }
    Ok(())
}

fn measure_all(length: Duration) -> Result<()> {
    let (folder, this) = (tempfile::tempdir()?, std::env::current_exe()?);
    let job = ["--", &this.to_string_lossy(), "--job"].map(str::to_owned);
    let start = |words: &[&str], job: &[String]| {
        Pty::start(Pty::command(WHYSLOW).args(words).args(job).current_dir(&folder), 140, 40)
    };
    println!("Share of one core over {} s, at 140x40; the job computes on one thread", length.as_secs());
    let measure = |label: &str, pty: &Pty, has_ui: bool| -> Result<f64> {
        let share = share_of_core(pty, length)?;
        ensure!(pty.screen().alternate_screen() == has_ui, "{label}: {}", pty.screen().contents());
        println!("{label:36}{:.3}%", 100.0 * share);
        Ok(share)
    };

    let unattended = start(&["run", "-o", "plain.whyslow"], &job);
    let search = measure("run", &unattended, false)?;
    let following = measure("watch, following it", &start(&["watch", "plain.whyslow"], &[]), true)?;
    drop(unattended);

    let attended = start(&["run", "--tui", "-o", "shown.whyslow"], &job);
    let live = measure("run --tui, search included", &attended, true)?;
    println!("{:36}{:.3}%", "  more than without --tui", 100.0 * (live - search));
    fs::write(folder.path().join("stop"), "")?;
    let ended = measure("run --tui, after the job's end", &attended, true)?;
    let finished = measure("watch, on the finished run", &start(&["watch", "shown.whyslow"], &[]), true)?;
    ensure!([following, live, ended, finished].iter().all(|&share| share < TARGET), "the UI took over 1%");
    Ok(())
}

fn share_of_core(pty: &Pty, length: Duration) -> Result<f64> {
    let spent = || clock_getcpuclockid(pty.leader()).and_then(clock_gettime).map(Duration::from);
    pty.idle(WARM_UP);
    let (before, started) = (spent()?, Instant::now());
    pty.idle(length);
    Ok((spent()? - before).div_duration_f64(started.elapsed()))
}
