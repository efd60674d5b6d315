//! One module, analysed as far as it is asked about.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use whyslow_symbols::{Error, Module, Symbols};

use crate::entries::Entries;
use crate::flow::{self, Callee, Flow, Undecodable};
use crate::restartable;
use crate::routine::{self, Routine};

const GO_SECTIONS: [&str; 3] = [".go.buildinfo", ".gopclntab", ".note.go.buildid"];

pub struct Program {
    module: Arc<Module>,
    symbols: OnceLock<Symbols>,
    routines: OnceLock<Vec<Routine>>,
    entries: OnceLock<Result<Entries, Error>>,
    /// The places of relocated addresses of code, sorted, with those addresses.
    pointers: OnceLock<Vec<(u64, u64)>>,
    restartable: OnceLock<Vec<Range<u64>>>,
    flows: Memo<Result<Arc<Flow>, Undecodable>, 32>,
    /// Whether the function at an address never returns.
    pub(crate) dead_ends: Memo<bool, 16_384>,
    /// What a stub or a slot leads to.
    pub(crate) callees: Memo<Callee, 4096>,
    owners: Memo<Arc<[Range<u64>]>, 4096>,
}

impl Program {
    /// Reads nothing yet.
    pub fn new(module: Arc<Module>) -> Self {
        Self {
            module,
            symbols: OnceLock::new(),
            routines: OnceLock::new(),
            entries: OnceLock::new(),
            pointers: OnceLock::new(),
            restartable: OnceLock::new(),
            flows: Memo::default(),
            dead_ends: Memo::default(),
            callees: Memo::default(),
            owners: Memo::default(),
        }
    }

    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        // Findings name a module as the kernel does, by the file behind any link.
        let path = path.as_ref().canonicalize()?;
        if !path.is_file() {
            return Err(Error::Foreign);
        }
        Ok(Self::new(Arc::new(Module::open(File::open(&path)?, &path.to_string_lossy(), Path::new("/"))?)))
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    pub fn is_go(&self) -> bool {
        GO_SECTIONS.iter().any(|name| self.module.has_section(name))
    }

    /// Whether any of these bytes is in a restartable sequence, arms one, or signs its abort handler.
    pub fn is_restartable(&self, bytes: Range<u64>) -> bool {
        let pinned = self.restartable.get_or_init(|| restartable::pinned_code(self));
        pinned.iter().any(|pinned| pinned.start < bytes.end && bytes.start < pinned.end)
    }

    /// In order of address, without cold parts and linkage stubs.
    pub fn functions(&self) -> &[Routine] {
        self.routines.get_or_init(|| routine::list(self))
    }

    /// The function that holds `address`, in its own range or in a cold part.
    pub fn at(&self, address: u64) -> Option<&Routine> {
        let starting_at = |start: u64| {
            let functions = self.functions();
            functions.get(functions.binary_search_by_key(&start, |function| function.range.start).ok()?)
        };
        let Some(part) = self.part_at(address) else { return starting_at(address) };
        let listed = starting_at(part.start);
        // Without its name, a cold part can pass for a function until all the code has been read.
        let named = listed.filter(|function| !function.symbols.is_empty());
        named.or_else(|| starting_at(self.owners(&part).first()?.start)).or(listed)
    }

    /// The bytes at `range`, or as many as the file has there.
    pub fn code(&self, range: Range<u64>) -> Result<Vec<u8>, Undecodable> {
        Ok(self.module.bytes(range)?)
    }

    pub fn flow(&self, function: &Routine) -> Result<Arc<Flow>, Undecodable> {
        self.flow_of(function.range.clone())
    }

    pub(crate) fn flow_of(&self, range: Range<u64>) -> Result<Arc<Flow>, Undecodable> {
        self.flows.get_or_insert_with(range.start, || flow::build(self, range).map(Arc::new))
    }

