//! An index of `.eh_frame` or `.debug_frame`. The entries themselves stay in the file.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry, UnwindSection};
use goblin::elf::program_header::PT_GNU_EH_FRAME;

use super::rule::Rule;
use crate::elf::{Elf, PagedReader, Source};
use crate::error::{Error, Result};
use crate::machine::WORD;

const MOST_FUNCTIONS: usize = 1_000_000;

#[derive(Clone, Copy)]
enum Format {
    EhFrame { address: u64 },
    DebugFrame,
}

/// Functions' starts and their entries' offsets.
type Starts = Vec<(u64, usize)>;

pub(crate) struct UnwindTables {
    section: Source,
    format: Format,
    lowest: u64,
    /// Sorted.
    index: Vec<Indexed>,
}

struct Indexed {
    /// Measured from the lowest.
    start: u32,
    offset: u32,
    /// Zero until the entry has been read.
    size: AtomicU32,
}

impl UnwindTables {
    pub(crate) fn eh_frame(elf: &Elf) -> Result<Option<Self>> {
        if let Some(tables) = Self::from_header(elf)? {
            return Ok(Some(tables));
        }
        let Some(header) = elf.section(".eh_frame") else { return Ok(None) };
        let (section, format) = (elf.contents(header)?, Format::EhFrame { address: header.sh_addr });
        let starts = scan(&EhFrame::from(PagedReader::new(section.clone())), &format.bases())?;
        Ok(Some(Self::new(section, format, starts)))
    }

    pub(crate) fn debug_frame(elf: &Elf) -> Result<Option<Self>> {
        let Some(section) = elf.contents_of(".debug_frame")? else { return Ok(None) };
        let starts = scan(&DebugFrame::from(PagedReader::new(section.clone())), &BaseAddresses::default())?;
        Ok(Some(Self::new(section, Format::DebugFrame, starts)))
    }

    /// Takes the index that the linker made, which static programs often lack.
    fn from_header(elf: &Elf) -> Result<Option<Self>> {
        let Some(segment) = elf.segments(PT_GNU_EH_FRAME).next() else { return Ok(None) };
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.p_vaddr);
        let bytes = elf.source.read(segment.p_offset, segment.p_filesz)?;
        let header = EhFrameHdr::new(&bytes, gimli::LittleEndian).parse(&bases, WORD as u8)?;
        let Some(table) = header.table() else { return Ok(None) };
        let address = header.eh_frame_ptr().direct()?;
        let (mut entries, mut starts) = (table.iter(&bases), Vec::new());
        while let Some((start, entry)) = entries.next()? {
            add(&mut starts, start.direct()?, entry.direct()?.wrapping_sub(address) as usize)?;
        }
        Ok(Some(Self::new(elf.loaded_from(address)?, Format::EhFrame { address }, starts)))
    }

    fn new(section: Source, format: Format, starts: Starts) -> Self {
        let lowest = starts.iter().map(|(start, _)| *start).min().unwrap_or(0);
        let narrow = |&(start, offset): &(u64, usize)| {
            Some(Indexed { start: (start - lowest).try_into().ok()?, offset: offset.try_into().ok()?, size: 0.into() })
        };
        let mut index: Vec<_> = starts.iter().filter_map(narrow).collect();
        index.sort_unstable_by_key(|function| (function.start, function.offset));
        index.shrink_to_fit();
        Self { section, format, lowest, index }
    }

    pub(crate) fn function_at(&self, address: u64) -> Result<Option<Range<u64>>> {
        let Some(function) = self.indexed_before(address) else { return Ok(None) };
        if function.size.load(Relaxed) == 0 {
            match self.format {
                Format::EhFrame { .. } => self.entry(&eh_frame(&self.section), address)?,
                Format::DebugFrame => self.entry(&debug_frame(&self.section), address)?,
            };
        }
        let start = self.lowest + u64::from(function.start);
        Ok(Some(start..start.saturating_add(function.size.load(Relaxed).into()))
            .filter(|bounds| bounds.contains(&address)))
    }

    /// The start of the last function that begins at or before `address`, whether or not it reaches that far.
    pub(crate) fn start_before(&self, address: u64) -> Option<u64> {
        self.indexed_before(address).map(|function| self.lowest + u64::from(function.start))
    }

    pub(crate) fn starts(&self) -> impl Iterator<Item = u64> {
        self.index.iter().map(|function| self.lowest + u64::from(function.start))
    }

    pub(crate) fn exception_table(&self, address: u64) -> Result<Option<u64>> {
        let Format::EhFrame { .. } = self.format else { return Ok(None) };
        let table = self.entry(&eh_frame(&self.section), address)?.and_then(|entry| entry.lsda());
        Ok(table.map(|pointer| pointer.direct()).transpose()?)
    }

    pub(super) fn rule(&self, address: u64) -> Result<Option<Rule>> {
        match self.format {
            Format::EhFrame { .. } => self.rule_in(&eh_frame(&self.section), address),
            Format::DebugFrame => self.rule_in(&debug_frame(&self.section), address),
        }
    }

    fn rule_in(&self, section: &impl UnwindSection<PagedReader>, address: u64) -> Result<Option<Rule>> {
        let entry = self.entry(section, address)?;
        entry.map(|entry| Ok(Rule::from_entry(section, &self.format.bases(), &entry, address)?)).transpose()
    }

    fn indexed_before(&self, address: u64) -> Option<&Indexed> {
        let relative = address.checked_sub(self.lowest)?;
        self.index[..self.index.partition_point(|function| u64::from(function.start) <= relative)].last()
    }

    fn entry<S: UnwindSection<PagedReader>>(
        &self,
        section: &S,
        address: u64,
    ) -> Result<Option<FrameDescriptionEntry<PagedReader>>> {
        let Some(function) = self.indexed_before(address) else { return Ok(None) };
        let entry =
            section.fde_from_offset(&self.format.bases(), (function.offset as usize).into(), S::cie_from_offset)?;
        function.size.store(entry.len().try_into().unwrap_or(u32::MAX), Relaxed);
        Ok(entry.contains(address).then_some(entry))
    }
}

impl Format {
    fn bases(self) -> BaseAddresses {
        match self {
            Self::EhFrame { address } => BaseAddresses::default().set_eh_frame(address),
            Self::DebugFrame => BaseAddresses::default(),
        }
    }
}

fn eh_frame(section: &Source) -> EhFrame<PagedReader> {
    PagedReader::sparse(section.clone()).into()
}

fn debug_frame(section: &Source) -> DebugFrame<PagedReader> {
    PagedReader::sparse(section.clone()).into()
}

fn scan<S: UnwindSection<PagedReader>>(section: &S, bases: &BaseAddresses) -> Result<Starts> {
    let (mut entries, mut starts) = (section.entries(bases), Vec::new());
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(entry) = entry {
            let entry = entry.parse(S::cie_from_offset)?;
            // The linker leaves the entries of discarded functions at address 0.
            if entry.initial_address() != 0 && entry.len() != 0 {
                add(&mut starts, entry.initial_address(), entry.offset())?;
            }
        }
    }
    Ok(starts)
}

fn add(starts: &mut Starts, start: u64, offset: usize) -> Result<()> {
    starts.push((start, offset));
    if starts.len() > MOST_FUNCTIONS { Err(Error::TooLarge("unwind table")) } else { Ok(()) }
}
