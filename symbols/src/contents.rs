//! What a module holds, for those who analyse its code. Addresses are the file's own.

use std::ops::Range;

use goblin::elf::header::ET_EXEC;
use goblin::elf::program_header::PT_LOAD;

use crate::Module;
use crate::elf::{self, Kind, Slot, SymbolTable};
use crate::error::Result;
use crate::machine::Destination;
use crate::naming::{demangle, links_fortran, symbol_tables};

/// A part of the file that is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    /// The rest is zeroed.
    pub file_size: u64,
    pub is_code: bool,
    pub is_writable: bool,
}

impl Module {
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.elf.segments(PT_LOAD).map(|segment| Segment {
            addresses: segment.p_vaddr..segment.p_vaddr.saturating_add(segment.p_memsz),
            file_offset: segment.p_offset,
            file_size: segment.p_filesz,
            is_code: segment.is_executable(),
            is_writable: segment.is_write(),
        })
    }

    /// The bytes at `range`, or as many as the file has for that segment.
    pub fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.elf.loaded_from(range.start)?.read_up_to(0, range.end.saturating_sub(range.start))
    }

    pub fn entry_point(&self) -> u64 {
        self.elf.entry
    }

    /// Whether it is always loaded at its own addresses, which it can then hold without relocations.
    pub fn is_fixed(&self) -> bool {
        self.elf.kind == ET_EXEC
    }

    /// The addresses of the section with this name.
    pub fn section_range(&self, name: &str) -> Option<Range<u64>> {
        self.elf.section(name).map(|section| section.sh_addr..section.sh_addr.saturating_add(section.sh_size))
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.elf.section(name).is_some()
    }

    /// The sections of code, or the segments if there are none.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        let sections: Vec<_> = self.elf.code_sections().collect();
        let segments = self.segments().filter(|segment| segment.is_code).map(|segment| segment.addresses);
        if sections.is_empty() { segments.collect() } else { sections }
    }

    /// Whether `address` is in a procedure linkage table.
    pub fn is_stub(&self, address: u64) -> bool {
        self.elf.is_stub(address)
    }

    /// Where a call or a jump to `address` leads, past any stub.
    pub fn target_at(&self, address: u64) -> Option<Slot> {
        self.resolve(Destination::Address(address))
    }

    /// What the loader puts in the slot of the global offset table at `address`.
    pub fn target_in(&self, address: u64) -> Option<Slot> {
        self.resolve(Destination::Slot(address))
    }

    /// Visits the place and the value of each address of the module's own that the loader relocates.
    pub fn for_each_pointer(&self, visit: impl FnMut(u64, u64)) -> Result<()> {
        elf::for_each_pointer(&self.elf, visit)
    }

    /// The starts of the functions in the unwind tables.
    pub fn unwound_starts(&self) -> impl Iterator<Item = u64> {
        self.unwind_tables().flat_map(|tables| tables.starts())
    }

    /// Where the exception table of the function at `address` is.
    pub fn exception_table(&self, address: u64) -> Result<Option<u64>> {
        self.unwind_tables().next().map_or(Ok(None), |tables| tables.exception_table(address))
    }

    /// The address of an exported function.
    pub fn export(&self, name: &str) -> Option<u64> {
        self.exports().addresses(name).next()
    }

    pub fn exported_addresses(&self) -> impl Iterator<Item = u64> {
        self.exports().all()
    }
}

/// Where a symbol is.
#[derive(Clone, Debug)]
pub struct Extent {
    /// Empty if it has no size.
    pub range: Range<u64>,
    pub is_ifunc: bool,
}

/// The symbols of one kind that frames and objects are named by. The names stay in the file.
pub struct Symbols {
    tables: Vec<SymbolTable>,
    in_fortran: bool,
}

impl Symbols {
    pub fn of_code(module: &Module) -> Self {
        Self::load(module, Kind::Code)
    }

    pub fn of_data(module: &Module) -> Self {
        Self::load(module, Kind::Data)
    }

    fn load(module: &Module, kind: Kind) -> Self {
        let needed = module.check(elf::needed_libraries(&module.elf)).unwrap_or_default();
        Self { tables: symbol_tables(module, kind), in_fortran: links_fortran(&needed) }
    }

    /// One for each symbol, and so several for a function with aliases.
    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        self.tables.iter().flat_map(SymbolTable::extents)
    }

    /// By its name for the linker. It searches all the names.
    pub fn find(&self, name: &str) -> Option<Range<u64>> {
        self.tables.iter().find_map(|table| table.covering(table.find(name).ok()??))
    }

    pub fn covering(&self, address: u64) -> Option<Range<u64>> {
        self.tables.iter().find_map(|table| table.covering(address))
    }

    /// As the linker has them. The one that a programmer would use comes first.
    pub fn names_at(&self, address: u64) -> Vec<String> {
        self.tables.iter().filter_map(|table| table.names_at(address).ok()).flatten().collect()
    }

    /// As findings give it.
    pub fn demangle(&self, symbol: &str) -> String {
        demangle(symbol, self.in_fortran)
    }
}
