//! The crate's only unsafe code: memory that is shared with the ranks.
#![allow(unsafe_code)]

use std::slice;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

/// The file must be sealed against shrinking.
pub(crate) fn words(memory: &MmapRaw) -> &[AtomicU64] {
    // SAFETY: the mapping is aligned to a page and outlives the slice, and any bytes are valid atomics.
    unsafe { slice::from_raw_parts(memory.as_ptr().cast(), memory.len() / size_of::<AtomicU64>()) }
}
