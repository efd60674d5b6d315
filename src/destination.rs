//! Where a report goes: a file or a folder, which is written whole or not at all, or a stream.

use std::env;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::Context;
use tempfile::{Builder, NamedTempFile};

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

    pub(crate) fn or_standard_output(path: Option<&Path>) -> anyhow::Result<Self> {
        path.map_or_else(Self::standard_output, Self::prepare)
    }

    /// A stream may lead to the terminal.
    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.kind, Kind::Stream(_))
    }

    pub(crate) fn is_terminal(&self) -> bool {
        matches!(&self.kind, Kind::Stream(stream) if stream.is_terminal())
    }

    /// For output that comes bit by bit. A file is emptied.
    pub(crate) fn into_stream(self) -> anyhow::Result<File> {
        match self.kind {
            Kind::File(path) => File::create(path).with_context(|| cannot_write(&self.name)),
            Kind::Stream(stream) => Ok(stream),
        }
    }

    /// A reader that has gone, as after `| head`, is no error.
    pub(crate) fn write(self, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
        let written = match self.kind {
            Kind::File(path) => replace(&path, content.as_ref()),
            Kind::Stream(mut stream) => console::write_patiently(&mut stream, content.as_ref()),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.with_context(|| cannot_write(&self.name)),
        }
    }
}

/// Makes a folder of these names and texts. Only an empty folder is ever replaced.
pub(crate) fn write_folder(path: &Path, files: &[(String, String)]) -> anyhow::Result<()> {
    make_folder(path, files).with_context(|| cannot_write(path))
}

fn make_folder(path: &Path, files: &[(String, String)]) -> io::Result<()> {
    let refuse = |reason| Err(io::Error::other(format!("{reason}; name a new folder with -o")));
    if is_standard_output(path) {
        return refuse("a folder cannot go to standard output");
    }
    let existing = fs::metadata(path).ok();
    let path = if existing.is_some() { fs::canonicalize(path) } else { path::absolute(path) }?;
    if existing.as_ref().is_some_and(|existing| !existing.is_dir()) {
        return refuse("it exists, and is not a folder");
    } else if existing.is_some() && fs::read_dir(&path)?.next().is_some() {
        return refuse("it already holds files");
    } else if env::current_dir().is_ok_and(|current| current == path) {
        // The user's shell would be left in the folder that was replaced.
        return refuse("it is the current folder");
    }
    let permissions = existing.map_or(Permissions::from_mode(0o777), |existing| existing.permissions());
    let mut draft = draft_beside(&path, permissions, |builder, folder| builder.tempdir_in(folder))?;
    files.iter().try_for_each(|(name, text)| fs::write(draft.path().join(name), text))?;
    // This fails if a file has appeared there meanwhile.
    fs::rename(&draft, &path)?;
    draft.disable_cleanup(true);
    Ok(())
}

fn is_standard_output(path: &Path) -> bool {
    path == "/dev/stdout" || path == "-"
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn open(path: &Path) -> io::Result<Kind> {
    if is_standard_output(path) {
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

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = draft_for(path)?;
    draft.as_file_mut().write_all(content)?;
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
    draft_beside(path, permissions, |builder, folder| builder.tempfile_in(folder))
}

fn draft_beside<T>(
    path: &Path,
    permissions: Permissions,
    make: impl FnOnce(&Builder, &Path) -> io::Result<T>,
) -> io::Result<T> {
    let folder = path.parent().unwrap_or(path);
    // The error would name the draft, which the user has never heard of.
    let draft = make(Builder::new().prefix(".whyslow-").permissions(permissions), folder);
    draft.map_err(|error| {
        io::Error::other(match error.kind() {
            ErrorKind::NotFound => format!("there is no folder {}", folder.display()),
            kind => format!("no file can be made in {} ({kind})", folder.display()),
        })
    })
}
