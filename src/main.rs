//! The `whyslow` command. It wires the instrument to the consultant, and the consultant to the run file and reports.
#![forbid(unsafe_code)]

mod commands;
mod companion;
mod console;
mod destination;
mod options;
mod recorder;
mod search;
mod slow_program;
mod sources;
mod splicer;
mod steering;
mod ui;
mod viewer;

use std::process::ExitCode;
use std::{env, panic};

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    agent, attach, compare, completions, demo, doctor, export, inspect, manual, query, report, run, steer, watch,
};

/// Says why a running job is slow, where, when, and what a fix would save.
#[derive(Parser)]
#[command(version, after_help = "Try `whyslow demo`, and then `whyslow run -- ./your-job`.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Search while a command runs, and report on stderr at its end
    Run(run::Arguments),
    /// Search a running process and its descendants, then leave it running
    Attach(attach::Arguments),
    /// Stand in front of a rank on any host, and have it measured for `whyslow run --agents`
    Agent(agent::Arguments),
    /// Search a built-in slow program
    Demo(demo::Arguments),
    /// Say what this machine allows, what each refusal costs, and how to lift it
    Doctor,
    /// Explore a saved run in the terminal, or follow one that is still going
    Watch(watch::Arguments),
    /// Give a command to a search that is still going
    Steer(steer::Arguments),
    /// Print the report of a saved run
    Report(report::Arguments),
    /// Say what changed between two runs, or differs between two threads or phases of one
    Compare(compare::Arguments),
    /// Write a saved run in another tool's format
    Export(export::Arguments),
    /// Answer an SQL query over any number of saved runs
    Query(query::Arguments),
    /// List a binary's functions, calls and loops, and which points can be probed
    Inspect(inspect::Arguments),
    /// Print a shell's script for completing whyslow's commands
    Completions(completions::Arguments),
    /// Print the manual page, for `man -l -`
    Man,
    #[command(name = demo::JOB_COMMAND, hide = true)]
    DemoJob,
    #[command(name = agent::COLLECTOR_COMMAND, hide = true)]
    Collector(agent::CollectorArguments),
}

fn main() -> ExitCode {
    // Under `run` the low statuses are the job's.
    let launches = env::args_os().nth(1).is_some_and(|word| word == "run" || word == "demo" || word == "agent");
    let (misused, failed) = if launches { (run::NOT_STARTED, run::NOT_STARTED) } else { (2, 1) };
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { misused } else { 0 });
        }
    };
    let outcome = panic::catch_unwind(|| execute(command).inspect_err(console::complain).ok());
    console::flush();
    outcome.ok().flatten().unwrap_or(ExitCode::from(failed))
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(arguments) => run::main(&arguments),
        Command::Attach(arguments) => attach::main(&arguments),
        Command::Agent(arguments) => Ok(agent::main(&arguments)),
        Command::Collector(arguments) => agent::collect(arguments),
        Command::Demo(arguments) => demo::main(arguments),
        Command::Doctor => doctor::main(),
        Command::Watch(arguments) => watch::main(&arguments),
        Command::Steer(arguments) => steer::main(&arguments),
        Command::Report(arguments) => report::main(&arguments),
        Command::Compare(arguments) => compare::main(&arguments),
        Command::Export(arguments) => export::main(&arguments),
        Command::Query(arguments) => query::main(&arguments),
        Command::Inspect(arguments) => inspect::main(&arguments),
        Command::Completions(arguments) => completions::main(&arguments, &Arguments::command()),
        Command::Man => manual::main(Arguments::command()),
        Command::DemoJob => Ok(slow_program::main()),
    }
}
