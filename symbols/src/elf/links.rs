//! What a module imports and exports.

use std::hash::BuildHasher;

use gimli::Reader;
use goblin::elf::dynamic::DT_NEEDED;
use goblin::elf::section_header::{SHT_DYNAMIC, SHT_DYNSYM, SHT_RELA};
use goblin::elf::{Dyn, Sym};
use goblin::elf64::reloc::{SIZEOF_RELA, r_sym, r_type};
use rustc_hash::FxBuildHasher;
use scroll::Pread;

use super::symbols::kind_of;
use super::{CONTEXT, Elf, Kind, PagedReader, addresses, for_each_record};
use crate::error::{Error, Result};
use crate::machine::{WORD, relocation};

const MOST_ENTRIES: usize = 200_000;
/// Packed relative relocations.
const SHT_RELR: u32 = 19;

/// What the loader puts in a slot of the global offset table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The function of this name, from whichever module has it.
    Import(String),
    /// This address of the same module.
    Local(u64),
    /// The variant that the IFUNC resolver at this address chooses.
    ChosenBy(u64),
}

struct Relocation {
    slot: u64,
    info: u64,
    addend: u64,
}

/// The relocations of the global offset table, sorted by slot.
#[derive(Default)]
pub(crate) struct Slots(Vec<Relocation>);

impl Slots {
    pub(crate) fn load(elf: &Elf) -> Result<Self> {
        let tables: Vec<_> = [".got", ".got.plt"].iter().filter_map(|name| elf.section(name)).map(addresses).collect();
        let mut relocations = Vec::new();
        for_each_relocation(elf, |relocation| {
            if tables.iter().any(|table| table.contains(&relocation.slot)) && relocations.len() < MOST_ENTRIES {
                relocations.push(relocation);
            }
        })?;
        relocations.sort_unstable_by_key(|relocation| relocation.slot);
        Ok(Self(relocations))
    }

    pub(crate) fn get(&self, elf: &Elf, slot: u64) -> Option<Slot> {
        let found = &self.0[self.0.binary_search_by_key(&slot, |relocation| relocation.slot).ok()?];
        match r_type(found.info) {
            relocation::RELATIVE => Some(Slot::Local(found.addend)),
            relocation::IRELATIVE => Some(Slot::ChosenBy(found.addend)),
            relocation::JUMP_SLOT | relocation::GLOB_DAT => dynamic_name(elf, r_sym(found.info)).ok().map(Slot::Import),
            _ => None,
        }
    }
}

fn for_each_relocation(elf: &Elf, mut visit: impl FnMut(Relocation)) -> Result<()> {
    for section in elf.sections_of_type(SHT_RELA).filter(|section| section.is_alloc()) {
        for chunk in elf.contents(section)?.chunks(SIZEOF_RELA * 2048) {
            for record in chunk?.chunks_exact(SIZEOF_RELA) {
                let word = |index: usize| record.pread_with(index * 8, scroll::LE).unwrap_or(0);
                visit(Relocation { slot: word(0), info: word(1), addend: word(2) });
            }
        }
    }
    Ok(())
}

pub(crate) fn for_each_pointer(elf: &Elf, mut visit: impl FnMut(u64, u64)) -> Result<()> {
    for_each_relocation(elf, |each| {
        if matches!(r_type(each.info), relocation::RELATIVE | relocation::IRELATIVE) {
            visit(each.slot, each.addend);
        }
    })?;
    for section in elf.sections_of_type(SHT_RELR) {
        let mut next = 0;
        for entry in elf.contents(section)?.read_all()?.as_chunks().0.iter().copied().map(u64::from_le_bytes) {
            // An even entry is a place, and an odd one a bitmap of the 63 words that follow.
            let (first, bitmap, words) = if entry & 1 == 0 { (entry, 1, 1) } else { (next, entry >> 1, 63) };
            let values = elf.loaded_from(first)?.read_up_to(0, words * WORD)?;
            for (index, value) in (0..).zip(values.as_chunks().0).filter(|(index, _)| bitmap >> index & 1 == 1) {
                visit(first.wrapping_add(index * WORD), u64::from_le_bytes(*value));
            }
            next = first.wrapping_add(words * WORD);
        }
    }
    Ok(())
}

fn dynamic_name(elf: &Elf, index: u32) -> Result<String> {
    let table = elf.sections_of_type(SHT_DYNSYM).next().ok_or_else(|| Error::damaged("no dynamic symbols"))?;
    let size = Sym::size(CONTEXT.container) as u64;
    let symbol: Sym = elf.contents(table)?.read(u64::from(index) * size, size)?.pread_with(0, CONTEXT)?;
    elf.contents(elf.linked(table)?)?.string(symbol.st_name as u64)
}

/// The addresses of exported functions, sorted by the hash of their names.
#[derive(Default)]
pub(crate) struct Exports(Vec<(u64, u64)>);

impl Exports {
    pub(crate) fn load(elf: &Elf) -> Result<Self> {
        let Some(table) = elf.sections_of_type(SHT_DYNSYM).next() else { return Ok(Self::default()) };
        let mut exports = Vec::new();
        for_each_record(&elf.contents(table)?, |symbol: Sym| {
            if kind_of(&symbol) == Some(Kind::Code) && exports.len() < MOST_ENTRIES {
                exports.push((symbol.st_name as u64, symbol.st_value));
            }
        })?;
        // In the order of the strings, so that each page is read once.
        exports.sort_unstable();
        let strings = PagedReader::new(elf.contents(elf.linked(table)?)?);
        for (name, _) in &mut exports {
            let mut string = strings.clone();
            string.skip(*name as usize)?;
            *name = FxBuildHasher.hash_one(&*string.read_null_terminated_slice()?.to_slice()?);
        }
        exports.sort_unstable();
        Ok(Self(exports))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|export| export.1)
    }

    /// One address for each version of the function.
    pub(crate) fn addresses(&self, name: &str) -> impl Iterator<Item = u64> {
        let hash = FxBuildHasher.hash_one(name.as_bytes());
        let from = &self.0[self.0.partition_point(|export| export.0 < hash)..];
        from.iter().take_while(move |export| export.0 == hash).map(|export| export.1)
    }
}

pub(crate) fn needed_libraries(elf: &Elf) -> Result<Vec<String>> {
    let Some(section) = elf.sections_of_type(SHT_DYNAMIC).next() else { return Ok(Vec::new()) };
    let mut offsets = Vec::new();
    for_each_record(&elf.contents(section)?, |entry: Dyn| {
        offsets.extend((entry.d_tag == DT_NEEDED).then_some(entry.d_val))
    })?;
    let strings = elf.contents(elf.linked(section)?)?;
    offsets.into_iter().take(1024).map(|offset| strings.string(offset)).collect()
}
