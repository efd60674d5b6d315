//! A symbol table sorted by address. The names stay in the file.

use std::ops::Range;

use goblin::elf::Sym;
use goblin::elf::section_header::{SHN_ABS, SHN_UNDEF, SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{STB_GLOBAL, STB_LOCAL, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT};

use super::{Elf, Source, for_each_record};
use crate::Extent;
use crate::error::{Error, Result};

const MOST_SYMBOLS: usize = 700_000;
/// Identical code folding can put thousands of names on one address.
const MOST_ALIASES: usize = 16;
/// How far back to look for a symbol that encloses smaller ones.
const MOST_NESTED: usize = 32;
/// How far to look for a global symbol.
const MOST_LOCALS: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Code,
    Data,
}

struct Entry {
    address: u64,
    size: u32,
    name: u32,
    binding: u8,
    is_ifunc: bool,
}

impl Entry {
    fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size.into())
    }
}

pub(crate) struct SymbolTable {
    entries: Vec<Entry>,
    strings: Source,
}

impl SymbolTable {
    pub(crate) fn is_complete_in(elf: &Elf) -> bool {
        elf.sections_of_type(SHT_SYMTAB).next().is_some()
    }

    /// The full table, or else the dynamic one.
    pub(crate) fn load(elf: &Elf, kind: Kind) -> Result<Option<Self>> {
        let Some(section) = elf.sections_of_type(SHT_SYMTAB).chain(elf.sections_of_type(SHT_DYNSYM)).next() else {
            return Ok(None);
        };
        let mut entries = Vec::new();
        for_each_record(&elf.contents(section)?, |symbol: Sym| {
            if kind_of(&symbol) == Some(kind) && entries.len() <= MOST_SYMBOLS {
                let size = u32::try_from(symbol.st_size).unwrap_or(0);
                let (name, is_ifunc) = (symbol.st_name as u32, symbol.st_type() == STT_GNU_IFUNC);
                entries.push(Entry { address: symbol.st_value, size, name, binding: symbol.st_bind(), is_ifunc });
            }
        })?;
        if entries.len() > MOST_SYMBOLS {
            return Err(Error::TooLarge("symbol table"));
        }
        entries.sort_unstable_by_key(|entry| (entry.address, entry.name));
        entries.shrink_to_fit();
        Ok(Some(Self { entries, strings: elf.contents(elf.linked(section)?)? }))
    }

    pub(crate) fn extents(&self) -> impl Iterator<Item = Extent> {
        self.entries.iter().map(|entry| Extent { range: entry.range(), is_ifunc: entry.is_ifunc })
    }

    /// The extent of the symbol that holds `address`: never a mere neighbour.
    pub(crate) fn covering(&self, address: u64) -> Option<Range<u64>> {
        let before = &self.entries[..self.entries.partition_point(|entry| entry.address <= address)];
        let holder = before.iter().rev().take(MOST_NESTED).find(|entry| address - entry.address < entry.size.into());
        holder.map(Entry::range)
    }

    /// The name that a programmer would use comes first.
    pub(crate) fn names_at(&self, address: u64) -> Result<Vec<String>> {
        let from = &self.entries[self.entries.partition_point(|entry| entry.address < address)..];
        let mut aliases = Vec::new();
        for entry in from.iter().take_while(|entry| entry.address == address).take(MOST_ALIASES) {
            let mut name = self.strings.string(entry.name.into())?;
            name.truncate(name.find('@').unwrap_or(name.len()));
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            let rank = (entry.size == 0, underscores, entry.binding == STB_LOCAL, name.len());
            if !name.is_empty() {
                aliases.push((rank, entry.binding != STB_GLOBAL, name));
            }
        }
        aliases.sort();
        Ok(aliases.into_iter().map(|(.., name)| name).collect())
    }

    /// The names of the nearest global symbols on either side of `address`.
    pub(crate) fn global_neighbours(&self, address: u64) -> Result<Option<[String; 2]>> {
        let (before, after) = self.entries.split_at(self.entries.partition_point(|entry| entry.address <= address));
        let is_global = |entry: &&Entry| entry.binding != STB_LOCAL;
        let before = before.iter().rev().take(MOST_LOCALS).find(is_global);
        let Some((before, after)) = before.zip(after.iter().take(MOST_LOCALS).find(is_global)) else { return Ok(None) };
        Ok(Some([self.strings.string(before.name.into())?, self.strings.string(after.name.into())?]))
    }

    /// The address of the symbol `name`. Searches all the strings.
    pub(crate) fn find(&self, name: &str) -> Result<Option<u64>> {
        let mut wanted = Vec::new();
        for_each_string(&self.strings, |offset, string| {
            // Linkers store a string that ends another as that one's tail.
            wanted.extend(string.strip_suffix(name.as_bytes()).map(|head| (offset + head.len()) as u32));
        })?;
        Ok(self.entries.iter().find(|entry| wanted.binary_search(&entry.name).is_ok()).map(|entry| entry.address))
    }

    pub(crate) fn resident_size(&self) -> usize {
        size_of_val(&*self.entries) + self.strings.resident_size()
    }
}

pub(super) fn kind_of(symbol: &Sym) -> Option<Kind> {
    if [SHN_UNDEF, SHN_ABS].contains(&(symbol.st_shndx as u32)) {
        return None;
    }
    match symbol.st_type() {
        STT_FUNC | STT_GNU_IFUNC => Some(Kind::Code),
        // Assembly often leaves out the type.
        STT_NOTYPE if symbol.st_bind() != STB_LOCAL => Some(Kind::Code),
        STT_OBJECT => Some(Kind::Data),
        _ => None,
    }
}

fn for_each_string(strings: &Source, mut visit: impl FnMut(usize, &[u8])) -> Result<()> {
    let (mut offset, mut string) = (0, Vec::new());
    for chunk in strings.chunks(1 << 16) {
        for piece in chunk?.split_inclusive(|&byte| byte == 0) {
            string.extend_from_slice(piece);
            if let Some(whole) = string.strip_suffix(&[0]) {
                visit(offset, whole);
                offset += string.len();
                string.clear();
            }
        }
    }
    Ok(())
}
