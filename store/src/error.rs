//! What can go wrong with a run file, in words for the user.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::schema::FORMAT;

/// Each message names the file, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} already exists and will not be replaced; remove it, or choose another name with -o")]
    Exists(PathBuf),
    #[error("cannot create {path}: {reason}; choose another place with -o")]
    Create { path: PathBuf, reason: String },
    #[error("cannot save to {path}: {reason}; it keeps what was last saved")]
    Save { path: PathBuf, reason: String },
    #[error("cannot save to {0}: it was moved or removed during the run; use -o to keep it out of the job's way")]
    Removed(PathBuf),
    #[error("{0} was moved or removed, so no later save can be shown")]
    Gone(PathBuf),
    #[error("cannot {verb} {path}: another program has it locked; close that program and try again")]
    Locked { path: PathBuf, verb: &'static str },
    #[error("{0} does not exist; {RUN_FILE}")]
    Missing(PathBuf),
    #[error("cannot read {path}: {reason}; check the path and its permissions (a run file is private to its owner)")]
    Unreadable { path: PathBuf, reason: String },
    #[error("{path} is {what}, not a run file; {RUN_FILE}")]
    NotARunFile { path: PathBuf, what: &'static str },
    #[error(
        "{path} is from a newer whyslow (format {format}; this one reads up to {FORMAT}); upgrade whyslow to open it"
    )]
    Newer { path: PathBuf, format: u32 },
    #[error("{0} is over 1 GiB, far more than any search saves; {RUN_FILE}")]
    TooLarge(PathBuf),
    #[error("{path} is damaged ({reason}); if it is a copy, copy it again after the run has ended, or repeat the run")]
    Damaged { path: PathBuf, reason: String },
}

const RUN_FILE: &str = "give the .whyslow file that `whyslow run` or `whyslow attach` saved";

/// A failure that does not yet know which file it is about.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Migration(#[from] rusqlite_migration::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("missing or invalid {0}")]
    Invalid(&'static str),
}

impl Fault {
    pub(crate) fn while_saving(self, path: &Path) -> Error {
        match self.code() {
            Some(ErrorCode::DatabaseBusy) => Error::Locked { path: path.into(), verb: "save to" },
            _ if !path.exists() => Error::Removed(path.into()),
            _ => Error::Save { path: path.into(), reason: self.reason() },
        }
    }

    pub(crate) fn while_loading(self, path: &Path) -> Error {
        let (path, reason) = (path.into(), self.reason());
        match (self.code(), self) {
            (Some(ErrorCode::DatabaseBusy), _) => Error::Locked { path, verb: "read" },
            (_, Self::Io(error)) if error.kind() == io::ErrorKind::NotFound => Error::Missing(path),
            (Some(ErrorCode::CannotOpen | ErrorCode::SystemIoFailure), _) | (_, Self::Io(_)) => {
                Error::Unreadable { path, reason }
            }
            _ => Error::Damaged { path, reason },
        }
    }

    /// It may quote the file, which must not reach a terminal as control characters.
    pub(crate) fn reason(&self) -> String {
        self.to_string().chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }

    fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Sqlite(error) => error.sqlite_error_code(),
            _ => None,
        }
    }
}
