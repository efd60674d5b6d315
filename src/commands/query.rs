//! `whyslow query`

use std::path::PathBuf;
use std::process::ExitCode;

use crate::destination::Destination;

#[derive(clap::Args)]
#[command(after_help = format!("Views:\n{}", whyslow_query::catalogue()))]
pub(crate) struct Arguments {
    /// One SELECT statement, such as "SELECT run, elapsed_s FROM runs"
    #[arg(value_hint = clap::ValueHint::Other)]
    sql: String,
    /// The .whyslow files, finished or still being saved
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The form of the answer
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Write it to this file, replacing the file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

pub(crate) fn main(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let destination = Destination::or_standard_output(arguments.output.as_deref())?;
    let answer = whyslow_query::query(&arguments.sql, &arguments.runs)?;
    destination.write(&match arguments.format {
        Format::Table => answer.table(),
        Format::Csv => answer.csv()?,
        Format::Json => answer.json(),
    })?;
    Ok(ExitCode::SUCCESS)
}
