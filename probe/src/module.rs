//! The executable and libraries of a process, and points in them.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use whyslow_patch::Place;
use whyslow_structure::Program;
use whyslow_symbols::AddressSpace;
use whyslow_tracer::maps::{self, Mapping};
use whyslow_tracer::task;

use crate::Error;

/// Past this many files, those that were read so far are forgotten.
const MOST_PROGRAMS: usize = 512;

/// An executable or library, as one process has loaded it.
#[derive(Clone)]
pub struct Module {
    pub(crate) program: Arc<Program>,
    path: PathBuf,
    pub(crate) bias: u64,
    pub(crate) inode: u64,
    pub(crate) code: Range<u64>,
    lookups: Lookups,
}

/// The functions of one file that have been looked up by name, found or not.
type Lookups = Arc<Mutex<HashMap<&'static str, Option<u64>>>>;

/// Where a probe can go.
#[derive(Clone)]
pub struct Point {
    pub(crate) module: Module,
    pub(crate) function: u64,
    pub(crate) place: Place,
}

impl Point {
    /// Another place in the same function.
    #[must_use]
    pub fn at(&self, place: Place) -> Self {
        Self { place, ..self.clone() }
    }
}

impl Module {
    /// Its file, as the process names it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What is added to the file's addresses to give the process's.
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// Its functions, calls and loops. Every process of one helper shares it.
    #[doc(hidden)]
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// A place in the function that starts at this address of the file.
    pub fn point(&self, function: u64, place: Place) -> Point {
        Point { module: self.clone(), function, place }
    }

    /// For names that are looked up at every exec, since a search demangles all of the file's.
    pub(crate) fn remembered_entry(&self, name: &'static str) -> Option<Point> {
        let mut lookups = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
        let function = *lookups.entry(name).or_insert_with(|| Some(self.entries(name).pop()?.function));
        Some(self.point(function?, Place::Entry))
    }

    /// The entries of the functions whose symbol or demangled name matches a glob. Those that only choose an
    /// implementation at load time, as `memcpy` does, are left out.
    pub fn entries(&self, glob: &str) -> Vec<Point> {
        let routines = self.program.matching(glob).into_iter().filter(|routine| !routine.is_ifunc);
        routines.map(|routine| self.point(routine.range.start, Place::Entry)).collect()
    }
}

/// A file's device, inode, size and time of change.
type Version = (u64, u64, u64, i64, i64);
type Parsed = (Arc<whyslow_symbols::Module>, Arc<Program>, Lookups);

/// The files that have been read.
#[derive(Default)]
pub(crate) struct Programs(Mutex<HashMap<Version, Parsed>>);

impl Programs {
    /// The executable comes first. A file that cannot be read, or has been replaced, is left out.
    pub(crate) fn loaded_in(&self, pid: u32) -> Result<Vec<Module>, Error> {
        let folder = task::folder(pid)?;
        let executable = folder.join("exe").metadata()?.ino();
        let mut modules: Vec<Module> = Vec::new();
        for mapping in maps::read(pid)?.iter().filter(|it| it.is_executable && !it.is_shared && it.inode != 0) {
            let Some(module) = self.load(&folder, mapping, mapping.inode == executable) else { continue };
            match modules.last_mut().filter(|last| (last.inode, last.bias) == (module.inode, module.bias)) {
                Some(last) => last.code.end = module.code.end,
                None => modules.push(module),
            }
        }
        modules.sort_by_key(|module| module.inode != executable);
        Ok(modules)
    }

    fn load(&self, folder: &Path, mapping: &Mapping, is_executable: bool) -> Option<Module> {
        let root = folder.join("root");
        let path = if is_executable { folder.join("exe") } else { root.join(mapping.path.strip_prefix("/").ok()?) };
        let about = path.metadata().ok().filter(|about| about.is_file() && about.ino() == mapping.inode)?;
        let version = (about.dev(), about.ino(), about.size(), about.mtime(), about.mtime_nsec());
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(&version) {
            let name = mapping.path.to_string_lossy();
            let elf = Arc::new(whyslow_symbols::Module::open(File::open(path).ok()?, &name, &root).ok()?);
            if known.len() >= MOST_PROGRAMS {
                known.clear();
            }
            known.insert(version, (Arc::clone(&elf), Arc::new(Program::new(elf)), Lookups::default()));
        }
        let (elf, program, lookups) = known.get(&version)?.clone();
        let mut space = AddressSpace::default();
        space.map(mapping.range.clone(), mapping.offset, Some(elf));
        let bias = mapping.range.start.wrapping_sub(space.locate_code(mapping.range.start)?.address);
        let (path, code) = (mapping.path.clone(), mapping.range.clone());
        Some(Module { program, path, bias, inode: mapping.inode, code, lookups })
    }
}