    /// As findings would name it. `None` for a call through a pointer.
    pub fn name_of(&self, callee: &Callee) -> Option<String> {
        match callee {
            Callee::Local(address) => Some(self.name(&self.symbols().names_at(*address), *address)),
            Callee::Import(symbol) => Some(self.symbols().demangle(symbol)),
            Callee::Computed => None,
        }
    }

    pub(crate) fn name(&self, symbols: &[String], start: u64) -> String {
        let unnamed = || format!("{}+{start:#x}", self.module.file_name());
        symbols.first().map_or_else(unnamed, |symbol| self.symbols().demangle(symbol))
    }

    /// Whether `address` can be reached other than from the instruction before it: by any branch in the module, a
    /// jump table, a landing pad, a symbol, a pointer or a return from a call. It is true wherever the code cannot be
    /// read, but does not account for [`Flow::has_unresolved_jumps`]. The first call reads all the module's code.
    pub fn is_entered_at(&self, address: u64) -> bool {
        let Some(entries) = self.entries() else { return true };
        if entries.is_branched_to(address) {
            return true;
        }
        let Some(part) = self.part_at(address) else { return entries.is_taken(address) };
        let Ok(flow) = self.flow_of(part.clone()) else { return true };
        let is_entered_by =
            |owner: &Range<u64>| self.flow_of(owner.clone()).is_ok_and(|flow| flow.is_entered_at(address));
        // A number can look like an address, but hardly that of an instruction.
        (entries.is_taken(address) && flow.index_of(address).is_some())
            || flow.is_entered_at(address)
            || self.owners(&part).iter().any(is_entered_by)
    }

    /// The functions that `part` is a cold part of.
    fn owners(&self, part: &Range<u64>) -> Arc<[Range<u64>]> {
        self.owners.get_or_insert_with(part.start, || {
            let is_cold = self.is_cold(part);
            let is_owner = |other: &Range<u64>| {
                (is_cold || self.may_be_cold_part_of(part, other))
                    && !self.is_cold(other)
                    && self.flow_of(other.clone()).is_ok_and(|flow| flow.parts[1..].contains(part))
            };
            let partners = self.entries().into_iter().flat_map(|entries| entries.partners(part.start));
            partners.filter_map(|start| self.part_at(start)).filter(is_owner).collect()
        })
    }

    fn entries(&self) -> Option<&Entries> {
        self.entries.get_or_init(|| Entries::scan(self)).as_ref().ok()
    }

    pub(crate) fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::of_code(&self.module))
    }

    /// The address at `place`, where the file has `stored`. Some linkers leave it to the relocation alone.
    pub(crate) fn pointer_at(&self, place: u64, stored: u64) -> u64 {
        if stored != 0 || self.module.is_fixed() {
            return stored;
        }
        let pointers = self.pointers.get_or_init(|| {
            let (code, mut pointers) = (self.module.code_ranges(), Vec::new());
            let is_code = |address: u64| code.iter().any(|range| range.contains(&address));
            // A table that cannot be read leaves its jump unresolved.
            let _ = self.module.for_each_pointer(|place, to| pointers.extend(is_code(to).then_some((place, to))));
            pointers.sort_unstable();
            pointers
        });
        pointers.binary_search_by_key(&place, |pointer| pointer.0).map_or(stored, |index| pointers[index].1)
    }
}

/// Answers by address. It starts afresh when full.
pub(crate) struct Memo<T, const CAPACITY: usize>(Mutex<FxHashMap<u64, T>>);

impl<T, const CAPACITY: usize> Default for Memo<T, CAPACITY> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone, const CAPACITY: usize> Memo<T, CAPACITY> {
    pub(crate) fn get_or_insert_with(&self, address: u64, make: impl FnOnce() -> T) -> T {
        let answers = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = answers().get(&address) {
            return known.clone();
        }
        let (answer, mut answers) = (make(), answers());
        if answers.len() >= CAPACITY {
            answers.clear();
        }
        answers.insert(address, answer.clone());
        answer
    }
}
