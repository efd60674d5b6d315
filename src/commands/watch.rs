//! `whyslow watch`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use whyslow_instrument::{Attendant, EndRequests};
use whyslow_store::{Follower, Run};
use whyslow_tui::Control;

use crate::console;
use crate::options::SourceOptions;
use crate::ui::{self, Session, Ui};

/// How often to look at a file that has no writer, or that could not be read.
const SLOW_GAP: Duration = Duration::from_secs(2);
const FIRST_SAVE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The .whyslow file that `run` or `attach` saved, or is still saving
    run: PathBuf,
    #[command(flatten)]
    sources: SourceOptions,
}

pub(crate) fn main(Arguments { run: path, sources }: &Arguments) -> anyhow::Result<ExitCode> {
    let (follower, run) = open(path)?;
    let ui = Ui::for_file()?;
    let (requests, listener) = (EndRequests::catch()?, Arc::clone(&ui));
    thread::spawn(move || listener.hear(requests.wait()));
    let session = ui.open(Control::None, &sources.source_dirs, &run.info, path)?;
    follow(follower, run, &session);
    Ok(if console::has_panicked() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Until its first save a run file is blank, and names neither the job nor the file of its output.
fn open(path: &Path) -> anyhow::Result<(Follower, Run)> {
    let ((mut follower, mut run), opened) = (Follower::open(path)?, Instant::now());
    while run.info.pid.is_none() && follower.has_writer() && opened.elapsed() < FIRST_SAVE_PATIENCE {
        thread::sleep(ui::SHORTEST_GAP);
        run = follower.reload()?.unwrap_or(run);
    }
    Ok((follower, run))
}

fn follow(mut follower: Follower, mut run: Run, session: &Session) {
    let mut shown_as_live = None;
    while session.is_open() {
        let has_writer = follower.has_writer();
        let (fresh, cost) = ui::costed(|| follower.reload());
        let mut gap = if has_writer && fresh.is_ok() { ui::SHORTEST_GAP } else { SLOW_GAP };
        match fresh {
            Ok(Some(fresh)) => (run, shown_as_live) = (fresh, None),
            Ok(None) => {}
            Err(error) => session.say(error.to_string()),
        }
        let is_live = has_writer && !run.info.complete;
        if shown_as_live.replace(is_live) != Some(is_live) {
            gap = gap.max(session.show(run.clone(), is_live, cost));
        }
        if is_live {
            rest_while_written(&follower, session, gap);
        } else {
            session.linger(if run.info.complete { Duration::MAX } else { gap });
        }
    }
}

/// A large run is loaded seldom, but its end is shown at once.
fn rest_while_written(follower: &Follower, session: &Session, gap: Duration) {
    let began = Instant::now();
    while began.elapsed() < gap && session.is_open() && follower.has_writer() {
        session.linger(ui::SHORTEST_GAP);
    }
}
