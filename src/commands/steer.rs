//! `whyslow steer`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;

use crate::destination::Destination;
use crate::steering::{Command, USAGE, socket, transcript};

#[derive(clap::Args)]
#[command(after_help = USAGE)]
pub(crate) struct Arguments {
    /// The .whyslow file that `run` or `attach` is saving
    run: PathBuf,
    /// One of the commands below, in one word or several
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

pub(crate) fn main(Arguments { run, command }: &Arguments) -> anyhow::Result<ExitCode> {
    let command: Command = command.join(" ").parse().map_err(|cause: String| anyhow!(cause))?;
    let answer = match socket::send(run, &command) {
        Err(_) if command == Command::History => transcript(&whyslow_store::load(run)?.info.commands),
        answer => answer?,
    };
    Destination::standard_output()?.write(answer)?;
    Ok(ExitCode::SUCCESS)
}
