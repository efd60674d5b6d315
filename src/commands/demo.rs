//! `whyslow demo`

use std::env;
use std::process::ExitCode;

use anyhow::Context;

use super::run;
use crate::options::SearchOptions;

/// The hidden command that runs the slow program.
pub(crate) const JOB_COMMAND: &str = "demo-job";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    options: SearchOptions,
}

pub(crate) fn main(Arguments { options }: Arguments) -> anyhow::Result<ExitCode> {
    let program = env::current_exe().context("cannot find whyslow's own file; is /proc mounted?")?;
    run::launch(&options, &[program.into(), JOB_COMMAND.into()], vec!["whyslow".into(), JOB_COMMAND.into()])
}
