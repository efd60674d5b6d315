//! The structure of an ELF file. Only the headers are held; the rest is read when it is asked for.

mod compression;
mod links;
mod reader;
mod source;
mod symbols;

use std::ops::Range;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::header::{EI_CLASS, ELFCLASS64, ELFMAG};
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf::section_header::{SHF_COMPRESSED, SHT_NOBITS};
use goblin::elf::{Header, ProgramHeader, SectionHeader, note};
use scroll::Pread;
use scroll::ctx::{SizeWith, TryFromCtx};

pub(crate) use self::compression::unpack_xz;
pub use self::links::Slot;
pub(crate) use self::links::{Exports, Slots, for_each_pointer, needed_libraries};
pub(crate) use self::reader::PagedReader;
pub(crate) use self::source::{Source, until_nul};
pub(crate) use self::symbols::{Kind, SymbolTable};
use crate::error::{Error, Result};
use crate::machine;

const CONTEXT: Ctx = Ctx { container: Container::Big, le: Endian::Little };
const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

pub(crate) struct Elf {
    pub(crate) source: Source,
    pub(crate) entry: u64,
    pub(crate) kind: u16,
    segments: Vec<ProgramHeader>,
    sections: Vec<SectionHeader>,
    section_names: Vec<u8>,
    stubs: Vec<Range<u64>>,
}

impl Elf {
    pub(crate) fn parse(source: Source) -> Result<Self> {
        let start = source.read_up_to(0, Header::size(CONTEXT) as u64)?;
        if !start.starts_with(ELFMAG) || start.get(EI_CLASS) != Some(&ELFCLASS64) {
            return Err(Error::Foreign);
        }
        let header: Header = start.pread(0)?;
        if header.e_machine != machine::ELF_MACHINE {
            return Err(Error::Foreign);
        }
        let segments = table(&source, header.e_phoff, header.e_phnum)?;
        let sections: Vec<SectionHeader> = table(&source, header.e_shoff, header.e_shnum)?;
        let names = sections.get(usize::from(header.e_shstrndx));
        let section_names = names.map_or(Ok(Vec::new()), |names| source.read(names.sh_offset, names.sh_size))?;
        let (entry, kind) = (header.e_entry, header.e_type);
        let mut elf = Self { source, entry, kind, segments, sections, section_names, stubs: Vec::new() };
        elf.stubs = STUB_SECTIONS.iter().filter_map(|name| elf.section(name)).map(addresses).collect();
        Ok(elf)
    }

    /// The section of that name, if the file holds its bytes.
    pub(crate) fn section(&self, name: &str) -> Option<&SectionHeader> {
        self.sections.iter().find(|section| {
            let own_name = self.section_names.get(section.sh_name..).map(until_nul);
            own_name == Some(name.as_bytes()) && section.sh_type != SHT_NOBITS
        })
    }

    pub(crate) fn contents(&self, section: &SectionHeader) -> Result<Source> {
        let stored = self.source.slice(section.sh_offset, section.sh_size)?;
        if section.sh_flags & u64::from(SHF_COMPRESSED) == 0 { Ok(stored) } else { compression::unpack(&stored) }
    }

    pub(crate) fn contents_of(&self, name: &str) -> Result<Option<Source>> {
        self.section(name).map(|section| self.contents(section)).transpose()
    }

    pub(crate) fn code_sections(&self) -> impl Iterator<Item = Range<u64>> {
        self.sections.iter().filter(|section| section.is_executable() && section.sh_type != SHT_NOBITS).map(addresses)
    }

    fn sections_of_type(&self, kind: u32) -> impl Iterator<Item = &SectionHeader> {
        self.sections.iter().filter(move |section| section.sh_type == kind)
    }

    /// The section that `section` refers to: a symbol table's strings, or the symbols of relocations.
    fn linked(&self, section: &SectionHeader) -> Result<&SectionHeader> {
        self.sections.get(section.sh_link as usize).ok_or_else(|| Error::damaged("a link to no section"))
    }

    pub(crate) fn segments(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    pub(crate) fn segment_at(&self, address: u64) -> Option<&ProgramHeader> {
        self.segments(PT_LOAD).find(|segment| address.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
    }

    /// What is loaded from `address` to the end of its segment.
    pub(crate) fn loaded_from(&self, address: u64) -> Result<Source> {
        let segment = self.segment_at(address).ok_or_else(|| Error::damaged("an address in no segment"))?;
        let skipped = address.wrapping_sub(segment.p_vaddr);
        self.source.slice(segment.p_offset.saturating_add(skipped), segment.p_filesz.saturating_sub(skipped))
    }

    pub(crate) fn is_code(&self, address: u64) -> bool {
        self.segment_at(address).is_some_and(ProgramHeader::is_executable)
    }

    /// Whether `address` is in a procedure linkage table.
    pub(crate) fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stubs| stubs.contains(&address))
    }

    pub(crate) fn build_id(&self) -> Option<Vec<u8>> {
        // A debug file's segments may describe the program that it was split from, so sections come first.
        let section = self.section(".note.gnu.build-id").map(|notes| (notes.sh_offset, notes.sh_size));
        let segments = self.segments(PT_NOTE).map(|notes| (notes.p_offset, notes.p_filesz));
        section.into_iter().chain(segments).find_map(|(offset, size)| {
            let bytes = self.source.read(offset, size.min(4096)).ok()?;
            let mut position = 0;
            let mut notes = std::iter::from_fn(|| bytes.gread_with::<note::Note>(&mut position, (4, CONTEXT)).ok());
            let id = notes.find(|note| note.n_type == note::NT_GNU_BUILD_ID && note.name == "GNU")?;
            Some(id.desc.to_vec())
        })
    }
}

fn addresses(section: &SectionHeader) -> Range<u64> {
    section.sh_addr..section.sh_addr.saturating_add(section.sh_size)
}

/// A fixed-size entry of one of the file's tables.
trait Record: SizeWith<Ctx> + for<'a> TryFromCtx<'a, Ctx, Error = goblin::error::Error> {}
impl<T: SizeWith<Ctx> + for<'a> TryFromCtx<'a, Ctx, Error = goblin::error::Error>> Record for T {}

fn table<T: Record>(source: &Source, offset: u64, count: u16) -> Result<Vec<T>> {
    let mut records = Vec::new();
    let size = T::size_with(&CONTEXT) as u64 * u64::from(count);
    for_each_record(&source.slice(offset, size)?, |record| records.push(record))?;
    Ok(records)
}

fn for_each_record<T: Record>(table: &Source, mut visit: impl FnMut(T)) -> Result<()> {
    let size = T::size_with(&CONTEXT);
    for chunk in table.chunks(size * 2048) {
        for record in chunk?.chunks_exact(size) {
            visit(record.pread_with(0, CONTEXT)?);
        }
    }
    Ok(())
}
