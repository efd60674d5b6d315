//! Inlined calls, files and lines, read one compilation unit at a time so that memory stays flat.

mod lines;
mod sections;
mod unit;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, Reader, UnitOffset, constants as dw};

use self::sections::Sections;
use self::unit::{Entry, Unit};
use super::demangle::{FORTRAN_PROGRAM, demangle};
use crate::cache::Cache;
use crate::elf::{Elf, PagedReader};
use crate::error::{Error, Result};

/// References can form a cycle in a damaged file.
const MOST_REFERENCES: usize = 8;
const MOST_SCOPES: usize = 32;
const MOST_INLINED: usize = 128;

/// What the debug information says of a function.
#[derive(Clone, Default)]
pub(super) struct Declaration {
    pub(super) name: Option<String>,
    pub(super) file: Option<Arc<str>>,
    pub(super) line: Option<u32>,
}

/// A function and the line that it has reached.
#[derive(Default)]
pub(super) struct SourceFrame {
    pub(super) function: Declaration,
    pub(super) file: Option<Arc<str>>,
    pub(super) line: Option<u32>,
}

#[derive(Default)]
pub(super) struct Source {
    /// The real function, then those inlined into it.
    pub(super) frames: Vec<SourceFrame>,
    pub(super) is_fortran: bool,
}

#[derive(Clone)]
struct Reference {
    unit: Rc<Unit>,
    offset: UnitOffset,
    in_supplement: bool,
}

impl Reference {
    fn at(&self, offset: UnitOffset) -> Self {
        Self { offset, ..self.clone() }
    }

    fn read(&self) -> Result<Entry> {
        Ok(self.unit.reader().entry(self.offset)?)
    }

    fn text(&self, entry: &Entry, name: DwAt) -> Option<String> {
        let text = self.unit.reader().attr_string(entry.attr_value(name)?).ok()?;
        Some(text.to_string_lossy().ok()?.into_owned())
    }
}

pub(super) struct DebugInfo {
    main: Sections,
    supplement: Option<Sections>,
    unit_ranges: Vec<(Range<u64>, usize)>,
    /// By unit and entry; weighed in bytes.
    declarations: Cache<(usize, UnitOffset), Declaration, { 1 << 20 }>,
}

impl DebugInfo {
    pub(super) fn is_in(elf: &Elf) -> bool {
        elf.section(".debug_info").is_some()
    }

    pub(super) fn load(elf: &Elf, supplement: Option<&Elf>) -> Result<Self> {
        let (main, supplement) = Sections::load(elf, supplement)?;
        Ok(Self { unit_ranges: main.unit_ranges()?, main, supplement, declarations: Cache::default() })
    }

    pub(super) fn source_at(&mut self, address: u64) -> Result<Option<Source>> {
        let before = &self.unit_ranges[..self.unit_ranges.partition_point(|(range, _)| range.start <= address)];
        let Some(&(_, start)) = before.last().filter(|(range, _)| range.contains(&address)) else { return Ok(None) };
        let unit = self.main.unit(start, true)?;
        let function = unit.function_at(address);
        let mut calls = function.map_or(Ok(Vec::new()), |function| unit.inlined_at(function, address))?;
        let mut positions: Vec<_> = calls.iter().map(|call| call.called_from).collect();
        positions.push(unit.lines()?.at(address));
        calls.truncate(MOST_INLINED);
        let entries = std::iter::once(function).chain(calls.iter().map(|call| Some(call.entry)));
        let mut frames = Vec::new();
        for (entry, position) in entries.zip(positions) {
            let function =
                entry.map_or(Ok(Declaration::default()), |entry| self.remembered_declaration(&unit, entry))?;
            let file = position.and_then(|(file, _)| unit.file_path(file));
            frames.push(SourceFrame { function, file, line: position.and_then(|(_, line)| line) });
        }
        Ok(Some(Source { frames, is_fortran: unit.is_fortran }))
    }

