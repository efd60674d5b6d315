//! `whyslow attach`

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use anyhow::Context;
use clap::Arg;
use crossbeam::channel::{Receiver, bounded};
use whyslow_instrument::{Attendant, EndRequests, Stopper, Target};
use whyslow_metrics::MessageSampling;

use crate::console;
use crate::options::SearchOptions;
use crate::search::{Coverage, Halt, Plan};
use crate::steering::JobControl;
use crate::ui::Ui;

#[derive(clap::Args)]
#[command(mut_arg("messages", only_for_run::<MessageSampling>("its library is loaded as the job starts")))]
#[command(mut_arg("agents", only_for_run::<PathBuf>("agents start with their ranks")))]
#[command(mut_arg("listen", |option| option.hide(true)))]
pub(crate) struct Arguments {
    /// The process to search
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
    /// Leave after this long, such as 30s or 5m [default: at Ctrl-C, or when the job ends]
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    length: Option<Duration>,
    #[command(flatten)]
    options: SearchOptions,
}

/// Hides an option whose value is a `T`, and refuses it with the reason.
fn only_for_run<T: Clone + Send + Sync + 'static>(reason: &'static str) -> impl FnOnce(Arg) -> Arg {
    move |option| {
        option.hide(true).value_parser(move |_: &str| Err::<T, _>(format!("it needs `whyslow run`, since {reason}")))
    }
}

pub(crate) fn main(&Arguments { pid, length, ref options }: &Arguments) -> anyhow::Result<ExitCode> {
    let plan = Plan::new(options)?;
    let requests = EndRequests::catch()?;
    let control = JobControl::fork();
    let ui = options.tui.then(|| Ui::for_search(control.clone())).transpose()?;
    let stopper = (!options.never_stop).then(Stopper::spawn).transpose().context("cannot start a helper process")?;
    console::take_over_panic_messages(|| {});
    let mut search = plan.start(Target { pid, launched: false }, command_of(pid), stopper, (control, None))?;
    if let Some(ui) = &ui {
        search.show_in(ui, &options.sources.source_dirs);
    } else if length.is_none() && !options.quiet {
        console::print(format!(
            "whyslow: searching process {pid} until it ends; Ctrl-C reports now and leaves it running"
        ));
    }
    let complete = match search.follow(&first_of(requests, length, ui)) {
        Halt::AsAsked | Halt::Left => true,
        Halt::AgentEnded => command_line(pid).is_empty(),
        Halt::Failed => false,
    };
    let coverage = if complete { Coverage::Whole } else { Coverage::Failed };
    let has_failed = !(search.conclude(coverage, None) && complete);
    Ok(search.chosen_status().unwrap_or(has_failed.into()).into())
}

/// Gives a message at the first signal, or when the time is up.
fn first_of(requests: EndRequests, length: Option<Duration>, ui: Option<Arc<Ui>>) -> Receiver<()> {
    let (end, ended) = bounded(2);
    if let Some(length) = length {
        let end = end.clone();
        thread::spawn(move || {
            thread::sleep(length);
            end.send(())
        });
    }
    thread::spawn(move || {
        let signal = requests.wait();
        ui.iter().for_each(|ui| ui.hear(signal));
        end.send(())
    });
    ended
}

/// Empty once the process has ended.
fn command_line(pid: u32) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').split_terminator('\0').map(str::to_owned).collect()
}

fn command_of(pid: u32) -> Vec<String> {
    match command_line(pid) {
        words if words.is_empty() => {
            fs::read_to_string(format!("/proc/{pid}/comm")).iter().map(|name| name.trim_end().to_owned()).collect()
        }
        words => words,
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    whyslow_analysis::read_duration(text).ok_or("give a length of time, such as 30s, 0.5s, 5m or 2h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_of_time_are_checked() {
        for (text, milliseconds) in [("30s", 30_000), ("0.5s", 500), ("2", 2000), ("1m 30s", 90_000), ("20ms", 20)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for wrong in ["", "0", "0s", "-1", "inf", "soon"] {
            assert!(duration(wrong).is_err(), "{wrong}");
        }
    }
}
