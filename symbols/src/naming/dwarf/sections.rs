//! The DWARF sections of one file, and the units read from them so far.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{DebugInfoOffset, Dwarf, SectionId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::unit::{self, Unit};
use crate::elf::{Elf, PagedReader, Source};
use crate::error::{Error, Result};
use crate::first_reading;

const MOST_UNPACKED_BYTES: usize = 24 << 20;
const MOST_UNIT_BYTES: usize = 10 << 20;
/// Kept whatever their size, since one stack often passes through several.
const FEWEST_UNITS: usize = 3;
const MOST_RANGES: usize = 500_000;
/// What the readers of the sections may hold.
const PAGE_BYTES: usize = 512 << 10;

const USED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

pub(super) struct Sections {
    dwarf: Rc<Dwarf<PagedReader>>,
    unpacked_bytes: usize,
    /// Where each unit starts, and whether it has ever been read.
    starts: Vec<(usize, bool)>,
    /// With the time of last use.
    units: FxHashMap<usize, (Result<Rc<Unit>>, u64)>,
    clock: u64,
}

impl Sections {
    pub(super) fn load(elf: &Elf, supplement: Option<&Elf>) -> Result<(Self, Option<Self>)> {
        let mut unpacked_bytes = 0;
        let mut load = |elf: &Elf| {
            Dwarf::load(|id| {
                let source = if USED.contains(&id) { elf.contents_of(id.name())? } else { None };
                let source = source.unwrap_or_else(|| Source::memory(Vec::new()));
                unpacked_bytes += source.resident_size();
                if unpacked_bytes > MOST_UNPACKED_BYTES {
                    return Err(Error::TooLarge("compressed debug information"));
                }
                Ok(PagedReader::new(source))
            })
        };
        let mut dwarf = load(elf)?;
        let shared = supplement.map(load).transpose()?;
        #[expect(clippy::arc_with_non_send_sync, reason = "gimli asks for an Arc")]
        let sup = shared.as_ref().map(|shared| Arc::new(strings_of(shared)));
        dwarf.sup = sup;
        Ok((Self::new(dwarf, unpacked_bytes)?, shared.map(|shared| Self::new(shared, 0)).transpose()?))
    }

    fn new(dwarf: Dwarf<PagedReader>, unpacked_bytes: usize) -> Result<Self> {
        let (mut headers, mut starts) = (dwarf.units(), Vec::new());
        while let Some(header) = headers.next()?.filter(|_| starts.len() < MOST_RANGES) {
            starts.push((header.offset().0, false));
        }
        Ok(Self { dwarf: Rc::new(dwarf), unpacked_bytes, starts, units: FxHashMap::default(), clock: 0 })
    }

    /// The code of each unit, sorted by address.
    pub(super) fn unit_ranges(&self) -> Result<Vec<(Range<u64>, usize)>> {
        let mut ranges = Vec::new();
        let mut headers = self.dwarf.debug_aranges.headers();
        while let Some(header) = headers.next()? {
            let mut entries = header.entries();
            while let Some(entry) = entries.next()?.filter(|_| ranges.len() < MOST_RANGES) {
                ranges.push((entry.range().begin..entry.range().end, header.debug_info_offset().0));
            }
        }
        // Clang leaves its units out of `.debug_aranges`.
        let listed: FxHashSet<_> = ranges.iter().map(|(_, start)| *start).collect();
        for &(start, _) in self.starts.iter().filter(|(start, _)| !listed.contains(start)) {
            let unit = self.dwarf.unit(self.dwarf.unit_header(DebugInfoOffset(start))?)?;
            let own = unit::ranges(unit.unit_ref(&self.dwarf), &unit.entry(unit.header.root_offset())?)?;
            ranges.extend(own.into_iter().map(|range| (range, start)).take(MOST_RANGES - ranges.len()));
        }
        ranges.retain(|(range, _)| range.start != 0 && !range.is_empty());
        ranges.sort_by_key(|(range, _)| range.start);
        // Each function of a unit may be listed by itself.
        ranges.dedup_by(|next, last| {
            if next.1 == last.1 {
                last.0.end = last.0.end.max(next.0.end);
            }
            next.1 == last.1 || next.0.start == last.0.start
        });
        ranges.shrink_to_fit();
        Ok(ranges)
    }

    /// The unit that holds `offset`. With `lines`, its line table is read too.
    pub(super) fn unit(&mut self, offset: usize, lines: bool) -> Result<Rc<Unit>> {
        let index = self.starts.partition_point(|(start, _)| *start <= offset).checked_sub(1);
        let (start, was_read) = &mut self.starts[index.ok_or_else(|| Error::damaged("a reference to no unit"))?];
        let (start, is_first_reading) = (*start, !std::mem::replace(was_read, true));
        self.clock += 1;
        if !self.units.contains_key(&start) {
            self.make_room();
        }
        let load = || {
            let unit = Unit::load(&self.dwarf, self.dwarf.unit_header(DebugInfoOffset(start))?)?;
            lines.then(|| unit.lines()).transpose()?;
            Ok(Rc::new(unit))
        };
        let (unit, last_used) = self
            .units
            .entry(start)
            .or_insert_with(|| (if is_first_reading { first_reading::timed(load) } else { load() }, 0));
        *last_used = self.clock;
        // A unit that failed is remembered, so that it is not read again for each address.
        unit.as_ref().cloned().map_err(|error| match error {
            Error::TooLarge(what) => Error::TooLarge(what),
            _ => Error::damaged("a unit of its debug information is unreadable"),
        })
    }

    fn make_room(&mut self) {
        let mut held = self.unit_bytes();
        while held > MOST_UNIT_BYTES && self.units.len() > FEWEST_UNITS {
            let Some((&oldest, _)) = self.units.iter().min_by_key(|(_, (_, last_used))| *last_used) else { return };
            held -= self.units.remove(&oldest).and_then(|(unit, _)| unit.ok()).map_or(0, |unit| unit.resident_size());
        }
    }

    fn unit_bytes(&self) -> usize {
        self.units.values().filter_map(|(unit, _)| unit.as_ref().ok()).map(|unit| unit.resident_size()).sum()
    }

    pub(super) fn resident_size(&self) -> usize {
        PAGE_BYTES + self.unpacked_bytes + size_of_val(&*self.starts) + self.unit_bytes()
    }
}

/// What an entry of the main file can refer to directly in the supplement.
fn strings_of(shared: &Dwarf<PagedReader>) -> Dwarf<PagedReader> {
    let nothing = PagedReader::new(Source::memory(Vec::new()));
    let Ok(empty) = Dwarf::load(|_| Ok::<_, std::convert::Infallible>(nothing.clone()));
    Dwarf { debug_str: shared.debug_str.clone(), ..empty }
}
