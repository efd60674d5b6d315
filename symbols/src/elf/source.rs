//! Bytes of a file, read on demand. Nothing is mapped, as truncating a mapped file would kill us with SIGBUS.

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use crate::error::{Error, Result};

/// The most that one read may ask for, whatever a damaged header says.
const LARGEST_READ: u64 = 16 << 20;
const LONGEST_STRING: u64 = 16 << 10;

/// Tells one file, and one version of it, from another. Unlinking changes none of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Version {
    inode: (u64, u64),
    size: u64,
    modified: (i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        Self { inode: (file.dev(), file.ino()), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

#[derive(Debug)]
enum Backing {
    File(File, Version),
    Memory(Vec<u8>),
}

/// A stretch of a file or buffer.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    backing: Arc<Backing>,
    start: u64,
    len: u64,
}

impl Source {
    pub(crate) fn file(file: File) -> Result<Self> {
        let version = Version::of(&file.metadata()?);
        Ok(Self { backing: Arc::new(Backing::File(file, version)), start: 0, len: version.size })
    }

    pub(crate) fn memory(bytes: Vec<u8>) -> Self {
        Self { start: 0, len: bytes.len() as u64, backing: Arc::new(Backing::Memory(bytes)) }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The bytes that this keeps in memory.
    pub(crate) fn resident_size(&self) -> usize {
        match &*self.backing {
            Backing::File(..) => 0,
            Backing::Memory(bytes) => bytes.len(),
        }
    }

    pub(crate) fn version(&self) -> Option<Version> {
        match &*self.backing {
            Backing::File(_, version) => Some(*version),
            Backing::Memory(_) => None,
        }
    }

    pub(crate) fn ensure_unchanged(&self) -> Result<()> {
        match &*self.backing {
            Backing::File(file, version) if Version::of(&file.metadata()?) != *version => Err(Error::Changed),
            _ => Ok(()),
        }
    }

    pub(crate) fn slice(&self, offset: u64, len: u64) -> Result<Self> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(Error::damaged("a part lies past its end"));
        }
        Ok(Self { backing: self.backing.clone(), start: self.start + offset, len })
    }

    pub(crate) fn read_all(&self) -> Result<Vec<u8>> {
        if self.len > LARGEST_READ {
            return Err(Error::TooLarge("table of contents"));
        }
        match &*self.backing {
            Backing::Memory(bytes) => Ok(bytes[self.start as usize..][..self.len as usize].to_vec()),
            Backing::File(file, _) => {
                let mut bytes = vec![0; self.len as usize];
                let outcome = file.read_exact_at(&mut bytes, self.start);
                // Checked afterwards, because a write stamps the file before it changes the bytes.
                self.ensure_unchanged()?;
                Ok(outcome.map(|()| bytes)?)
            }
        }
    }

    pub(crate) fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        self.slice(offset, len)?.read_all()
    }

    /// Like `read`, but stops at the end.
    pub(crate) fn read_up_to(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        self.read(offset, len.min(self.len.saturating_sub(offset)))
    }

    /// The whole, in pieces of `size` bytes.
    pub(crate) fn chunks(&self, size: usize) -> impl Iterator<Item = Result<Vec<u8>>> {
        (0..self.len).step_by(size).map(move |offset| self.read_up_to(offset, size as u64))
    }

    /// The NUL-terminated string at `offset`.
    pub(crate) fn string(&self, offset: u64) -> Result<String> {
        let mut bytes = self.read_up_to(offset, 256)?;
        if !bytes.contains(&0) {
            bytes = self.read_up_to(offset, LONGEST_STRING)?;
        }
        Ok(String::from_utf8_lossy(until_nul(&bytes)).into_owned())
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
