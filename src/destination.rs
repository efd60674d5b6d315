//! Where a report goes: a file, which is written whole or not at all, or a stream.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

use crate::console;

const SQLITE_MAGIC: &[u8; 16] = b"SQLite format 3\0";

pub(crate) struct Destination {
    name: PathBuf,
    kind: Kind,
}

enum Kind {
    File(PathBuf),
    Stream(File),
}

impl Destination {
    /// Finds out now whether the path can be written, and changes nothing there.
    pub(crate) fn prepare(path: &Path) -> anyhow::Result<Self> {
        Ok(Self { name: path.to_owned(), kind: open(path).with_context(|| cannot_write(path))? })
    }

    pub(crate) fn standard_output() -> anyhow::Result<Self> {
        Self::prepare(Path::new("/dev/stdout"))
    }

    /// A stream may lead to the terminal.
    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.kind, Kind::Stream(_))
    }

    /// A reader that has gone, as after `| head`, is no error.
    pub(crate) fn write(self, text: &str) -> anyhow::Result<()> {
        let written = match self.kind {
            Kind::File(path) => replace(&path, text),
            Kind::Stream(mut stream) => console::write_patiently(&mut stream, text.as_bytes()),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.with_context(|| cannot_write(&self.name)),
        }
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn open(path: &Path) -> io::Result<Kind> {
    if path == "/dev/stdout" || path == "-" {
        return Ok(Kind::Stream(io::stdout().as_fd().try_clone_to_owned()?.into()));
    }
    // These lead to a file that is already open, perhaps with the job's output in it.
    let names_descriptor = ["/dev/stderr", "/dev/fd", "/proc"].iter().any(|prefix| path.starts_with(prefix));
    let existing = fs::metadata(path).ok();
    if names_descriptor || existing.as_ref().is_some_and(|file| !file.is_file()) {
        return File::options().append(true).open(path).map(Kind::Stream);
    }
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(ErrorKind::IsADirectory.into());
    }
    let path = if existing.is_some() { fs::canonicalize(path) } else { path::absolute(path) }?;
    draft_for(&path)?;
    Ok(Kind::File(path))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = draft_for(path)?;
    draft.as_file_mut().write_all(text.as_bytes())?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// An empty file that can be renamed to `path`, provided that what is there may be replaced.
fn draft_for(path: &Path) -> io::Result<NamedTempFile> {
    let permissions = match File::options().read(true).write(true).open(path) {
        Ok(mut existing) => {
            let mut start = [0; SQLITE_MAGIC.len()];
            if existing.read_exact(&mut start).is_ok() && start == *SQLITE_MAGIC {
                return Err(io::Error::other("it is a run file or another database; choose another name"));
            }
            existing.metadata()?.permissions()
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Permissions::from_mode(0o666),
        Err(error) => return Err(error),
    };
    let folder = path.parent().unwrap_or(path);
    // The error would name the draft, which the user has never heard of.
    let draft = tempfile::Builder::new().prefix(".whyslow-").permissions(permissions).tempfile_in(folder);
    draft.map_err(|error| io::Error::other(format!("no file can be made in {} ({})", folder.display(), error.kind())))
}
