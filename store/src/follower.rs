//! Following a run file that another process may still be saving to.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::Fault;
use crate::presence::Party;
use crate::{Error, Run, load};

/// SQLite counts commits in these four bytes of its header.
const CHANGE_COUNTER_AT: u64 = 24;
/// Without locks, a writer is taken to be dead after missing two of its routine saves.
const LONGEST_SILENCE: Duration = Duration::from_secs(65);

/// While it exists, the writer can tell that someone is looking.
#[derive(Debug)]
pub struct Follower {
    path: PathBuf,
    file: File,
    loaded: Option<[u8; 4]>,
}

impl Follower {
    /// Gives the last whole save too.
    pub fn open(path: &Path) -> Result<(Self, Run), Error> {
        // Opening a pipe would wait for ever.
        load::identify(path)?;
        let file = File::open(path).map_err(|error| Fault::from(error).while_loading(path))?;
        Party::Follower.announce(&file);
        let loaded = changes(&file);
        Ok((Self { path: path.to_owned(), file, loaded }, load(path)?))
    }

    /// Whether more saves are to come. Ask before [`Follower::reload`], so that the last one is not missed.
    pub fn has_writer(&self) -> bool {
        Party::Writer.is_present(&self.file).unwrap_or_else(|| {
            let saved_at = self.file.metadata().and_then(|metadata| metadata.modified());
            saved_at.is_ok_and(|time| time.elapsed().unwrap_or_default() < LONGEST_SILENCE)
        })
    }

    /// The run, if it has been saved since it was last loaded. After a failure the next call tries again.
    pub fn reload(&mut self) -> Result<Option<Run>, Error> {
        if !self.is_in_place() {
            return Err(Error::Gone(self.path.clone()));
        }
        let saved = changes(&self.file);
        if saved == self.loaded {
            return Ok(None);
        }
        let run = load(&self.path)?;
        self.loaded = saved;
        Ok(Some(run))
    }

    /// SQLite refuses to save to a file that has left its path.
    fn is_in_place(&self) -> bool {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        fs::metadata(&self.path).map(identity).ok() == self.file.metadata().map(identity).ok()
    }
}

fn changes(file: &File) -> Option<[u8; 4]> {
    let mut counter = [0; 4];
    file.read_exact_at(&mut counter, CHANGE_COUNTER_AT).ok().map(|()| counter)
}
