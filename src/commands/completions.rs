//! `whyslow completions`

use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;

use crate::destination::Destination;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub(crate) fn main(arguments: &Arguments, whyslow: &Command) -> anyhow::Result<ExitCode> {
    // The generators would offer hidden commands too.
    let shown = whyslow.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut offered = Command::new("whyslow").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut offered, "whyslow", &mut script);
    Destination::standard_output()?.write(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
