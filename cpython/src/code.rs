//! A code object: a function's name, file and lines.

use std::sync::Arc;

use whyslow_metrics::{Frame, Function};

use crate::layout::{BYTES_CONTENT, LENGTH, Layout, STRING_STATE};
use crate::lines::lines_past_first;
use crate::memory::Pages;
use crate::ownership::Origin;

const LONGEST_STRING: u64 = 4096;
const LONGEST_LINE_TABLE: u64 = 1 << 18;

/// What tells a code object from a later one at the same address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Header {
    file: u64,
    name: u64,
    line_table: u64,
    first_line: i32,
}

impl Header {
    pub(crate) fn read(pages: &mut Pages, layout: &Layout, code: u64) -> Option<Self> {
        Some(Self {
            file: pages.word(code, layout.code.file)?,
            name: pages.word(code, layout.code.name)?,
            line_table: pages.word(code, layout.code.line_table)?,
            first_line: pages.int(code, layout.code.first_line)?,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Code {
    pub origin: Origin,
    pub file: Arc<str>,
    as_own: Arc<Function>,
    /// With its module in its name, since a report gives no file for it.
    as_runtime: Arc<Function>,
    first_line: i32,
    line_table: Vec<u8>,
    minor: u8,
}

impl Code {
    pub(crate) fn read(pages: &mut Pages, layout: &Layout, header: Header) -> Option<Self> {
        let (file, name) = (string(pages, layout, header.file)?, string(pages, layout, header.name)?);
        let length = pages.word(header.line_table, LENGTH)?.min(LONGEST_LINE_TABLE);
        let origin = Origin::of(&file);
        let function = |name, runtime| Arc::new(Function { name, module: file.clone(), runtime });
        Some(Self {
            as_runtime: function(origin.qualify(&name), true),
            as_own: function(own_name(&name).into(), false),
            origin,
            file: file.into(),
            first_line: header.first_line,
            line_table: pages.bytes(header.line_table, BYTES_CONTENT, length)?,
            minor: layout.minor,
        })
    }

    /// From 3.13, a call of a class has a frame that only checks what `__init__` returns.
    pub(crate) fn is_shim(&self) -> bool {
        &*self.file == "__init__"
    }

    /// A frame that has yet to start has no `offset`.
    pub(crate) fn frame(&self, offset: Option<u64>, is_own: bool) -> Arc<Frame> {
        let past_first = offset.map_or(Some(0), |offset| lines_past_first(self.minor, &self.line_table, offset));
        let line = past_first.and_then(|lines| u32::try_from(lines.checked_add(self.first_line.into())?).ok());
        let function = if is_own { &self.as_own } else { &self.as_runtime };
        Arc::new(Frame { function: function.clone(), file: Some(self.file.clone()), line })
    }

    pub(crate) fn size(&self) -> usize {
        3 * self.file.len() + 2 * self.as_runtime.name.len() + self.line_table.len() + 256
    }
}

/// A nested function goes by its own name, as it does before 3.11, and a comprehension by its function's, as from 3.12.
fn own_name(qualified: &str) -> &str {
    match qualified.rsplit_once(".<locals>.") {
        Some((outer, "<genexpr>" | "<listcomp>" | "<setcomp>" | "<dictcomp>")) => own_name(outer),
        Some((_, inner)) if !inner.starts_with('<') => inner,
        _ => qualified,
    }
}

/// Only a compact one, as all names are: its characters follow its header.
fn string(pages: &mut Pages, layout: &Layout, address: u64) -> Option<String> {
    let (length, [state]) = (pages.word(address, LENGTH)?, pages.field(address, STRING_STATE)?);
    let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 0x20 != 0, state & 0x40 != 0);
    if !is_compact || !matches!(width, 1 | 2 | 4) || length > LONGEST_STRING {
        return None;
    }
    let header = if is_ascii { layout.string_headers.0 } else { layout.string_headers.1 };
    let bytes = pages.bytes(address, header, length * u64::from(width))?;
    let character = |bytes: &[u8]| char::from_u32(bytes.iter().rfold(0, |code, byte| code << 8 | u32::from(*byte)));
    Some(bytes.chunks(width.into()).map(|bytes| character(bytes).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}
