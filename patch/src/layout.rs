//! A probe's memory, as trampolines write it and whyslow reads it.
//!
//! Shared memory holds a line with the arming word, a line with the log's head, the shards, and the log's ring.

use crate::Action;

const LINE: usize = 64;
/// Threads on different processors add to different shards.
pub(crate) const SHARDS: usize = 32;
pub(crate) const LOG_HEAD: usize = LINE;
pub(crate) const FIRST_SHARD: usize = 2 * LINE;
pub(crate) const RING_ENTRIES: u64 = 1024;
/// The table of calls in progress has 2 to this power slots, of two words each.
pub(crate) const TABLE_BITS: u32 = 12;
/// An odd multiplier that spreads bits upwards: 2^64 over the golden ratio.
pub(crate) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Offsets in a shard. A probe that does not time has only the first.
pub(crate) mod shard {
    pub(crate) const HITS: usize = 0;
    pub(crate) const SUM: usize = 8;
    /// Two words.
    pub(crate) const SQUARES: usize = 16;
    /// Inverted, so that zeroed memory is a valid start.
    pub(crate) const MIN: usize = 32;
    pub(crate) const MAX: usize = 40;
    pub(crate) const HISTOGRAM: usize = 64;
}

/// Offsets in an entry of the ring.
pub(crate) mod record {
    /// A hash of the entry's number and its other words, which shows that it is whole.
    pub(crate) const SEAL: usize = 0;
    pub(crate) const TICKS: usize = 8;
    /// A bit for each value that was taken.
    pub(crate) const PRESENT: usize = 16;
    pub(crate) const VALUES: usize = 24;
}

/// The sizes and meaning of one probe's memory. It depends on the action alone, so it outlives any plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    times: bool,
    follows_calls: bool,
    values: usize,
}

/// All that a probe has gathered since its memory was zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// How often it fired.
    pub hits: u64,
    /// Empty if it does not time.
    pub timing: Timing,
}

/// Durations in ticks of the time-stamp counter. A tail call ends a call. One that never exits is left out, as is one
/// whose start was displaced from the table by another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    pub calls: u64,
    pub sum: u64,
    pub squares: u128,
    /// These two are zero with no calls.
    pub min: u64,
    pub max: u64,
    /// Bucket `i` counts calls of at least 2^i ticks and under 2^(i+1).
    pub histogram: [u64; Timing::BUCKETS],
}

impl Timing {
    pub const BUCKETS: usize = 56;
}

impl Default for Timing {
    fn default() -> Self {
        Self { calls: 0, sum: 0, squares: 0, min: 0, max: 0, histogram: [0; Self::BUCKETS] }
    }
}

/// How far a log has been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogCursor {
    next: u64,
    /// The head at the last reading. An entry before it has had its time to be finished.
    last_head: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub entries: Vec<LogEntry>,
    /// Overwritten before they were read, since the last reading.
    pub lost: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogEntry {
    /// The time-stamp counter.
    pub ticks: u64,
    /// One for each of [`Action::logs`]. None for a return value at an entry or a tail call, and for the rest at the
    /// return that follows an entry.
    pub values: Vec<Option<u64>>,
}

impl Layout {
    /// The offset in shared memory of the `u64` that arms a probe. Store 1 there; firing sets it to 0, as it starts.
    pub const ARMED: usize = 0;

    pub fn of(action: &Action) -> Self {
        Self { times: action.times, follows_calls: action.follows_calls(), values: action.logs.len() }
    }

    /// A multiple of 64.
    pub fn shared_size(&self) -> usize {
        self.ring() + if self.values == 0 { 0 } else { RING_ENTRIES as usize * self.record_size() }
    }

    /// A multiple of the page size, and zero for a probe that does not follow calls to their end.
    pub fn scratch_size(&self) -> usize {
        if self.follows_calls { 16 << TABLE_BITS } else { 0 }
    }

    /// Reads a copy of the shared memory, which should be made in whole words.
    pub fn totals(&self, shared: &[u8]) -> Totals {
        let mut totals = Totals::default();
        let mut inverted_min = 0;
        for start in (0..SHARDS).map(|index| FIRST_SHARD + index * self.shard_size()) {
            let field = |offset| word(shared, start + offset);
            totals.hits = totals.hits.wrapping_add(field(shard::HITS));
            if !self.times {
                continue;
            }
            let timing = &mut totals.timing;
            let squares = u128::from(field(shard::SQUARES + 8)) << 64 | u128::from(field(shard::SQUARES));
            timing.squares = timing.squares.wrapping_add(squares);
            timing.sum = timing.sum.wrapping_add(field(shard::SUM));
            timing.max = timing.max.max(field(shard::MAX));
            inverted_min = inverted_min.max(field(shard::MIN));
            for (index, bucket) in timing.histogram.iter_mut().enumerate() {
                let calls = field(shard::HISTOGRAM + 8 * index);
                *bucket = bucket.wrapping_add(calls);
                timing.calls = timing.calls.wrapping_add(calls);
            }
        }
        totals.timing.min = (!inverted_min).min(totals.timing.max);
        totals
    }

