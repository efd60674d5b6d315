//! `jit-PID.dump`, as the kernel's `tools/perf/Documentation/jitdump-specification.txt` lays it out.

use super::{Generated, LONGEST_ENTRY};

const MAGIC: u32 = 0x4A69_5444;
const HEADER_SIZE_FIELD: usize = 8;
const RECORD_HEADER: u32 = 16;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
/// The addresses and sizes of a record follow its header, a pid, a tid and an address that is not needed.
const FIELDS: usize = 32;
const LOAD_NAME: usize = 56;

pub(super) fn read(code: &mut Generated, offset: u64, bytes: &[u8]) -> u64 {
    let short = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let mut at = match offset {
        0 if short(0) == Some(MAGIC) => short(HEADER_SIZE_FIELD).unwrap_or(0) as usize,
        0 => return 0,
        _ => 0,
    };
    while let Some((kind, size)) = short(at).zip(short(at + 4).filter(|size| *size >= RECORD_HEADER)) {
        if apply(code, kind, &bytes[at..]).is_none() && bytes.len() - at <= LONGEST_ENTRY {
            break;
        }
        at += size as usize;
    }
    at as u64
}

/// `None` if what is needed of the record is not all there. The machine code at its end is not needed.
fn apply(code: &mut Generated, kind: u32, record: &[u8]) -> Option<()> {
    let field = |index: usize| Some(u64::from_le_bytes(*record.get(FIELDS + 8 * index..)?.first_chunk()?));
    match kind {
        LOAD => {
            let rest = record.get(LOAD_NAME..)?;
            code.add(field(0)?, field(1)?, &rest[..rest.iter().position(|byte| *byte == 0)?]);
        }
        MOVE => {
            let (old, new, size) = (field(0)?, field(1)?, field(2)?);
            if let Some((_, frame)) = code.functions.remove(&old) {
                code.place(new..new.saturating_add(size), frame);
            }
        }
        _ => {}
    }
    Some(())
}
