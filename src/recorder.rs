//! Names the run file, and saves to it often enough to survive a kill and seldom enough to cost nothing.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use chrono::{DateTime, Local};
use whyslow_store::{Error, Run, RunFile, RunInfo};

const FIRST_SAVE: Duration = Duration::from_millis(500);
const LONGEST_GAP: Duration = Duration::from_secs(30);
/// The least gap after a save, as a multiple of what that save took: as a rule, and in a hurry.
const USUAL_GAP: u32 = 1000;
const URGENT_GAP: u32 = 300;
const FOLLOWERS_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_NAME: usize = 40;

pub(crate) struct Recorder {
    file: RunFile,
    started: Instant,
    due: Instant,
    /// When the latest save ended, and how long it took.
    latest: (Instant, Duration),
    look_for_followers_at: Instant,
}

impl Recorder {
    pub(crate) fn create(chosen: Option<&Path>, info: &RunInfo) -> Result<Self, Error> {
        let file = chosen.map_or_else(|| create_by_default(&default_name(info)), RunFile::create)?;
        let started = Instant::now();
        let latest = (started, Duration::ZERO);
        Ok(Self { file, started, due: started + FIRST_SAVE, latest, look_for_followers_at: started })
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn note_finding(&mut self) {
        self.save_within(USUAL_GAP);
    }

    /// For when someone may be waiting to see the change.
    pub(crate) fn hurry(&mut self) {
        self.save_within(URGENT_GAP);
    }

    fn save_within(&mut self, gap: u32) {
        let (ended, took) = self.latest;
        self.due = self.due.min(ended + took * gap);
    }

    /// A failure here needs no telling: the next save replaces everything, and the last one is checked.
    pub(crate) fn save_if_due(&mut self, run: impl FnOnce() -> Run) {
        let began = Instant::now();
        if began >= self.look_for_followers_at {
            self.look_for_followers_at = began + FOLLOWERS_INTERVAL;
            if self.file.is_followed() {
                self.hurry();
            }
        }
        if began >= self.due {
            let _ = self.file.save(&run());
            let (now, took) = (Instant::now(), began.elapsed());
            self.due = now + (took * USUAL_GAP).max(now - self.started).min(LONGEST_GAP);
            self.latest = (now, took);
        }
    }

    pub(crate) fn save(&mut self, run: &Run) -> Result<(), Error> {
        self.file.save(run)
    }

    pub(crate) fn finish(&mut self, run: &Run) -> Result<(), Error> {
        self.file.finish(run)
    }

    pub(crate) fn discard(self) {
        self.file.discard();
    }
}

fn create_by_default(name: &str) -> Result<RunFile, Error> {
    RunFile::create(name).or_else(|refusal| {
        let made = |folder: &PathBuf| DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok();
        state_folder().filter(made).and_then(|folder| RunFile::create(folder.join(name)).ok()).ok_or(refusal)
    })
}

fn state_folder() -> Option<PathBuf> {
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?.join("whyslow"))
}

/// `NAME-DATE-TIME-PID.whyslow`, which needs no quoting and is neither hidden nor like an option.
fn default_name(info: &RunInfo) -> String {
    let program = info.command.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    let plain = |letter: char| if letter.is_alphanumeric() || "+-._".contains(letter) { letter } else { '_' };
    let name: String = program.trim_start_matches(['-', '.']).chars().take(LONGEST_NAME).map(plain).collect();
    let name = if name.is_empty() { "job" } else { &name };
    let started = DateTime::from_timestamp(info.started_unix_s.cast_signed(), 0).unwrap_or_default();
    format!("{name}-{}-{}.whyslow", started.with_timezone(&Local).format("%Y%m%d-%H%M%S"), info.pid.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_names_are_plain() {
        for (program, start) in
            [("./bin/app", "app-19"), ("-bash", "bash-19"), ("a b\n$c", "a_b__c-19"), ("/", "job-19")]
        {
            let name = default_name(&RunInfo { command: vec![program.into()], pid: Some(7), ..RunInfo::default() });
            assert!(name.starts_with(start) && name.ends_with("-7.whyslow"), "{name}");
        }
    }
}
