//! `whyslow run`

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use crossbeam::channel::{RecvTimeoutError, TryRecvError, bounded};
use whyslow_instrument::{Attendant, HeldJob, Job, Target, job_writes_to_terminal};
use whyslow_store::Ending;

use crate::console;
use crate::options::SearchOptions;
use crate::search::{Coverage, Halt, Plan};
use crate::steering::JobControl;
use crate::ui::Ui;

const STATUS_DELAY: Duration = Duration::from_millis(500);
/// Not 0, or `whyslow run --tui -- make && deploy` would go on in mid-build.
const LEFT_RUNNING: u8 = 124;
pub(crate) const NOT_STARTED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    options: SearchOptions,
    /// The job, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub(crate) fn main(Arguments { options, command }: &Arguments) -> anyhow::Result<ExitCode> {
    launch(options, command, command.iter().map(|word| word.to_string_lossy().into_owned()).collect())
}

/// `words` are the command as it is shown.
///
/// Returns only if the job did not start, or the user left it running. Otherwise whyslow ends as the job did.
pub(super) fn launch(options: &SearchOptions, command: &[OsString], words: Vec<String>) -> anyhow::Result<ExitCode> {
    let plan = Plan::new(options)?;
    let control = JobControl::fork();
    let ui = options.tui.then(|| Ui::for_search(control.clone())).transpose()?;
    let attendant = Some(ui.clone().map_or(control.clone() as Arc<dyn Attendant>, |ui| ui));
    let (held, stopper) =
        HeldJob::fork(command, plan.job_variables()?, attendant).context("cannot start a process for the job")?;
    console::take_over_panic_messages(|| {});
    let (target, reaper) = (Target { pid: held.pid(), launched: true }, Some(stopper.helper_pid()));
    let mut search = plan.start(target, words, (!options.never_stop).then_some(stopper), (control, reaper))?;
    if options.tui
        && job_writes_to_terminal()
        && let Err(error) = search.divert_output()
    {
        search.abandon();
        return Err(error);
    }
    let job = match held.release(search.output()) {
        Ok(job) => job,
        Err(error) => {
            search.abandon();
            return Ok(explain_failed_exec(&command[0], &error));
        }
    };
    let (running, ended) = bounded(0);
    let watching = job.watch(move || drop(running));
    ui.iter().for_each(|ui| search.show_in(ui, &options.sources.source_dirs));
    let halt = search.follow(&ended);
    if halt == Halt::Left {
        search.conclude(Coverage::Left, None);
        let has_ended = watching.is_ok() && ended.try_recv() == Err(TryRecvError::Disconnected);
        return leave(&job, target.pid, has_ended, search.chosen_status());
    }
    // The agent can see the job go before its status arrives.
    let ends_too = || ended.recv_timeout(STATUS_DELAY) == Err(RecvTimeoutError::Disconnected);
    let saw_the_end = halt == Halt::AsAsked || (halt == Halt::AgentEnded && ends_too());
    if !saw_the_end {
        search.close_ui();
    }
    let status = job.wait().context("cannot learn how the job ended")?;
    search.conclude(if watching.is_ok() && saw_the_end { Coverage::Whole } else { Coverage::Failed }, ending(status));
    console::flush();
    job.exit_alike(overruled(status, search.chosen_status()))
}

/// The job may have ended while the report was written, and then its status must not be lost.
fn leave(job: &Job, pid: u32, has_ended: bool, chosen: Option<u8>) -> anyhow::Result<ExitCode> {
    if has_ended {
        console::flush();
        job.exit_alike(overruled(job.wait().context("cannot learn how the job ended")?, chosen));
    }
    console::print(format!("whyslow: the job is still running, as process {pid}"));
    console::flush();
    job.leave();
    Ok(ExitCode::from(chosen.unwrap_or(LEFT_RUNNING)))
}

/// A contract may have chosen another status.
fn overruled(status: ExitStatus, chosen: Option<u8>) -> ExitStatus {
    chosen.map_or(status, |chosen| ExitStatus::from_raw(i32::from(chosen) << 8))
}

fn ending(status: ExitStatus) -> Option<Ending> {
    status.code().map(Ending::Exited).or(status.signal().map(Ending::Signalled))
}

pub(super) fn explain_failed_exec(program: &OsStr, error: &io::Error) -> ExitCode {
    let (path, name) = (Path::new(program), program.display());
    let searched_path = !program.as_encoded_bytes().contains(&b'/');
    let reason = match error.kind() {
        ErrorKind::NotFound if searched_path && path.is_file() => format!("it is not in PATH; try ./{name}"),
        ErrorKind::NotFound if searched_path => "command not found".into(),
        ErrorKind::NotFound if path.is_file() => "the interpreter or loader that it names does not exist".into(),
        _ if !searched_path && path.is_dir() => "it is a folder".into(),
        _ => error.to_string(),
    };
    console::print(format!("whyslow: cannot run {name}: {reason}"));
    ExitCode::from(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE })
}
