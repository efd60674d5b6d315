//! `whyslow report`

use std::path::PathBuf;
use std::process::ExitCode;

use super::form::{Form, Format};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The .whyslow file that `run` or `attach` saved, or is still saving
    run: PathBuf,
    #[command(flatten)]
    form: Form,
}

pub(crate) fn main(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let run = whyslow_store::load(&arguments.run)?;
    arguments.form.write(|format, layout| match format {
        Format::Text => whyslow_report::text(&run, layout),
        Format::Json => whyslow_report::json(&run),
        Format::Markdown => whyslow_report::markdown(&run),
        Format::Html => whyslow_report::html(&run),
    })?;
    Ok(ExitCode::SUCCESS)
}
