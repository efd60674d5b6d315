//! Building the jobs, and sizing them for this machine.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::measure::{Tool, measure};

const CALIBRATION_S: f64 = 1.0;
pub(crate) const MPI: &str = "mpi";

pub(crate) struct Jobs(TempDir);

/// The unwatched process of `yardstick.h`.
pub(crate) struct Yardstick(Child);

impl Drop for Yardstick {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl Jobs {
    pub(crate) fn build() -> Result<Self> {
        // perf's files are too large for a /tmp that is in memory.
        let jobs = Self(tempfile::tempdir_in("/var/tmp")?);
        for (name, text) in [
            ("jobs.cpp", include_str!("jobs.cpp")),
            ("yardstick.h", include_str!("yardstick.h")),
            ("messages.c", include_str!("../messages.c")),
            ("undisturbed.h", include_str!("../undisturbed.h")),
        ] {
            fs::write(jobs.folder().join(name), text)?;
        }
        jobs.shell("g++ -O2 -g -c jobs.cpp && g++ -pthread -o jobs jobs.o")?;
        jobs.shell(
            "! command -v mpicc.mpich >/dev/null || mpicc.mpich -O2 -g -include undisturbed.h -o messages messages.c",
        )?;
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

    /// The MPI job is its own yardstick.
    pub(crate) fn yardstick(&self, job: &[String]) -> Result<Option<Yardstick>> {
        if job[0] != "./jobs" {
            return Ok(None);
        }
        let mut command = Command::new(self.folder().join("jobs"));
        command.args(&job[1..]).arg("yardstick").current_dir(self.folder()).stdout(Stdio::piped());
        let mut yardstick = Yardstick(command.spawn()?);
        yardstick.0.stdout.as_mut().context("no pipe")?.read_exact(&mut [0]).context("the yardstick did not start")?;
        Ok(Some(yardstick))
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
        MPI => format!("mpirun.mpich -n 2 ./messages {rounds}"),
        _ => format!("./jobs {kind} {rounds} {size}"),
    };
    line.split(' ').map(Into::into).collect()
}
