//! The call-site table of a function's language-specific data area, which C++, Rust and C's cleanups share.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader};
use whyslow_symbols::Module;

use super::{LandingPad, Undecodable};

const LONGEST_HEADER: u64 = 40;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

struct Header {
    /// What the pads' offsets are from, if not the function's start.
    base: Option<u64>,
    encoding: DwEhPe,
    table: std::ops::Range<u64>,
}

/// Those of the part at `address`.
pub(super) fn read(module: &Module, address: u64) -> Result<Vec<LandingPad>, Undecodable> {
    let Some((area, function)) = module.exception_table(address)?.zip(module.function_at(address)) else {
        return Ok(Vec::new());
    };
    let header = module.bytes(area..area.saturating_add(LONGEST_HEADER))?;
    let header = parse_header(&header, area).ok_or(Undecodable::ExceptionTable)?;
    // An empty table can be the very end of its segment.
    let table = if header.table.is_empty() { Vec::new() } else { module.bytes(header.table.clone())? };
    parse_table(Bytes::new(&table, LittleEndian), &header, function.start).ok_or(Undecodable::ExceptionTable)
}

fn parse_header(header: &[u8], address: u64) -> Option<Header> {
    let mut bytes = Bytes::new(header, LittleEndian);
    let here = |bytes: &Bytes| address.wrapping_add((header.len() - bytes.len()) as u64);
    let encoding = DwEhPe(bytes.read_u8().ok()?);
    let base = match encoding.application() {
        _ if encoding.is_absent() => None,
        _ if encoding.is_indirect() => return None,
        gimli::DW_EH_PE_pcrel => Some(here(&bytes).wrapping_add(value(&mut bytes, encoding)?)),
        gimli::DW_EH_PE_absptr => Some(value(&mut bytes, encoding)?),
        _ => return None,
    };
    let has_types = !DwEhPe(bytes.read_u8().ok()?).is_absent();
    if has_types {
        bytes.skip_leb128().ok()?;
    }
    let encoding = DwEhPe(bytes.read_u8().ok()?);
    let size = bytes.read_uleb128().ok()?;
    Some(Header { base, encoding, table: here(&bytes)..here(&bytes).checked_add(size)? })
}

fn parse_table(mut bytes: Bytes, header: &Header, function: u64) -> Option<Vec<LandingPad>> {
    let mut pads = Vec::new();
    while !bytes.is_empty() {
        let mut next = || value(&mut bytes, header.encoding);
        let (start, size, pad) = (function.checked_add(next()?)?, next()?, next()?);
        let _action = bytes.read_uleb128().ok()?;
        if pad != 0 {
            let address = header.base.unwrap_or(function).checked_add(pad)?;
            pads.push(LandingPad { covers: start..start.checked_add(size)?, address });
        }
    }
    Some(pads)
}

fn value(bytes: &mut Bytes, encoding: DwEhPe) -> Option<u64> {
    match encoding.format() {
        gimli::DW_EH_PE_uleb128 => bytes.read_uleb128().ok(),
        gimli::DW_EH_PE_udata4 => bytes.read_u32().ok().map(u64::from),
        gimli::DW_EH_PE_sdata4 => bytes.read_i32().ok().map(|value| value as u64),
        gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => bytes.read_u64().ok(),
        _ => None,
    }
}
