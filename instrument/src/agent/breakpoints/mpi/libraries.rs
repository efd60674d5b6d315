//! The entry points of MPI's libraries, and the call of one that a stack shows.
//!
//! Every binding calls the C function, so that is where calls are examined. But Open MPI's Fortran bindings pass it
//! copies of the requests, and `mpi_f08` copies arrays of them, so there a request is followed at the binding's entry.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use whyslow_symbols::{Location, Module, Symbols, Trace, is_mpi_interface};

use super::arguments::Abi;
use super::signatures::{Role, SIGNATURES, Signature};
use crate::agent::breakpoints::MOST_FILES;
use crate::agent::job::Tracer;

#[derive(Clone)]
pub(super) struct Entry {
    pub location: Location,
    pub signature: &'static Signature,
    pub abi: Abi,
}

/// A call of MPI by the job's own code.
#[derive(Clone)]
pub(super) struct Call {
    /// Where it returns to.
    pub exit: Location,
    /// The C function.
    pub entry: Entry,
    /// The function that is given the program's own requests.
    pub outer: Entry,
    /// A function of the library in which those requests are started.
    pub beside_starters: Entry,
}

struct Library {
    /// In order of address.
    functions: Vec<(Range<u64>, &'static Signature)>,
    abi: Abi,
}

impl Library {
    fn read(module: &Module) -> Option<Self> {
        let symbols = Symbols::of_code(module);
        let mut ranges: Vec<_> = symbols.extents().map(|extent| extent.range).collect();
        ranges.sort_unstable_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        ranges.dedup_by_key(|range| range.start);
        let (mut in_c, mut in_fortran, mut in_f08, mut is_open_mpi) = (Vec::new(), Vec::new(), Vec::new(), false);
        let in_any_case = |name: &str| SIGNATURES.iter().find(|known| known.name.eq_ignore_ascii_case(name));
        for range in ranges {
            for name in symbols.names_at(range.start) {
                let private = name.strip_prefix("ompi_");
                is_open_mpi |= private.is_some();
                if let Some(name) = name.strip_prefix("PMPI_") {
                    in_c.extend(SIGNATURES.iter().find(|known| known.name == name).map(|known| (range.clone(), known)));
                } else if let Some(name) = private.and_then(|name| name.strip_suffix("_f")) {
                    in_fortran.extend(in_any_case(name).map(|known| (range.clone(), known)));
                } else if let Some(name) = name.strip_prefix("mpi_").and_then(|name| name.strip_suffix("_f08_")) {
                    let known = in_any_case(name).filter(|known| matches!(known.role, Role::Completes { .. }));
                    in_f08.extend(known.map(|known| (range.clone(), known)));
                }
            }
        }
        let abi = if is_open_mpi { Abi::OpenMpi } else { Abi::Mpich };
        let kinds = [(in_c, abi), (in_fortran, Abi::OpenMpiFortran), (in_f08, Abi::Fortran2008)];
        kinds.into_iter().find(|(functions, _)| !functions.is_empty()).map(|(functions, abi)| Self { functions, abi })
    }

    fn entry_of(&self, inside: &Location) -> Option<Entry> {
        let index = self.functions.partition_point(|(range, _)| range.end <= inside.address);
        let (range, signature) = self.functions.get(index).filter(|(range, _)| range.contains(&inside.address))?;
        Some(Entry { location: inside.at(range.start), signature, abi: self.abi })
    }
}

#[derive(Default)]
pub(super) struct Libraries(FxHashMap<Arc<Module>, Option<Library>>);

impl Libraries {
    fn of(&mut self, tracer: &mut Tracer, module: &Arc<Module>) -> Option<&Library> {
        if self.0.len() >= MOST_FILES {
            self.0.clear();
        }
        let read = || tracer.read_first(|| is_mpi_interface(module.path()).then(|| Library::read(module)).flatten());
        self.0.entry(module.clone()).or_insert_with(read).as_ref()
    }

    /// MPI's calls of itself, as `MPI_File_write_all` makes, are not the job's.
    pub(super) fn call_in(&mut self, tracer: &mut Tracer, trace: &Trace) -> Option<Call> {
        let (mut caller, mut f08, mut binding) = (None, None, None);
        for location in trace.locations().rev() {
            if !location.module().is_runtime() {
                caller = Some(location);
            } else if let Some(library) = self.of(tracer, location.module()) {
                let entry = library.entry_of(location);
                match library.abi {
                    Abi::Fortran2008 => f08 = f08.or(entry),
                    Abi::OpenMpiFortran => binding = binding.or(entry),
                    Abi::OpenMpi | Abi::Mpich => {
                        let (entry, caller) = (entry?, caller?);
                        let beside_starters = binding.unwrap_or_else(|| entry.clone());
                        let outer = f08.unwrap_or_else(|| beside_starters.clone());
                        return Some(Call {
                            exit: caller.at(caller.address.checked_add(1)?),
                            entry,
                            outer,
                            beside_starters,
                        });
                    }
                }
            }
        }
        None
    }

    /// All the functions of the library that `entry` is in.
    pub(super) fn beside(&mut self, tracer: &mut Tracer, entry: &Entry) -> Vec<Entry> {
        let functions = self.of(tracer, entry.location.module()).into_iter().flat_map(|library| &library.functions);
        functions
            .map(|(range, signature)| Entry { location: entry.location.at(range.start), signature, ..*entry })
            .collect()
    }
}

/// The functions that a module seems to import, in any language.
pub(super) fn imports(module: &Module) -> Vec<&'static Signature> {
    let names = module.section_range(".dynstr").and_then(|range| module.bytes(range).ok()).unwrap_or_default();
    let names = names.split(|&byte| byte == 0).filter_map(|name| whyslow_symbols::mpi_name(str::from_utf8(name).ok()?));
    names.filter_map(|name| SIGNATURES.iter().find(|known| name.strip_prefix("MPI_") == Some(known.name))).collect()
}
