//! From an instruction to its line, in each of the formats that a code object's table has had.

/// How many lines past the function's first the instruction at byte `offset` is.
pub(crate) fn lines_past_first(minor: u8, table: &[u8], offset: u64) -> Option<i64> {
    match minor {
        ..=9 => Some(by_starts(table, offset)),
        10 => by_lengths(table, offset),
        _ => by_locations(table, offset),
    }
}

/// Pairs of steps, in bytes and in lines, to where the next line starts.
fn by_starts(table: &[u8], offset: u64) -> i64 {
    let mut start = 0;
    let reached = table.as_chunks().0.iter().take_while(|[bytes, _]| {
        start += u64::from(*bytes);
        start <= offset
    });
    reached.map(|[_, lines]| i64::from(lines.cast_signed())).sum()
}

/// Pairs of a length in bytes and a step in lines.
fn by_lengths(table: &[u8], offset: u64) -> Option<i64> {
    const NO_LINE: i8 = i8::MIN;
    let (mut end, mut line) = (0, 0);
    table.as_chunks().0.iter().find_map(|&[bytes, lines]| {
        end += u64::from(bytes);
        line += if lines.cast_signed() == NO_LINE { 0 } else { i64::from(lines.cast_signed()) };
        (offset < end).then_some(line)
    })
}

/// Only the first byte of an entry has its top bit set. It holds a form, and the number of instructions less one.
fn by_locations(table: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0i64);
    table.chunk_by(|_, next| next & 0x80 == 0).find_map(|entry| {
        end += 2 * (u64::from(entry[0] & 7) + 1);
        line = line.saturating_add(match entry[0] >> 3 & 15 {
            form @ 10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        });
        (offset < end).then_some(line)
    })
}

/// Six bits a byte, the lowest first, while the seventh is set. The very lowest is the sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let number = bytes[..length.min(6)].iter().rfold(0, |number, byte| number << 6 | i64::from(byte & 0x3f));
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_goes_forwards_and_backwards() {
        let lines = |minor, table: &[u8]| [0, 4, 6, 8].map(|offset| lines_past_first(minor, table, offset));
        assert_eq!(lines(9, &[0, 1, 4, 100, 2, 0xff]), [1, 101, 100, 100].map(Some));
        assert_eq!(lines(10, &[4, 1, 2, 100, 2, 0xff]), [Some(1), Some(101), Some(100), None]);
        let table = [0x80 | 11 << 3 | 1, 0, 9, 0x80 | 13 << 3, 0x48, 3, 0x80 | 14 << 3, 3, 0, 1, 1];
        assert_eq!(lines(11, &table), [Some(1), Some(101), Some(100), None]);
    }
}
