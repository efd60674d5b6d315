//! `whyslow agent`
//!
//! ```text
//! launcher ── stand-in, which becomes the rank
//!                └┄ whyslow-collect ── whyslow-helper      started by the host's first stand-in, and then an orphan
//! ```

mod collector;
mod meeting;
mod reception;
mod stand_in;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

pub(crate) use self::meeting::pid_space;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file that `whyslow run --agents` wrote
    #[arg(long, value_name = "FILE")]
    agents: Option<PathBuf>,
    /// The rank's program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// The hidden command by which a stand-in starts a collector.
pub(crate) const COLLECTOR_COMMAND: &str = "agent-collector";

#[derive(clap::Args)]
pub(crate) struct CollectorArguments {
    agents: PathBuf,
}

/// Returns only if the command cannot be run.
pub(crate) fn main(Arguments { agents, command }: &Arguments) -> ExitCode {
    stand_in::run(agents.as_deref(), command)
}

pub(crate) fn collect(CollectorArguments { agents }: CollectorArguments) -> anyhow::Result<ExitCode> {
    whyslow_instrument::stand_in::detach(move || collector::run(&agents).is_err().into())?;
    Ok(ExitCode::SUCCESS)
}
