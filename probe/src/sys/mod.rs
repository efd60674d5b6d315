//! The crate's only unsafe code: memory that is shared with a probed process.
#![allow(unsafe_code)]

use std::fs::File;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;
use std::{io, slice};

use memmap2::MmapRaw;
use nix::libc;

pub(crate) struct SharedMemory(MmapRaw);

impl SharedMemory {
    /// Nobody else may keep a descriptor of the file, by which it could be shrunk.
    pub(crate) fn map(file: &File) -> io::Result<Self> {
        MmapRaw::map_raw(file).map(Self)
    }

    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned to a page and lives as long as `self`, and any bytes are valid atomics.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<u64>()) }
    }

    /// For futexes. No byte may be used both through these and through [`SharedMemory::words`].
    pub(crate) fn half_words(&self) -> &[AtomicU32] {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<u32>()) }
    }
}

/// Sleeps until it is woken, if the word has this value.
pub(crate) fn wait(word: &AtomicU32, value: u32, patience: Duration) {
    let timeout = nix::sys::time::TimeSpec::from(patience);
    // SAFETY: the word and the timeout are valid, and are only read.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, std::ptr::from_ref(timeout.as_ref()))
    };
}

pub(crate) fn wake(word: &AtomicU32) {
    // SAFETY: the address only names the futex.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}
