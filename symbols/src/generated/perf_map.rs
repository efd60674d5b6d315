//! `/tmp/perf-PID.map`: a line for each function, with its start and size in hexadecimal, and its name.

use super::{Generated, LONGEST_ENTRY};

pub(super) fn read(code: &mut Generated, bytes: &[u8]) -> u64 {
    let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    for line in bytes[..whole].split(|byte| *byte == b'\n') {
        let mut words = line.trim_ascii().splitn(3, |byte| *byte == b' ');
        if let (Some(start), Some(size), Some(name)) = (hex(words.next()), hex(words.next()), words.next()) {
            code.add(start, size, name);
        }
    }
    if whole == 0 && bytes.len() > LONGEST_ENTRY { bytes.len() as u64 } else { whole as u64 }
}

fn hex(word: Option<&[u8]>) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word?).ok()?.trim_start_matches("0x"), 16).ok()
}
