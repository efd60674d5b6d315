//! The files that the UI makes beside a run file. Like it they are private, and never replace anything.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::Context;
use whyslow_report::TextOptions;
use whyslow_report::names::safe;
use whyslow_store::Run;

use crate::console;

const MOST_NAMESAKES: u32 = 1000;
const TAIL_LINES: usize = 20;
const TAIL_BYTES: u64 = 8 << 10;

/// `RUN.KIND.txt` or, if that is taken, `RUN.KIND-2.txt` and so on.
fn create(run_file: &Path, kind: &str) -> anyhow::Result<(File, PathBuf)> {
    let mut number = 1;
    loop {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let path = run_file.with_extension(format!("{kind}{suffix}.txt"));
        match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && number < MOST_NAMESAKES => number += 1,
            file => return Ok((file.with_context(|| format!("cannot create {}", path.display()))?, path)),
        }
    }
}

pub(crate) fn write_report(run: &Run, run_file: &Path) -> anyhow::Result<PathBuf> {
    let text = whyslow_report::text(run, &TextOptions { saved_in: Some(run_file), ..console::plain_text_options() });
    let (mut file, path) = create(run_file, "report")?;
    let written = file.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(&path));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Where a job's output goes while the UI has the terminal.
pub(crate) struct JobOutput {
    /// Absolute, since `watch` may open it from anywhere.
    path: PathBuf,
    name: String,
}

impl JobOutput {
    pub(crate) fn create(run_file: &Path) -> anyhow::Result<Self> {
        let (_, path) = create(run_file, "output")?;
        Ok(Self { name: safe(&path.to_string_lossy()), path: path::absolute(path)? })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_empty(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|file| file.len() == 0)
    }

    pub(crate) fn discard(self) {
        let _ = fs::remove_file(self.path);
    }

    /// Names the file and shows its end, or removes it if nothing came or will come.
    pub(crate) fn present(self, has_job_ended: bool) {
        let name = &self.name;
        match self.tail() {
            _ if has_job_ended && self.is_empty() => self.discard(),
            Ok((text, _)) if text.is_empty() => console::print(format!("whyslow: the job's output goes to {name}\n\n")),
            Ok((text, true)) => console::print(format!("whyslow: the job's output is in {name}:\n{text}\n")),
            Ok((text, false)) => console::print(format!("whyslow: the job's output is in {name}, and ends:\n{text}\n")),
            Err(error) => console::print(format!("whyslow: cannot read the job's output in {name}: {error}")),
        }
    }

    /// The last lines, and whether they are all.
    fn tail(&self) -> io::Result<(String, bool)> {
        let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
        let skipped = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().collect();
        let first = lines.len().saturating_sub(TAIL_LINES);
        Ok((lines[first..].iter().map(|line| as_shown(line) + "\n").collect(), skipped == 0 && first == 0))
    }
}

/// What a progress bar left on its line, with no control characters but tabs.
fn as_shown(line: &str) -> String {
    let last = line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default();
    last.split('\t').map(safe).collect::<Vec<_>>().join("\t")
}
