//! What whyslow costs, beside other profilers, and as jobs grow: `cargo bench --bench cost -- --help`.

mod compare;
mod jobs;
mod measure;
mod scale;
mod soak;
#[path = "../support/mod.rs"]
mod support;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    compare: compare::Arguments,
    /// Given by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true, global = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Other {
    /// Ten times the threads, processes, functions and duration; a late bottleneck; 500 MB of debug information
    Scale {
        /// How long each job takes
        #[arg(long, default_value_t = 20.0)]
        seconds: f64,
    },
    /// Fail unless memory, descriptors and the run file stay flat under changing phases and churn
    Soak {
        #[arg(long, default_value_t = 30.0)]
        minutes: f64,
    },
}

fn main() -> Result<()> {
    let Arguments { other, compare, bench: true } = Arguments::parse() else { return Ok(()) };
    let jobs = jobs::Jobs::build()?;
    match other {
        None => compare::main(&jobs, &compare),
        Some(Other::Scale { seconds }) => scale::main(&jobs, seconds),
        Some(Other::Soak { minutes }) => soak::main(&jobs, minutes),
    }
}
