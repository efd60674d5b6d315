//! A program that prints "ready", waits for a line, works, prints "done", and waits again.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;

const NOBODY: u32 = 65534;

pub(crate) struct Built {
    pub(crate) path: PathBuf,
    _folder: TempDir,
}

/// Runs a compiler in the folder of the test programs.
pub(crate) fn build(line: &str) -> Built {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    let (path, (compiler, arguments)) = (folder.path().join("program"), line.split_once(" -o OUT ").unwrap());
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/patches/programs");
    let line = format!("{compiler} -o '{}' {arguments}", path.display());
    assert!(Command::new("sh").args(["-c", &line]).current_dir(sources).status().unwrap().success(), "{line}");
    Built { path, _folder: folder }
}

pub(crate) struct Job {
    pub(crate) child: Child,
    pub(crate) output: BufReader<ChildStdout>,
}

impl Job {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        if fs::metadata("/proc/self").unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut child = command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub(crate) fn start(built: &Built) -> Self {
        let mut job = Self::spawn(&mut Command::new(&built.path));
        job.read_until("ready");
        job
    }

    pub(crate) fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub(crate) fn read_until(&mut self, last: &str) -> String {
        let mut output = String::new();
        while !output.ends_with(&format!("{last}\n")) {
            assert_ne!(self.output.read_line(&mut output).unwrap(), 0, "{:?} after {output}", self.child.wait());
        }
        output
    }

    /// What it prints.
    pub(crate) fn work(&mut self) -> String {
        self.send("\n");
        self.read_until("done")
    }

    /// Works, and must print what it does with no probe.
    pub(crate) fn work_unchanged(&mut self, built: &Built) -> String {
        let output = self.work();
        assert_eq!(output, Self::start(built).work());
        output
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
