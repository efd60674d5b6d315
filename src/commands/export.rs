//! `whyslow export`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;

use crate::console;
use crate::destination::{self, Destination};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The .whyslow file that `run` or `attach` saved, or is still saving
    run: PathBuf,
    /// The format to write
    #[arg(long, value_enum)]
    format: Format,
    /// The file to write or replace; for tau, a new or empty folder [default: standard output; for tau, RUN.tau]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Stacks with CPU and waiting time, for `go tool pprof`
    Pprof,
    /// Folded stacks, for flame graphs
    Folded,
    /// The timeline as Chrome trace JSON, for Perfetto
    Trace,
    /// A folder of TAU profiles, one for each thread
    Tau,
    /// Pablo's Self-Defining Data Format, in ASCII
    Sddf,
    /// The metric-focus grid and its histograms
    Csv,
}

pub(crate) fn main(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let run = whyslow_store::load(&arguments.run)?;
    let bytes = match arguments.format {
        Format::Pprof => whyslow_export::pprof(&run)?,
        Format::Folded => whyslow_export::folded(&run).into_bytes(),
        Format::Trace => whyslow_export::trace(&run).into_bytes(),
        Format::Sddf => whyslow_export::sddf(&run).into_bytes(),
        Format::Csv => whyslow_export::csv(&run)?,
        Format::Tau => return write_folder(arguments, &whyslow_export::tau(&run)),
    };
    let destination = Destination::or_standard_output(arguments.output.as_deref())?;
    ensure!(
        !(arguments.format == Format::Pprof && destination.is_terminal()),
        "a pprof profile is binary, and would garble the terminal; add `-o profile.pb.gz`, or redirect the output"
    );
    destination.write(bytes)?;
    Ok(ExitCode::SUCCESS)
}

fn write_folder(arguments: &Arguments, files: &[(String, String)]) -> anyhow::Result<ExitCode> {
    let folder = arguments.output.clone().unwrap_or_else(|| new_folder_for(&arguments.run));
    destination::write_folder(&folder, files)?;
    if arguments.output.is_none() {
        console::print(format!("The profiles are in {}\n", whyslow_report::names::safe(&folder.to_string_lossy())));
    }
    Ok(ExitCode::SUCCESS)
}

/// `job.tau` in the current folder or, if that is taken, `job.2.tau` and so on.
fn new_folder_for(run: &Path) -> PathBuf {
    let named = |ending: &str| Path::new(run.file_stem().unwrap_or_default()).with_added_extension(ending);
    let (mut folder, mut number) = (named("tau"), 1_u64);
    while folder.symlink_metadata().is_ok() {
        number += 1;
        folder = named(&format!("{number}.tau"));
    }
    folder
}
