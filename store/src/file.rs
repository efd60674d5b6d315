//! Creating a run file and saving to it.

use std::fs::{self, File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use crate::error::Fault;
use crate::presence::Party;
use crate::{Error, Run, schema};

/// How long a save waits for a reader. One that fails in mid-run is made good by the next; the last is not.
const WAIT_IN_MID_RUN: Duration = Duration::from_millis(100);
const WAIT_AT_END: Duration = Duration::from_secs(3);

/// A rollback journal, because WAL is unsafe on network file systems. It survives a kill without fsync, which would
/// disturb a job that uses the same disk. With no cache spill, readers are locked out only during the commit.
const SETTINGS: &str = "
    PRAGMA journal_mode = DELETE;
    PRAGMA synchronous = OFF;
    PRAGMA cache_spill = OFF;
    PRAGMA temp_store = MEMORY;
    PRAGMA page_size = 16384;";

/// A run file that is open for saving.
#[derive(Debug)]
pub struct RunFile {
    path: PathBuf,
    database: Connection,
    /// Holds the writer's lock. Closing it sooner than the database would release SQLite's locks too.
    file: File,
}

impl RunFile {
    /// Creates a file that holds an empty run and that only its owner can read. Never replaces anything.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        // SQLite would delete whatever has its journal's name.
        if let Some(taken) = [path.clone(), journal_of(&path)].into_iter().find(|p| p.symlink_metadata().is_ok()) {
            return Err(Error::Exists(taken));
        }
        let file = match OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&path) {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(Error::Exists(path)),
            Err(error) => return Err(Error::Create { path, reason: error.to_string() }),
        };
        Party::Writer.announce(&file);
        match initialise(&path) {
            Ok(database) => Ok(Self { path, database, file }),
            Err(fault) => {
                remove(&path);
                Err(Error::Create { path, reason: fault.reason() })
            }
        }
    }

    /// Replaces the saved run, wholly or not at all. After a failure, a later save may still succeed.
    pub fn save(&mut self, run: &Run) -> Result<(), Error> {
        replace(&mut self.database, run, WAIT_IN_MID_RUN).map_err(|fault| fault.while_saving(&self.path))
    }

    /// Saves for the last time, and lets followers know that.
    pub fn finish(&mut self, run: &Run) -> Result<(), Error> {
        let saved = replace(&mut self.database, run, WAIT_AT_END);
        Party::Writer.withdraw(&self.file);
        saved.map_err(|fault| fault.while_saving(&self.path))
    }

    /// Whether a [`Follower`](crate::Follower) has the file open.
    pub fn is_followed(&self) -> bool {
        Party::Follower.is_present(&self.file) == Some(true)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the file of a job that never started.
    pub fn discard(self) {
        drop(self.database);
        remove(&self.path);
    }
}

pub(crate) fn journal_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-journal");
    name.into()
}

pub(crate) fn open(path: &Path, access: OpenFlags) -> Result<Connection, Fault> {
    // SQLite gives relative names such as ":memory:" and "file:x" a meaning of its own.
    Ok(Connection::open_with_flags(path::absolute(path)?, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?)
}

fn initialise(path: &Path) -> Result<Connection, Fault> {
    let mut database = open(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    database.execute_batch(SETTINGS)?;
    database.set_prepared_statement_cache_capacity(64);
    database.pragma_update(None, "application_id", schema::APPLICATION_ID)?;
    schema::migrate(&mut database)?;
    replace(&mut database, &Run::default(), WAIT_IN_MID_RUN)?;
    Ok(database)
}

fn replace(database: &mut Connection, run: &Run, wait: Duration) -> Result<(), Fault> {
    database.busy_timeout(wait)?;
    let transaction = database.transaction()?;
    schema::write(&transaction, run)?;
    Ok(transaction.commit()?)
}

fn remove(path: &Path) {
    // The caller is reporting another failure, and the file holds nothing.
    let _ = fs::remove_file(path);
}
