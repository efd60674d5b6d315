//! Opening a run file without changing it or trusting it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, ffi};

use crate::error::Fault;
use crate::file::{journal_of, open};
use crate::{Error, Run, schema};

// From the description of SQLite's file header.
const MAGIC: &[u8] = b"SQLite format 3\0";
const USER_VERSION_AT: usize = 60;
const APPLICATION_ID_AT: usize = 68;
const HEADER_BYTES: u64 = 100;

/// Far above what the search's caps allow. The file is read into memory.
const MOST_BYTES: u64 = 1 << 30;

/// Reads the last whole save, even of a run that is still going or was killed. The file is never written to.
pub fn load(path: impl AsRef<Path>) -> Result<Run, Error> {
    let path = path.as_ref();
    identify(path)?;
    read(path).map_err(|fault| fault.while_loading(path))
}

/// Looks at the header alone, since SQLite leaves files beside some databases merely by opening them.
pub(crate) fn identify(path: &Path) -> Result<(), Error> {
    let unreadable = |error: io::Error| Fault::from(error).while_loading(path);
    let refuse = |what| Err(Error::NotARunFile { path: path.into(), what });
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return refuse(if metadata.is_dir() { "a folder" } else { "a pipe, socket or device" });
    }
    let mut header = Vec::new();
    File::open(path).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut header)).map_err(unreadable)?;
    if !header.starts_with(MAGIC) {
        return refuse(if header.is_empty() { "an empty file" } else { "some other kind of file" });
    }
    let field = |at: usize| header.get(at..)?.first_chunk().copied();
    match (field(APPLICATION_ID_AT).map(i32::from_be_bytes), field(USER_VERSION_AT).map(u32::from_be_bytes)) {
        (None, _) => Err(Fault::Invalid("header").while_loading(path)),
        (Some(id), _) if id != schema::APPLICATION_ID => refuse("another program's SQLite database"),
        (_, Some(format)) if format > schema::FORMAT => Err(Error::Newer { path: path.into(), format }),
        _ if metadata.len() > MOST_BYTES => Err(Error::TooLarge(path.into())),
        _ if has_odd_journal(path) => Err(Fault::Invalid("journal").while_loading(path)),
        _ => Ok(()),
    }
}

/// SQLite would open it, and `recover` copy it.
fn has_odd_journal(path: &Path) -> bool {
    let journal = path.canonicalize().and_then(|path| fs::metadata(journal_of(&path)));
    journal.is_ok_and(|journal| !journal.is_file() || journal.len() > MOST_BYTES)
}

fn read(path: &Path) -> Result<Run, Fault> {
    let mut database = match copy_to_memory(path, OpenFlags::SQLITE_OPEN_READ_ONLY) {
        Err(Fault::Sqlite(error)) if needs_rollback(&error) => recover(path)?,
        copied => copied?,
    };
    // A view, trigger or virtual table posing as one of our tables could run for ever.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    let virtual_tables = "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'table' AND rootpage = 0)";
    if database.query_row(virtual_tables, [], |row| row.get(0))? {
        return Err(Fault::Invalid("table"));
    }
    schema::migrate(&mut database)?;
    schema::read(&database)
}

/// Holds the file's lock only while its pages are copied, so that a search that is saving to it hardly waits.
fn copy_to_memory(path: &Path, access: OpenFlags) -> Result<Connection, Fault> {
    let mut file = open(path, access)?;
    let locked = file.transaction()?;
    locked.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
    let mut memory = Connection::open_in_memory()?;
    let step = Backup::new(&locked, &mut memory)?.step(-1)?;
    if step == StepResult::Done { Ok(memory) } else { Err(Fault::Invalid("pages")) }
}

fn needs_rollback(error: &rusqlite::Error) -> bool {
    error.sqlite_error().is_some_and(|error| error.extended_code == ffi::SQLITE_READONLY_ROLLBACK)
}

/// The writer died in mid-save. Undoing that save means writing, so it is done to a copy.
fn recover(path: &Path) -> Result<Connection, Fault> {
    let folder = tempfile::tempdir()?;
    let (original, copy) = (path.canonicalize()?, folder.path().join("run"));
    for (from, to) in [(journal_of(&original), journal_of(&copy)), (original, copy.clone())] {
        // Not fs::copy, which would carry over a read-only mode.
        io::copy(&mut File::open(from)?, &mut File::create(to)?)?;
    }
    copy_to_memory(&copy, OpenFlags::SQLITE_OPEN_READ_WRITE)
}
