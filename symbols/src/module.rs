//! An executable or library, shared by every process that maps it.

use std::fmt;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::debug_file;
use crate::elf::{Elf, Exports, Slots, Source};
use crate::error::{Error, Result};
use crate::first_reading;
use crate::naming::is_runtime_library;
use crate::unwind::UnwindTables;

/// Reads only from the file that it was opened with, and refuses to once that has been overwritten.
pub struct Module {
    /// Equal for the same version of the same file under the same path.
    pub(crate) id: u64,
    pub(crate) elf: Elf,
    pub(crate) root: PathBuf,
    /// The whole of it is a system runtime.
    pub(crate) is_runtime: bool,
    path: String,
    build_id: Option<Vec<u8>>,
    eh_frame: OnceLock<Option<UnwindTables>>,
    debug_frame: OnceLock<Option<UnwindTables>>,
    debug_file: OnceLock<Option<Elf>>,
    slots: OnceLock<Slots>,
    exports: OnceLock<Exports>,
    problem: OnceLock<Error>,
}

impl Module {
    /// Reads the headers only. `path` is the file's name as the job knows it, and `root` the job's root directory,
    /// under which debug files are looked for as well as under ours.
    pub fn open(file: File, path: &str, root: &Path) -> Result<Self> {
        let source = Source::file(file)?;
        let id = identity((path, source.version()));
        first_reading::timed(|| Self::new(id, source, path, root))
    }

    /// For an image with no file, such as the vDSO.
    pub fn from_memory(name: &str, image: Vec<u8>) -> Result<Self> {
        Self::new(identity((name, &image)), Source::memory(image), name, Path::new("/"))
    }

    fn new(id: u64, source: Source, path: &str, root: &Path) -> Result<Self> {
        let elf = Elf::parse(source)?;
        Ok(Self {
            id,
            build_id: elf.build_id(),
            elf,
            root: root.to_owned(),
            is_runtime: is_runtime_library(file_name(path)),
            path: path.to_owned(),
            eh_frame: OnceLock::new(),
            debug_frame: OnceLock::new(),
            debug_file: OnceLock::new(),
            slots: OnceLock::new(),
            exports: OnceLock::new(),
            problem: OnceLock::new(),
        })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_runtime(&self) -> bool {
        self.is_runtime
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    pub fn file_name(&self) -> &str {
        file_name(&self.path)
    }

    /// Gives the value of a reading that worked, and remembers the first that did not.
    pub(crate) fn check<T>(&self, reading: Result<T>) -> Option<T> {
        // An overwritten file looks like a damaged one to the parsers.
        reading
            .map_err(|error| self.problem.get_or_init(|| self.elf.source.ensure_unchanged().err().unwrap_or(error)))
            .ok()
    }

    /// The first reason that a part of it could not be read.
    pub fn problem(&self) -> Option<&Error> {
        self.problem.get()
    }

    fn lazily<'a, T: Default>(&self, cell: &'a OnceLock<T>, load: impl FnOnce() -> Result<T>) -> &'a T {
        cell.get_or_init(|| first_reading::timed(|| self.check(load()).unwrap_or_default()))
    }

    /// The second is loaded only if the iterator gets that far.
    pub(crate) fn unwind_tables(&self) -> impl Iterator<Item = &UnwindTables> {
        let debug_frame = std::iter::once_with(|| {
            self.lazily(&self.debug_frame, || match UnwindTables::debug_frame(&self.elf)? {
                None => self.debug_file().map_or(Ok(None), UnwindTables::debug_frame),
                own => Ok(own),
            })
        });
        self.lazily(&self.eh_frame, || UnwindTables::eh_frame(&self.elf)).iter().chain(debug_frame.flatten())
    }

    /// The bounds of the function at `address`, by the unwind tables, which stripping leaves in.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.unwind_tables().find_map(|tables| self.check(tables.function_at(address))?)
    }

    pub(crate) fn debug_file(&self) -> Option<&Elf> {
        self.lazily(&self.debug_file, || Ok(debug_file::find(self))).as_ref()
    }

    pub(crate) fn slots(&self) -> &Slots {
        self.lazily(&self.slots, || Slots::load(&self.elf))
    }

    pub(crate) fn exports(&self) -> &Exports {
        self.lazily(&self.exports, || Exports::load(&self.elf))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn identity(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Module {}

impl Hash for Module {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id);
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.path)
    }
}
