//! Compressed sections, which cannot be read a page at a time and so are unpacked into memory.

use std::io::{BufReader, Read};

use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB};
use scroll::Pread;

use super::{CONTEXT, PagedReader, Source};
use crate::error::{Error, Result};

const ELFCOMPRESS_ZSTD: u32 = 2;
const LARGEST_SECTION: u64 = 16 << 20;
const TOO_LARGE: Error = Error::TooLarge("compressed debug information");

/// A section flagged `SHF_COMPRESSED`.
pub(super) fn unpack(section: &Source) -> Result<Source> {
    let header_size = CompressionHeader::size(CONTEXT) as u64;
    let header: CompressionHeader = section.read(0, header_size)?.pread_with(0, CONTEXT)?;
    let packed = PagedReader::new(section.slice(header_size, section.len() - header_size)?);
    match header.ch_type {
        ELFCOMPRESS_ZLIB => collect(flate2::read::ZlibDecoder::new(packed), header.ch_size),
        ELFCOMPRESS_ZSTD => unpack_zstd(packed, header.ch_size),
        _ => Err(Error::damaged("unknown compression")),
    }
}

/// MiniDebugInfo: a small ELF file with a symbol table, packed with xz.
pub(crate) fn unpack_xz(section: Source) -> Result<Source> {
    // The decoder holds a whole block before it writes any, so the cap has to be on its input.
    if section.len() > LARGEST_SECTION / 8 {
        return Err(TOO_LARGE);
    }
    let mut bytes = Vec::new();
    lzma_rs::xz_decompress(&mut BufReader::new(PagedReader::new(section)), &mut bytes).map_err(Error::damaged)?;
    Ok(Source::memory(bytes))
}

/// Linkers that compress in parallel write several frames.
fn unpack_zstd(mut packed: PagedReader, size: u64) -> Result<Source> {
    let mut bytes = buffer(size)?;
    while (bytes.len() as u64) < size {
        let frame = ruzstd::decoding::StreamingDecoder::new(&mut packed).map_err(Error::damaged)?;
        frame.take(size - bytes.len() as u64).read_to_end(&mut bytes).map_err(Error::damaged)?;
    }
    Ok(Source::memory(bytes))
}

fn collect(decoder: impl Read, size: u64) -> Result<Source> {
    let mut bytes = buffer(size)?;
    decoder.take(size).read_to_end(&mut bytes).map_err(Error::damaged)?;
    Ok(Source::memory(bytes))
}

fn buffer(size: u64) -> Result<Vec<u8>> {
    if size > LARGEST_SECTION { Err(TOO_LARGE) } else { Ok(Vec::with_capacity(size as usize)) }
}
