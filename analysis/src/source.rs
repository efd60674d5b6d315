//! Finds and reads source files. Their paths come from binaries and run files, so they may name anything.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::libc::{O_NOCTTY, O_NONBLOCK};
use whyslow_store::RunInfo;

const LARGEST_MIB: u64 = 16;
const LONGEST_LINE_BYTES: usize = 500;
const LONGEST_TAIL: usize = 32;

/// Refuses anything else, since opening a device may act on it and reading a FIFO may never end.
pub fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let regular = |metadata: Metadata| {
        if metadata.is_file() { Ok(metadata) } else { Err(io::Error::other("it is not a regular file")) }
    };
    regular(fs::metadata(path)?)?;
    let file = File::options().read(true).custom_flags(O_NONBLOCK | O_NOCTTY).open(path)?;
    let metadata = regular(file.metadata()?)?;
    Ok((file, metadata))
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub modified: SystemTime,
    content: Vec<u8>,
}

/// Whether a file's lines are those that the job was built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Nothing says otherwise.
    Trusted,
    /// It differs from the file that the search saw.
    Changed,
    /// The search saw this content, but it had been written after the build.
    NewerThanModule,
    /// The run has no fingerprint of it, and it was written after the run began.
    NewerThanRun,
}

impl SourceFile {
    pub fn read(path: &Path) -> io::Result<Self> {
        let (file, metadata) = open_regular(path)?;
        if metadata.len() > LARGEST_MIB << 20 {
            return Err(io::Error::other(format!("it is larger than {LARGEST_MIB} MiB")));
        }
        let mut content = Vec::new();
        file.take(metadata.len()).read_to_end(&mut content)?;
        Ok(Self { path: path.to_owned(), modified: metadata.modified()?, content })
    }

    /// Looks at `path`, then under `dirs` for ever shorter tails of it. The first with the run's fingerprint wins, or
    /// else the first. The error is that of `path` itself.
    pub fn find(path: &str, dirs: &[PathBuf], info: &RunInfo) -> io::Result<(Self, Freshness)> {
        let judged = |candidate: &Path| Self::read(candidate).map(|file| (file.freshness(path, info), file));
        let is_settled =
            |found: &io::Result<_>| matches!(found, Ok((freshness, _)) if *freshness != Freshness::Changed);
        let mut best = judged(Path::new(path));
        for candidate in tails(path).iter().flat_map(|tail| dirs.iter().map(move |dir| dir.join(tail))) {
            if is_settled(&best) {
                break;
            }
            let found = judged(&candidate);
            if is_settled(&found) || (found.is_ok() && best.is_err()) {
                best = found;
            }
        }
        best.map(|(freshness, file)| (file, freshness))
    }

    pub fn fingerprint(&self) -> String {
        format!("crc32:{:08x}:{}", crc32fast::hash(&self.content), self.content.len())
    }

    /// Numbered from 1, without their endings, and cut short if very long. They may hold control characters.
    pub fn lines(&self) -> impl Iterator<Item = (u32, String)> {
        let content = self.content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.content);
        (1..).zip(content.split_inclusive(|byte| *byte == b'\n').map(|line| {
            let line = line.trim_ascii_end();
            let (kept, rest) = line.split_at(line.len().min(LONGEST_LINE_BYTES));
            String::from_utf8_lossy(kept).into_owned() + if rest.is_empty() { "" } else { "…" }
        }))
    }

    fn freshness(&self, path: &str, info: &RunInfo) -> Freshness {
        match info.sources.get(path) {
            Some(note) if note.fingerprint != self.fingerprint() => Freshness::Changed,
            Some(note) if note.newer_than_module => Freshness::NewerThanModule,
            None if self.is_newer_than(info.started_unix_s) => Freshness::NewerThanRun,
            _ => Freshness::Trusted,
        }
    }

    fn is_newer_than(&self, unix_s: u64) -> bool {
        self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO).as_secs() > unix_s
    }
}

/// Longest first. None leads out of the folder that it is joined to.
fn tails(path: &str) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
    }
    (names.len().saturating_sub(LONGEST_TAIL)..names.len()).map(|start| names[start..].iter().collect()).collect()
}
