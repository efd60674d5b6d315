//! Which code is mapped where in one process.

use std::ops::Range;
use std::sync::Arc;

use goblin::elf::program_header::PT_LOAD;

use crate::{Generated, Module};

/// An address as a module's own tables give it, and so the same in every process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub(crate) module: Arc<Module>,
    pub address: u64,
}

/// Stands for a location in a cache without keeping the module's file open.
pub(crate) type Key = (u64, u64);

impl Location {
    pub(crate) fn key(&self) -> Key {
        (self.module.id, self.address)
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    /// Another address in the same module.
    pub fn at(&self, address: u64) -> Self {
        Self { module: self.module.clone(), address }
    }
}

#[derive(Clone, Debug)]
struct Mapping {
    range: Range<u64>,
    module: Option<Arc<Module>>,
    /// The address in the process less the address in the module.
    bias: u64,
}

impl Mapping {
    fn locate(&self, address: u64) -> Option<Location> {
        Some(Location { module: self.module.clone()?, address: address.wrapping_sub(self.bias) })
    }
}

/// The executable mappings of a process.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    /// Sorted and disjoint.
    mappings: Vec<Mapping>,
    /// Forks share it until it changes.
    generated: Arc<Generated>,
}

impl AddressSpace {
    /// Records an executable mapping in place of whatever it overlaps. No module means anonymous or unreadable code.
    pub fn map(&mut self, range: Range<u64>, file_offset: u64, module: Option<Arc<Module>>) {
        if range.is_empty() {
            return;
        }
        let bias = module.as_ref().and_then(|module| bias(module, &range, file_offset));
        let first = self.mappings.partition_point(|old| old.range.end <= range.start);
        let end = self.mappings.partition_point(|old| old.range.start < range.end);
        let overlapped = &self.mappings[first..end];
        let before = overlapped.first().map(|old| Mapping { range: old.range.start..range.start, ..old.clone() });
        let after = overlapped.last().map(|old| Mapping { range: range.end..old.range.end, ..old.clone() });
        let new = Mapping { range, module: bias.and(module), bias: bias.unwrap_or(0) };
        let pieces = [before, Some(new), after].into_iter().flatten().filter(|piece| !piece.range.is_empty());
        self.mappings.splice(first..end, pieces);
        // A JIT compiler maps its code piece by piece, without end.
        self.mappings.dedup_by(|next, last| {
            let joins = last.module.is_none() && next.module.is_none() && last.range.end == next.range.start;
            if joins {
                last.range.end = next.range.end;
            }
            joins
        });
    }

    pub fn generated(&self) -> &Generated {
        &self.generated
    }

    pub fn generated_mut(&mut self) -> &mut Generated {
        Arc::make_mut(&mut self.generated)
    }

    pub fn covers(&self, address: u64) -> bool {
        self.mapping_at(address).is_some()
    }

    /// Finds `address` in the `.data` or `.bss` of a module whose code is mapped.
    pub fn locate_data(&self, address: u64) -> Option<Location> {
        let mut locations = self.mappings.iter().filter_map(|mapping| mapping.locate(address));
        locations.find(|found| found.module.elf.segment_at(found.address).is_some_and(|segment| segment.is_write()))
    }

    pub fn locate_code(&self, address: u64) -> Option<Location> {
        self.mapping_at(address)?.locate(address)
    }

    /// The inverse of [`Self::locate_code`].
    pub fn address_of(&self, code: &Location) -> Option<u64> {
        let mut own = self.mappings.iter().filter(|mapping| mapping.module.as_ref() == Some(&code.module));
        own.find_map(|mapping| Some(code.address.wrapping_add(mapping.bias)).filter(|at| mapping.range.contains(at)))
    }

    fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.range.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.range.start <= address)
    }
}

/// Some linkers put several segments in one page of the file, so only executable ones are considered.
fn bias(module: &Module, range: &Range<u64>, file_offset: u64) -> Option<u64> {
    let file_end = file_offset.saturating_add(range.end - range.start);
    let shared_bytes =
        |offset: u64, size: u64| offset.saturating_add(size).min(file_end).saturating_sub(offset.max(file_offset));
    let code = module.elf.segments(PT_LOAD).filter(|segment| segment.is_executable());
    let overlaps = code.map(|segment| (shared_bytes(segment.p_offset, segment.p_filesz), segment));
    let (_, segment) = overlaps.filter(|(shared, _)| *shared > 0).max_by_key(|(shared, _)| *shared)?;
    Some(range.start.wrapping_sub(file_offset).wrapping_add(segment.p_offset).wrapping_sub(segment.p_vaddr))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mappings_stay_disjoint_and_cover_exactly_what_was_mapped() {
        let path = std::env::current_exe().unwrap();
        let module = Arc::new(Module::open(std::fs::File::open(path).unwrap(), "test", "/".as_ref()).unwrap());
        let code = module.elf.segments(PT_LOAD).find(|segment| segment.is_executable()).unwrap().clone();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut space, mut model) = (AddressSpace::default(), [None; 64]);
            for _ in 0..8 {
                let (start, named) = (random.u64(0..48), random.bool());
                let range = start..start + random.u64(0..16);
                space.map(range.clone(), code.p_offset, named.then(|| module.clone()));
                range.for_each(|at| model[at as usize] = Some(named.then_some(code.p_vaddr + at - start)));
            }
            for (at, expected) in (0..).zip(model) {
                assert_eq!(space.covers(at).then(|| space.locate_code(at).map(|found| found.address)), expected);
            }
        }
    }
}
