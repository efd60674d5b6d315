//! Another process's memory, a page at a time.

use rustc_hash::FxHashMap;

const PAGE: u64 = 4096;

pub trait Memory {
    /// Says whether all of `buffer` was filled.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;
}

/// One look at it. Frames lie side by side, so a page gives many of them from a single instant.
pub(crate) struct Pages<'a> {
    memory: &'a dyn Memory,
    pages: FxHashMap<u64, Option<Vec<u8>>>,
}

impl<'a> Pages<'a> {
    pub(crate) fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, pages: FxHashMap::default() }
    }

    /// The field of a structure. Fields are aligned, so none spans two pages.
    pub(crate) fn field<const N: usize>(&mut self, base: u64, offset: u64) -> Option<[u8; N]> {
        let address = base.checked_add(offset)?;
        let start = address - address % PAGE;
        let page = self.pages.entry(start).or_insert_with(|| {
            let mut page = vec![0; PAGE as usize];
            (start != 0 && self.memory.read(start, &mut page)).then_some(page)
        });
        page.as_ref()?[(address - start) as usize..].first_chunk().copied()
    }

    pub(crate) fn word(&mut self, base: u64, offset: u64) -> Option<u64> {
        self.field(base, offset).map(u64::from_le_bytes)
    }

    pub(crate) fn int(&mut self, base: u64, offset: u64) -> Option<i32> {
        self.field(base, offset).map(i32::from_le_bytes)
    }

    pub(crate) fn bytes(&self, base: u64, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        (length == 0 || self.memory.read(base.checked_add(offset)?, &mut bytes)).then_some(bytes)
    }
}
