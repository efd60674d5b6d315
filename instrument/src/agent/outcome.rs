//! What a system call that has just returned did, from its registers.

use std::sync::Arc;

use whyslow_metrics::{Object, ObjectKind};

use super::arch::{self, Transfer};
use super::job::Job;
use super::waits::Waits;

/// Copying this many bytes costs about as much as entering the kernel and finding the file.
const SMALL_BYTES: u64 = 512;

#[derive(Default)]
pub(super) struct Outcome {
    pub object: Option<Arc<Object>>,
    pub transfer: Option<Transfer>,
    pub is_small: bool,
    /// That it read or wrote.
    pub bytes: u64,
}

impl Outcome {
    pub(super) fn of(job: &Job, waits: &mut Waits, tid: u32, number: i64, arguments: [u64; 3], result: i64) -> Self {
        let [fd, _, asked] = arguments;
        let (object, transfer) = (waits.object_of(job, tid, number, fd), arch::transfer(number));
        let bytes = transfer.map_or(0, |_| result.max(0).cast_unsigned());
        let is_small = transfer.zip(object.as_ref()).is_some_and(|(how, on)| is_small(how, on.kind, asked, bytes));
        Self { object, transfer, is_small, bytes }
    }
}

/// Whether larger calls would have moved the same bytes for much less. That is not so of a write that was cut short,
/// or a read that met the end of its file.
fn is_small(transfer: Transfer, kind: ObjectKind, asked: u64, moved: u64) -> bool {
    let fell_short = transfer.has_length && asked > SMALL_BYTES && (transfer.writes || kind == ObjectKind::File);
    (1..=SMALL_BYTES).contains(&moved) && !fell_short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_is_small_by_what_it_returns_unless_the_file_has_ended() {
        let read = Transfer { writes: false, has_length: true, is_counted: true };
        assert!(is_small(read, ObjectKind::File, 16, 16) && is_small(read, ObjectKind::Socket, 65536, 16));
        assert!(!is_small(read, ObjectKind::File, 65536, 16) && !is_small(read, ObjectKind::Socket, 65536, 4096));
        assert!(!is_small(read, ObjectKind::Pipe, 16, 0));
        assert!(!is_small(Transfer { writes: true, ..read }, ObjectKind::Socket, 65536, 16));
    }
}
