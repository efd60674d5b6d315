//! Reading the sizes that one thread asks of its allocator.

use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use whyslow_symbols::{Module, Symbols, Trace};

use super::{BREAKPOINTS, MOST_FILES, Surroundings, choose, own_and_named_code};
use crate::agent::job::Tracer;
use crate::agent::perf::{Recorder, Trap};
use crate::agent::proc::Mapping;

pub(super) const CALLS_A_BURST: u32 = 4;
const MOST_CALLERS: usize = 256;
/// Sampling waits while their names are read.
const MOST_FUNCTIONS: usize = 50_000;
/// Parts of the names of libraries that may hold an allocator.
const LIBRARIES: &[&str] = &["libc.", "libc-", "ld-musl", "alloc"];
/// A larger request cannot succeed, and would swamp a mean.
const LARGEST_REQUEST: u64 = 1 << 47;

/// The arguments whose product is the size.
type Factors = &'static [usize];

/// The C++ library's `operator new` calls `malloc`, but that of another allocator does not.
const FUNCTIONS: &[(&str, Factors)] = &[
    ("malloc", &[0]),
    ("calloc", &[0, 1]),
    ("realloc", &[1]),
    ("posix_memalign", &[2]),
    ("aligned_alloc", &[1]),
    ("memalign", &[1]),
    ("_rjem_malloc", &[0]),
    ("_rjem_mallocx", &[0]),
    ("mi_malloc", &[0]),
    ("mi_malloc_aligned", &[0]),
];
const OPERATORS: &[(&str, Factors)] = &[("_Znwm", &[0]), ("_Znam", &[0])];

/// The allocating functions of each file, by its inode, at their offsets in it.
#[derive(Default)]
pub(super) struct Allocators(FxHashMap<u64, Arc<[(u64, Factors)]>>);

impl Allocators {
    fn of(&mut self, tracer: &mut Tracer, tid: u32, mapping: &Mapping) -> Arc<[(u64, Factors)]> {
        if self.0.len() == MOST_FILES {
            self.0.clear();
        }
        let functions = self.0.entry(mapping.inode).or_insert_with(|| {
            let module = tracer.module(tid, mapping);
            tracer.read_first(|| module.map(|module| find_functions(&module)).unwrap_or_default().into())
        });
        functions.clone()
    }
}

fn find_functions(module: &Module) -> Vec<(u64, Factors)> {
    let wanted = || FUNCTIONS.iter().chain(OPERATORS.iter().filter(|_| module.file_name().contains("alloc")));
    let symbols = Symbols::of_code(module);
    let mut starts: Vec<_> =
        symbols.extents().filter(|extent| !extent.is_ifunc).map(|extent| extent.range.start).collect();
    starts.sort_unstable();
    starts.dedup();
    let allocating = |start: u64| {
        let names = symbols.names_at(start);
        let (_, factors) = wanted().find(|(wanted, _)| names.iter().any(|name| name == wanted))?;
        let segment = module.segments().find(|segment| segment.addresses.contains(&start))?;
        Some((segment.file_offset.checked_add(start - segment.addresses.start)?, *factors))
    };
    starts.into_iter().take(MOST_FUNCTIONS).filter_map(allocating).collect()
}

struct Entry {
    address: u64,
    factors: Factors,
    /// Recent bursts in which it was armed, and in which it was called.
    bursts: (f64, f64),
}

pub(super) struct Allocations {
    entries: Vec<Entry>,
    /// The calls of the open batch, and the sum of their sizes.
    callers: FxHashMap<Trace, (u32, u64)>,
}

impl Allocations {
    pub(super) fn new(allocators: &mut Allocators, tracer: &mut Tracer, tid: u32) -> Self {
        let mut entries = Vec::new();
        for (mapping, _) in own_and_named_code(tid, LIBRARIES) {
            entries.extend(allocators.of(tracer, tid, &mapping).iter().filter_map(|&(offset, factors)| {
                let address = mapping.range.start.checked_add(offset.checked_sub(mapping.offset)?)?;
                mapping.range.contains(&address).then_some(Entry { address, factors, bursts: (0.0, 0.0) })
            }));
        }
        Self { entries, callers: FxHashMap::default() }
    }

    /// Arms the functions that have lately been called, and one other by turns.
    pub(super) fn arm(&mut self, recorder: &Recorder, around: &mut Surroundings) -> io::Result<Vec<Trap>> {
        let is_in_use = |entry: &&mut Entry| entry.bursts.1 >= 0.2 * entry.bursts.0;
        let (mut chosen, idle): (Vec<_>, Vec<_>) = self.entries.iter_mut().partition(is_in_use);
        fastrand::shuffle(&mut chosen);
        chosen.truncate(BREAKPOINTS - 1);
        chosen.extend(choose(idle.into_iter(), |_| 1.0));
        let mut traps = Vec::new();
        for entry in chosen {
            match recorder.trap(entry.address, around.job.tracer.stack_bytes) {
                Ok(trap) => traps.push(trap),
                Err(error) if traps.is_empty() => return Err(error),
                Err(_) => break,
            }
            entry.bursts = (entry.bursts.0 * 0.8 + 1.0, entry.bursts.1 * 0.8);
        }
        traps.iter().try_for_each(|trap| trap.arm(CALLS_A_BURST))?;
        *around.traps += traps.len() as u32;
        Ok(traps)
    }

    pub(super) fn collect(&mut self, traps: Vec<Trap>, recorder: &Recorder, around: &mut Surroundings) {
        drop(traps);
        recorder.hits(|hit| {
            *around.hits += 1;
            let address = hit.registers.frame.ip;
            let Some(entry) = self.entries.iter_mut().find(|entry| entry.address == address) else { return };
            entry.bursts.1 = entry.bursts.0;
            let size =
                entry.factors.iter().fold(1u64, |size, &index| size.saturating_mul(hit.registers.arguments[index]));
            if let Some(trace) = around.trace(&hit, address).filter(|_| size < LARGEST_REQUEST)
                && (self.callers.len() < MOST_CALLERS || self.callers.contains_key(&trace))
            {
                let (seen, bytes) = self.callers.entry(trace).or_default();
                (*seen, *bytes) = (*seen + 1, bytes.saturating_add(size));
            }
        });
    }

    pub(super) fn end_batch(&mut self) -> Vec<(Trace, (u32, u64))> {
        self.callers.drain().collect()
    }
}