    /// The entries after `cursor` in a copy of the shared memory, oldest first.
    pub fn log(&self, shared: &[u8], cursor: &mut LogCursor) -> Log {
        let head = word(shared, LOG_HEAD);
        let oldest = cursor.next.max(head.saturating_sub(RING_ENTRIES));
        let mut log = Log { entries: Vec::new(), lost: oldest - cursor.next };
        cursor.next = oldest;
        while cursor.next < head {
            match self.entry(shared, cursor.next) {
                Some(entry) => log.entries.push(entry),
                // It may be half written. In a ring that is full it is more likely half overwritten.
                None if cursor.next >= cursor.last_head && head - cursor.next < RING_ENTRIES / 2 => break,
                None => log.lost += 1,
            }
            cursor.next += 1;
        }
        cursor.last_head = head;
        log
    }

    fn entry(&self, shared: &[u8], number: u64) -> Option<LogEntry> {
        let field = |offset| word(shared, self.record(number) + offset);
        let words = (record::TICKS..self.record_size()).step_by(8).map(field);
        let is_present =
            |index: usize| field(record::PRESENT).checked_shr(index as u32).is_some_and(|bits| bits & 1 == 1);
        let values = (0..self.values).map(|index| is_present(index).then(|| field(record::VALUES + 8 * index)));
        (seal(number, words) == field(record::SEAL))
            .then(|| LogEntry { ticks: field(record::TICKS), values: values.collect() })
    }

    fn record(&self, number: u64) -> usize {
        self.ring() + (number % RING_ENTRIES) as usize * self.record_size()
    }

    pub(crate) fn shard_size(&self) -> usize {
        if self.times { shard::HISTOGRAM + 8 * Timing::BUCKETS } else { LINE }
    }

    pub(crate) fn ring(&self) -> usize {
        FIRST_SHARD + SHARDS * self.shard_size()
    }

    pub(crate) fn record_size(&self) -> usize {
        record::VALUES + 8 * self.values
    }
}

/// As a trampoline computes it.
fn seal(number: u64, words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(!number, |seal, word| (seal ^ word).wrapping_mul(MIXER).rotate_left(32))
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_le_bytes(*word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    fn logging() -> (Layout, Vec<u8>) {
        let layout = Layout::of(&Action { logs: vec![Value::Return], ..Action::default() });
        (layout, vec![0; layout.shared_size()])
    }

    fn store(shared: &mut [u8], offset: usize, word: u64) {
        shared[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
    }

    fn write_entry(layout: Layout, shared: &mut [u8], number: u64) {
        let words = [number, 1, 7];
        for (index, word) in [seal(number, words)].into_iter().chain(words).enumerate() {
            store(shared, layout.record(number) + 8 * index, word);
        }
        store(shared, LOG_HEAD, word(shared, LOG_HEAD).max(number + 1));
    }

    #[test]
    fn an_unfinished_entry_is_awaited_once_and_then_counted_as_lost() {
        let ((layout, mut shared), mut cursor) = (logging(), LogCursor::default());
        let mut read = |shared: &[u8]| {
            let log = layout.log(shared, &mut cursor);
            (log.entries.iter().map(|entry| entry.ticks).collect::<Vec<_>>(), log.lost)
        };
        [0, 2, 4].into_iter().for_each(|number| write_entry(layout, &mut shared, number));
        assert_eq!(read(&shared), (vec![0], 0));
        write_entry(layout, &mut shared, 1);
        assert_eq!(read(&shared), (vec![1, 2, 4], 1));
        assert_eq!(read(&shared), (vec![], 0));
    }

    #[test]
    fn memory_that_the_job_has_scribbled_on_gives_no_entries() {
        let (layout, mut shared) = logging();
        shared.fill(0xff);
        assert_eq!(layout.log(&shared, &mut LogCursor::default()).entries, []);
        assert_eq!(layout.log(&[], &mut LogCursor::default()), Log::default());
    }
}
