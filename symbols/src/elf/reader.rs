//! Lets gimli read a section of any size through a few cached pages.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::{fmt, io};

use gimli::{Error, LittleEndian, ReaderOffsetId, Result};

use super::Source;

const CACHED_PAGES: usize = 16;

struct Page {
    number: usize,
    bytes: Vec<u8>,
}

struct Pages {
    source: Source,
    /// A page has two to the power of this many bytes.
    size_bits: u32,
    cached: RefCell<[Option<Page>; CACHED_PAGES]>,
}

#[derive(Clone)]
pub(crate) struct PagedReader {
    pages: Rc<Pages>,
    position: usize,
    end: usize,
}

impl PagedReader {
    pub(crate) fn new(source: Source) -> Self {
        Self::with_page_size(source, 4096)
    }

    /// For reading a few small entries.
    pub(crate) fn sparse(source: Source) -> Self {
        Self::with_page_size(source, 512)
    }

    fn with_page_size(source: Source, size: usize) -> Self {
        let end = source.len() as usize;
        Self { pages: Rc::new(Pages { source, size_bits: size.ilog2(), cached: RefCell::default() }), position: 0, end }
    }

    /// Shows `visit` the bytes from `position`, which is before the end, as far as its page goes.
    #[inline]
    fn with_bytes<T>(&self, position: usize, visit: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let number = position >> self.pages.size_bits;
        let slot = &mut self.pages.cached.borrow_mut()[number % CACHED_PAGES];
        let page = match slot {
            Some(page) if page.number == number => page,
            _ => slot.insert(self.load(number)?),
        };
        let bytes = &page.bytes[position - (number << self.pages.size_bits)..];
        Ok(visit(&bytes[..bytes.len().min(self.end - position)]))
    }

    #[cold]
    fn load(&self, number: usize) -> Result<Page> {
        let Pages { source, size_bits, .. } = &*self.pages;
        let bytes = source.read_up_to((number << size_bits) as u64, 1 << size_bits);
        Ok(Page { number, bytes: bytes.map_err(|_| Error::Io)? })
    }

    #[inline]
    fn end_of(&self, len: usize) -> Result<usize> {
        if len <= self.end - self.position { Ok(self.position + len) } else { Err(self.unexpected_end()) }
    }

    fn unexpected_end(&self) -> Error {
        Error::UnexpectedEof(ReaderOffsetId(self.position as u64))
    }
}

impl fmt::Debug for PagedReader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PagedReader({}..{})", self.position, self.end)
    }
}

impl io::Read for PagedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.end - self.position);
        gimli::Reader::read_slice(self, &mut buffer[..len]).map_err(io::Error::other)?;
        Ok(len)
    }
}

impl gimli::Reader for PagedReader {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.position
    }

    fn empty(&mut self) {
        self.position = self.end;
    }

    fn truncate(&mut self, len: usize) -> Result<()> {
        self.end = self.end_of(len)?;
        Ok(())
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.position.saturating_sub(base.position)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.position as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        (id.0 as usize).checked_sub(self.position).filter(|&offset| offset <= self.len())
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut position = self.position;
        while position < self.end {
            match self.with_bytes(position, |bytes| bytes.iter().position(|&b| b == byte).ok_or(bytes.len()))? {
                Ok(found) => return Ok(position + found - self.position),
                Err(searched) => position += searched,
            }
        }
        Err(self.unexpected_end())
    }

    #[inline]
    fn skip(&mut self, len: usize) -> Result<()> {
        self.position = self.end_of(len)?;
        Ok(())
    }

    fn split(&mut self, len: usize) -> Result<Self> {
        let head = Self { end: self.end_of(len)?, ..self.clone() };
        self.position = head.end;
        Ok(head)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        let mut bytes = vec![0; self.len()];
        self.clone().read_slice(&mut bytes)?;
        Ok(bytes.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into_owned()).map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_u8(&mut self) -> Result<u8> {
        let next = self.end_of(1)?;
        let byte = self.with_bytes(self.position, |bytes| bytes[0])?;
        self.position = next;
        Ok(byte)
    }

    fn read_slice(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        self.end_of(buffer.len())?;
        while !buffer.is_empty() {
            let copied = self.with_bytes(self.position, |bytes| {
                let len = bytes.len().min(buffer.len());
                buffer[..len].copy_from_slice(&bytes[..len]);
                len
            })?;
            self.position += copied;
            buffer = &mut buffer[copied..];
        }
        Ok(())
    }
}
