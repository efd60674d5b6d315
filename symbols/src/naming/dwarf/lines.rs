//! One compilation unit's line table.

use std::path::PathBuf;
use std::sync::Arc;

use gimli::{Reader, UnitRef};

use crate::elf::PagedReader;
use crate::error::{Error, Result};

const MOST_ROWS: usize = 1_000_000;

struct Row {
    address: u64,
    /// `NO_CODE` at the end of a sequence.
    file: u32,
    line: u32,
}

const NO_CODE: u32 = u32::MAX;

/// A file, by its number in a unit, and a line.
pub(super) type Position = (u64, Option<u32>);

pub(super) struct Lines(Vec<Row>);

impl Lines {
    pub(super) fn load(unit: &gimli::Unit<PagedReader>) -> Result<Self> {
        let mut table: Vec<Row> = Vec::new();
        let Some(program) = unit.line_program.clone() else { return Ok(Self(table)) };
        let (mut rows, mut sequence_start) = (program.rows(), 0);
        while let Some((_, row)) = rows.next_row()? {
            // Of several rows for one address, the last holds.
            if table.len() > sequence_start && table.last().is_some_and(|last| last.address == row.address()) {
                table.pop();
            }
            let file = if row.end_sequence() { NO_CODE } else { row.file_index() as u32 };
            table.push(Row { address: row.address(), file, line: row.line().map_or(0, |line| line.get() as u32) });
            if row.end_sequence() {
                // The linker leaves discarded functions at address 0, from where they may overlap real ones.
                if table[sequence_start].address == 0 {
                    table.truncate(sequence_start);
                }
                sequence_start = table.len();
            }
            if table.len() > MOST_ROWS {
                return Err(Error::TooLarge("line table"));
            }
        }
        table.sort_unstable_by_key(|row| (row.address, row.file != NO_CODE));
        table.shrink_to_fit();
        Ok(Self(table))
    }

    pub(super) fn at(&self, address: u64) -> Option<Position> {
        let row = self.0[..self.0.partition_point(|row| row.address <= address)].last()?;
        (row.file != NO_CODE).then_some((row.file.into(), Some(row.line).filter(|&line| line != 0)))
    }

    pub(super) fn resident_size(&self) -> usize {
        size_of_val(&*self.0)
    }
}

pub(super) fn file_path(unit: UnitRef<PagedReader>, index: u64) -> Option<Arc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let text = |value| unit.attr_string(value).ok();
    let directory = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
    let mut path = PathBuf::new();
    // An absolute part replaces what came before it.
    for part in [unit.comp_dir.clone(), directory, Some(text(file.path_name())?)].into_iter().flatten() {
        path.push(&*part.to_string_lossy().ok()?);
    }
    Some(path.components().collect::<PathBuf>().to_string_lossy().into())
}
