//! The records in a ring, as perf_event_open(2) lays them out for the attributes in `event.rs`.

use std::borrow::Cow;
use std::time::Duration;

use perf_event_open_sys::bindings as abi;
use whyslow_symbols::Registers;

use crate::agent::arch;
use crate::agent::proc::{Mapping, bytes_at, u32_at, u64_at};

#[derive(Debug)]
pub(crate) enum Record<'a> {
    Sample { pid: u32, tid: u32, event: u64, registers: Registers, stack: &'a [u8] },
    Fork { pid: u32, tid: u32, parent_pid: u32, parent_tid: u32 },
    Exit { pid: u32, tid: u32 },
    Ran { tid: u32, time: Duration },
    Exec { pid: u32, name: Cow<'a, str> },
    Map { pid: u32, mapping: Mapping },
    Lost { count: u64 },
}

/// The bytes of the record at `offset` in a ring's unread bytes. It is copied only if it wraps round.
pub(super) fn frame<'a>((first, second): (&'a [u8], &'a [u8]), offset: usize) -> Option<Cow<'a, [u8]>> {
    let (start, rest) = match offset.checked_sub(first.len()) {
        Some(offset) => (second.get(offset..)?, &[][..]),
        None => (&first[offset..], second),
    };
    // Records are multiples of eight bytes, so the header itself never wraps.
    let size = usize::from(u16::from_ne_bytes(bytes_at(start, 6)?)).max(8);
    Some(match start.get(..size) {
        Some(whole) => Cow::Borrowed(whole),
        None => Cow::Owned([start, rest.get(..size - start.len())?].concat()),
    })
}

pub(super) fn time(bytes: &[u8]) -> Duration {
    let is_sample = u32_at(bytes, 0) == Some(abi::PERF_RECORD_SAMPLE);
    let offset = if is_sample { 16 } else { bytes.len().saturating_sub(16) };
    Duration::from_nanos(u64_at(bytes, offset).unwrap_or(0))
}

/// The part that was filled of the copy of the stack, whose size is at `offset`.
pub(super) fn user_stack(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    let reserved = bytes.get(offset + 8..)?.get(..u64_at(bytes, offset)? as usize)?;
    Some(reserved.get(..u64_at(bytes, offset + 8 + reserved.len()).unwrap_or(0) as usize).unwrap_or_default())
}

pub(super) fn parse(bytes: &[u8]) -> Option<Record<'_>> {
    let (short, long) = (|offset| u32_at(bytes, offset), |offset| u64_at(bytes, offset));
    let text = |offset: usize| bytes.get(offset..)?.split(|&byte| byte == 0).next();
    let flags = u32::from(u16::from_ne_bytes(bytes_at(bytes, 4)?));
    Some(match short(0)? {
        abi::PERF_RECORD_SAMPLE if long(32)? == u64::from(abi::PERF_SAMPLE_REGS_ABI_64) => {
            let stack = user_stack(bytes, 64)?;
            let registers = arch::registers([long(40)?, long(48)?, long(56)?]);
            Record::Sample { pid: short(8)?, tid: short(12)?, event: long(24)?, registers, stack }
        }
        abi::PERF_RECORD_FORK => {
            Record::Fork { pid: short(8)?, parent_pid: short(12)?, tid: short(16)?, parent_tid: short(20)? }
        }
        abi::PERF_RECORD_EXIT => Record::Exit { pid: short(8)?, tid: short(16)? },
        // One for each processor.
        abi::PERF_RECORD_READ => Record::Ran { tid: short(12)?, time: Duration::from_nanos(long(16)?) },
        abi::PERF_RECORD_COMM if flags & abi::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Record::Exec { pid: short(8)?, name: String::from_utf8_lossy(text(16)?) }
        }
        abi::PERF_RECORD_MMAP2 => {
            let range = long(16)?..long(16)?.checked_add(long(24)?)?;
            Record::Map { pid: short(8)?, mapping: Mapping::new(range, long(32)?, long(48)?, text(72)?) }
        }
        abi::PERF_RECORD_LOST => Record::Lost { count: long(16)? },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_record_is_refused_or_stays_inside_its_bytes() {
        let record = |kind: u32, words: &[u64]| {
            let size = 8 + 8 * words.len() as u16;
            let flags = abi::PERF_RECORD_MISC_COMM_EXEC as u16;
            let header = [&kind.to_ne_bytes()[..], &flags.to_ne_bytes(), &size.to_ne_bytes()].concat();
            [header, words.iter().flat_map(|word| word.to_ne_bytes()).collect()].concat()
        };
        let sample = record(abi::PERF_RECORD_SAMPLE, &[1, 2, 3, 2, 5, 6, 7, 16, 9, 9, 8]);
        let [map, exec] = [abi::PERF_RECORD_MMAP2, abi::PERF_RECORD_COMM].map(|kind| record(kind, &[0x61; 12]));
        whyslow_fuzzing::fuzz(&[&sample, &map, &exec], |bytes| {
            let Some(whole) = frame(bytes.split_at((bytes.len() / 2) & !7), 0) else { return false };
            time(&whole);
            parse(&whole)
                .inspect(|it| assert!(!matches!(it, Record::Sample { stack, .. } if stack.len() > bytes.len())))
                .is_some()
        });
    }

    #[test]
    fn a_record_is_the_same_wherever_the_ring_wraps() {
        let header = [&abi::PERF_RECORD_LOST.to_ne_bytes()[..], &[0, 0], &48u16.to_ne_bytes()].concat();
        let lost = [header, [1u64, 7, 0, 99, 1].map(u64::to_ne_bytes).concat()].concat();
        let two = lost.repeat(2);
        for wrap in (8..=two.len()).step_by(8) {
            for offset in [0, 48] {
                let bytes = frame(two.split_at(wrap), offset).unwrap();
                assert!(matches!(parse(&bytes), Some(Record::Lost { count: 7 })));
                assert_eq!(time(&bytes), Duration::from_nanos(99));
            }
            assert!(frame(two.split_at(wrap), 96).is_none());
        }
    }
}
