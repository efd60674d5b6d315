//! An index of one compilation unit: where its functions are, what encloses them and what they inlined.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebuggingInformationEntry, DwTag, Dwarf, UnitHeader, UnitOffset, UnitRef, constants as dw,
};

use super::lines::{self, Lines, Position};
use crate::cache::Cache;
use crate::elf::PagedReader;
use crate::error::{Error, Result};

const MOST_SCOPES: usize = 1_000_000;
/// A rough figure for a unit's parsed abbreviations and file table.
const HEADER_SIZE: usize = 64 << 10;

const SCOPE_TAGS: [DwTag; 7] = [
    dw::DW_TAG_subprogram,
    dw::DW_TAG_namespace,
    dw::DW_TAG_module,
    dw::DW_TAG_class_type,
    dw::DW_TAG_structure_type,
    dw::DW_TAG_union_type,
    dw::DW_TAG_enumeration_type,
];

pub(super) type Entry = DebuggingInformationEntry<PagedReader>;

/// One stretch of the code of an inlined call.
#[derive(Clone)]
pub(super) struct Inlined {
    range: Range<u64>,
    depth: isize,
    pub(super) entry: UnitOffset,
    pub(super) called_from: Option<Position>,
}

pub(super) struct Unit {
    dwarf: Rc<Dwarf<PagedReader>>,
    unit: gimli::Unit<PagedReader>,
    pub(super) is_fortran: bool,
    /// Each nested scope and its parent, in the order of the file.
    parents: Vec<(u32, u32)>,
    /// Sorted by address.
    functions: Vec<(Range<u64>, UnitOffset)>,
    lines: OnceCell<Lines>,
    file_paths: RefCell<Cache<u64, Option<Arc<str>>, 448>>,
    inlined: RefCell<Cache<UnitOffset, Rc<[Inlined]>, 20_000>>,
}

impl Unit {
    pub(super) fn load(dwarf: &Rc<Dwarf<PagedReader>>, header: UnitHeader<PagedReader>) -> Result<Self> {
        let unit = dwarf.unit(header)?;
        let language = unit.entry(unit.header.root_offset())?.attr_value(dw::DW_AT_language);
        let is_fortran =
            matches!(language, Some(AttributeValue::Language(language)) if language.to_string().contains("Fortran"));
        let (mut parents, mut functions) = (Vec::new(), Vec::new());
        let mut open_scopes: Vec<(isize, u32)> = Vec::new();
        let (mut entries, mut entry) = (unit.entries_raw(None)?, Entry::null());
        while !entries.is_empty() {
            let (depth, offset, mut again) = (entries.next_depth(), entries.next_offset(), entries.clone());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            while open_scopes.pop_if(|(open_depth, _)| *open_depth >= depth).is_some() {}
            if !SCOPE_TAGS.contains(&abbreviation.tag()) {
                continue;
            }
            parents.extend(open_scopes.last().map(|(_, parent)| (offset.0 as u32, *parent)));
            open_scopes.push((depth, offset.0 as u32));
            if abbreviation.attributes().iter().any(|each| matches!(each.name(), dw::DW_AT_low_pc | dw::DW_AT_ranges)) {
                again.read_entry(&mut entry)?;
                functions.extend(ranges(unit.unit_ref(dwarf), &entry)?.into_iter().map(|range| (range, offset)));
            }
            if parents.len() + functions.len() > MOST_SCOPES {
                return Err(Error::TooLarge("debug information for one source file"));
            }
        }
        functions.sort_unstable_by_key(|(range, _)| range.start);
        Ok(Self {
            dwarf: dwarf.clone(),
            unit,
            is_fortran,
            parents,
            functions,
            lines: OnceCell::new(),
            file_paths: RefCell::default(),
            inlined: RefCell::default(),
        })
    }

    pub(super) fn reader(&self) -> UnitRef<'_, PagedReader> {
        self.unit.unit_ref(&self.dwarf)
    }

    pub(super) fn parent(&self, entry: UnitOffset) -> Option<UnitOffset> {
        let index = self.parents.binary_search_by_key(&entry.0, |(child, _)| *child as usize).ok()?;
        Some(UnitOffset(self.parents[index].1 as usize))
    }

    pub(super) fn function_at(&self, address: u64) -> Option<UnitOffset> {
        let before = &self.functions[..self.functions.partition_point(|(range, _)| range.start <= address)];
        before.last().filter(|(range, _)| range.contains(&address)).map(|(_, entry)| *entry)
    }

    /// Not read for units that are only referred to.
    pub(super) fn lines(&self) -> Result<&Lines> {
        match self.lines.get() {
            Some(lines) => Ok(lines),
            None => Lines::load(&self.unit).map(|lines| self.lines.get_or_init(|| lines)),
        }
    }

    pub(super) fn file_path(&self, index: u64) -> Option<Arc<str>> {
        self.file_paths.borrow_mut().get_or_insert_with(index, || lines::file_path(self.reader(), index))
    }

    /// The calls inlined into `function` that hold `address`, outermost first.
    pub(super) fn inlined_at(&self, function: UnitOffset, address: u64) -> Result<Vec<Inlined>> {
        let mut cache = self.inlined.borrow_mut();
        let all = match cache.get(&function) {
            Some(all) => all,
            None => self.read_inlined(function).map(|all| cache.insert(function, all.clone(), 1 + all.len()))?,
        };
        let mut chain: Vec<Inlined> = Vec::new();
        for call in all.iter().filter(|call| call.range.contains(&address)) {
            if chain.last().is_none_or(|outer| call.depth > outer.depth) {
                chain.push(call.clone());
            }
        }
        Ok(chain)
    }

    fn read_inlined(&self, function: UnitOffset) -> Result<Rc<[Inlined]>> {
        let (mut entries, mut entry) = (self.unit.entries_raw(Some(function))?, Entry::null());
        let mut calls = Vec::new();
        entries.read_entry(&mut entry)?;
        while !entries.is_empty() && entries.next_depth() > 0 && calls.len() < MOST_SCOPES / 10 {
            // A nested function's calls come along, but lie at its own addresses.
            if entries.read_entry(&mut entry)? && entry.tag() == dw::DW_TAG_inlined_subroutine {
                let line = number(&entry, dw::DW_AT_call_line).filter(|&line| line != 0).map(|line| line as u32);
                let called_from = number(&entry, dw::DW_AT_call_file).map(|file| (file, line));
                let call = |range| Inlined { range, depth: entry.depth(), entry: entry.offset(), called_from };
                calls.extend(ranges(self.reader(), &entry)?.into_iter().map(call));
            }
        }
        Ok(calls.into())
    }

    pub(super) fn resident_size(&self) -> usize {
        let tables = size_of_val(&*self.parents) + size_of_val(&*self.functions);
        let inlined = self.inlined.borrow().weight() * size_of::<Inlined>();
        HEADER_SIZE + tables + inlined + self.lines.get().map_or(0, Lines::resident_size)
    }
}

pub(super) fn number(entry: &Entry, name: gimli::DwAt) -> Option<u64> {
    entry.attr(name)?.udata_value()
}

/// Leaves out discarded code, which the linker puts at address 0.
pub(super) fn ranges(unit: UnitRef<PagedReader>, entry: &Entry) -> Result<Vec<Range<u64>>> {
    let (mut listed, mut ranges) = (unit.die_ranges(entry)?, Vec::new());
    while let Some(range) = listed.next()?.filter(|_| ranges.len() < MOST_SCOPES) {
        if range.begin != 0 && range.begin < range.end {
            ranges.push(range.begin..range.end);
        }
    }
    Ok(ranges)
}
