//! What the UI and the program around it tell each other.

use std::path::PathBuf;

use whyslow_consultant::Steer;

#[derive(Clone, Debug)]
pub struct Options {
    pub colour: bool,
    /// Where to look for source files that have moved.
    pub source_dirs: Vec<PathBuf>,
    /// The file that holds the job's output.
    pub output: Option<PathBuf>,
    pub control: Control,
}

/// What this process has to do with the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Launched,
    Attached,
    /// It only reads the run file, and cannot steer.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Live,
    JobPaused,
    /// Finished or cut short: the run says which.
    Ended,
}

/// What the user wants done.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Steer(Steer),
    PauseJob,
    ResumeJob,
    SaveReport,
    /// Ctrl-Z.
    Suspend,
    Quit(Parting),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    /// End the search now and report. The job runs on.
    LeaveJob,
    /// Close the UI, and search on unattended.
    KeepSearching,
    /// Send the job SIGTERM.
    EndJob,
    /// There is no search to decide about.
    Close,
}
