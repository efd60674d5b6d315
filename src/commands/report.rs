//! `whyslow report`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::console;
use crate::destination::Destination;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The .whyslow file that `run` or `attach` saved, or is still saving
    run: PathBuf,
    /// The kind of report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write it to this file, replacing the file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

pub(crate) fn main(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let run = whyslow_store::load(&arguments.run)?;
    let (destination, layout) = match &arguments.output {
        Some(path) => (Destination::prepare(path)?, console::plain_text_options()),
        None => (Destination::standard_output()?, console::text_options(&io::stdout(), None)),
    };
    destination.write(&match arguments.format {
        Format::Text => whyslow_report::text(&run, &layout),
        Format::Json => whyslow_report::json(&run),
        Format::Markdown => whyslow_report::markdown(&run),
        Format::Html => whyslow_report::html(&run),
    })?;
    Ok(ExitCode::SUCCESS)
}