    fn remembered_declaration(&mut self, unit: &Rc<Unit>, offset: UnitOffset) -> Result<Declaration> {
        let key = (unit.reader().header.offset().0, offset);
        if let Some(known) = self.declarations.get(&key) {
            return Ok(known);
        }
        let declaration = self.declaration(Reference { unit: unit.clone(), offset, in_supplement: false }, true)?;
        let size = size_of::<Declaration>() * 2 + declaration.name.as_ref().map_or(0, String::len);
        Ok(self.declarations.insert(key, declaration, size))
    }

    /// Gathers what is spread over an instance, its abstract origin and that one's declaration.
    fn declaration(&mut self, mut at: Reference, with_outer_function: bool) -> Result<Declaration> {
        let (mut file, mut line, mut symbol, mut name) = (None, None, None, None);
        for _ in 0..MOST_REFERENCES {
            let entry = at.read()?;
            file = file.or_else(|| at.unit.file_path(unit::number(&entry, dw::DW_AT_decl_file)?));
            line = line.or_else(|| unit::number(&entry, dw::DW_AT_decl_line)?.try_into().ok());
            symbol = symbol.or_else(|| {
                let text =
                    at.text(&entry, dw::DW_AT_linkage_name).or_else(|| at.text(&entry, dw::DW_AT_MIPS_linkage_name));
                Some(demangle(&text?, at.unit.is_fortran))
            });
            name = at.text(&entry, dw::DW_AT_name).or(name);
            let origin =
                entry.attr_value(dw::DW_AT_abstract_origin).or_else(|| entry.attr_value(dw::DW_AT_specification));
            match origin.map(|origin| self.follow(&at, origin)).transpose()?.flatten() {
                Some(origin) => at = origin,
                None if symbol.as_ref().is_some_and(|symbol| symbol != FORTRAN_PROGRAM) => {
                    return Ok(Declaration { name: symbol, file, line });
                }
                None => {
                    let name = name.map(|name| self.qualify(name, at, with_outer_function)).transpose()?;
                    return Ok(Declaration { name, file, line });
                }
            }
        }
        Err(Error::damaged("its debug information refers to itself"))
    }

    fn follow(&mut self, from: &Reference, to: AttributeValue<PagedReader>) -> Result<Option<Reference>> {
        let (offset, in_supplement) = match to {
            AttributeValue::UnitRef(offset) => return Ok(Some(from.at(offset))),
            AttributeValue::DebugInfoRef(offset) => (offset, from.in_supplement),
            AttributeValue::DebugInfoRefSup(offset) => (offset, true),
            _ => return Ok(None),
        };
        let Some(sections) = (if in_supplement { self.supplement.as_mut() } else { Some(&mut self.main) }) else {
            return Ok(None);
        };
        let unit = sections.unit(offset.0, false)?;
        Ok(offset.to_unit_offset(&unit.reader().header).map(|offset| Reference {
            unit: unit.clone(),
            offset,
            in_supplement,
        }))
    }

    /// Spells out the scopes of a function that has no symbol of its own, as the demangler would.
    fn qualify(&mut self, mut name: String, mut at: Reference, with_outer_function: bool) -> Result<String> {
        for depth in 0..MOST_SCOPES {
            let Some(parent) = at.unit.parent(at.offset) else { break };
            at = at.at(parent);
            let entry = at.read()?;
            if entry.tag() == dw::DW_TAG_subprogram {
                // A function nested directly in another, as in Fortran, has a symbol without the outer name.
                let outer = (with_outer_function && depth > 0).then(|| self.declaration(at, false)).transpose()?;
                return Ok(outer.and_then(|outer| outer.name).map_or(name.clone(), |outer| format!("{outer}::{name}")));
            }
            let scope = at.text(&entry, dw::DW_AT_name);
            let unnamed = match entry.tag() {
                dw::DW_TAG_namespace => "(anonymous namespace)",
                _ if name.starts_with("operator()") => "{lambda}",
                _ => "{unnamed type}",
            };
            name = format!("{}::{name}", scope.as_deref().unwrap_or(unnamed));
        }
        Ok(name)
    }

    pub(super) fn resident_size(&self) -> usize {
        let supplement = self.supplement.as_ref().map_or(0, Sections::resident_size);
        self.main.resident_size() + supplement + size_of_val(&*self.unit_ranges) + self.declarations.weight()
    }
}
