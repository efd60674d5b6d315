//! Building the jobs, and sizing them for this machine.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::measure::{Tool, measure};

const CALIBRATION_S: f64 = 1.0;
/// About 200 µs.
const MPI_STEPS: u64 = 400_000;
pub(crate) const MPI: &str = "mpi";

pub(crate) struct Jobs(TempDir);

impl Jobs {
    pub(crate) fn build() -> Result<Self> {
        // perf's files are too large for a /tmp that is in memory.
        let jobs = Self(tempfile::tempdir_in("/var/tmp")?);
        fs::write(jobs.folder().join("jobs.cpp"), include_str!("jobs.cpp"))?;
        fs::write(jobs.folder().join("messages.c"), include_str!("../messages.c"))?;
        jobs.shell("g++ -O2 -g -c jobs.cpp && g++ -pthread -o jobs jobs.o")?;
        jobs.shell("! command -v mpicc.mpich >/dev/null || mpicc.mpich -O2 -g -o messages messages.c")?;
        Ok(jobs)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn shell(&self, line: &str) -> Result<()> {
        let status =
            Command::new("sh").args(["-c", line]).current_dir(self.folder()).status().context("cannot run sh")?;
        ensure!(status.success(), "`{line}` failed");
        Ok(())
    }

    pub(crate) fn has(&self, kind: &str) -> bool {
        kind != MPI || self.folder().join("messages").exists()
    }

    /// The command of a job that takes about this long.
    pub(crate) fn sized(&self, kind: &str, size: u64, seconds: f64) -> Result<Vec<String>> {
        let mut rounds = 100;
        loop {
            // Processes cost time of their own, apart from the rounds.
            let trial = measure(self, &command(kind, rounds, if kind == "processes" { 1 } else { size }), Tool::Alone)?;
            if trial.elapsed_s >= CALIBRATION_S / 2.0 {
                return Ok(command(kind, (rounds as f64 * seconds / trial.elapsed_s) as u64, size));
            }
            rounds = (rounds as f64 * (CALIBRATION_S / trial.elapsed_s).min(100.0)) as u64;
        }
    }
}

pub(crate) fn command(kind: &str, rounds: u64, size: u64) -> Vec<String> {
    let line = match kind {
        MPI => format!("mpirun.mpich -n 2 ./messages {rounds} {MPI_STEPS}"),
        _ => format!("./jobs {kind} {rounds} {size}"),
    };
    line.split(' ').map(Into::into).collect()
}
