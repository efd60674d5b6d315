//! The memory that whyslow shares with the ranks of one host. It has no name in any folder, so nothing is left behind.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapRaw;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use whyslow_metrics::MessageSampling;

use crate::layout::{BLOCK, DORMANT, MOST_SEATS, RECORD, VERSION, header};
use crate::sys;

const RING_LENGTH: usize = 1 << 13;
const RING_LENGTH_FOR_ALL: usize = 1 << 17;
const FEWEST_SEATS: usize = 256;

#[derive(Debug)]
pub struct Board {
    pub(crate) sampling: MessageSampling,
    pub(crate) seats: usize,
    pub(crate) ring_length: usize,
    address: String,
    memory: MmapRaw,
    _file: File,
}

impl Board {
    /// Only the pages that ranks come to use take any memory.
    pub fn create(sampling: MessageSampling) -> io::Result<Self> {
        let processors = std::thread::available_parallelism().map_or(1, NonZero::get);
        let seats = (2 * processors).clamp(FEWEST_SEATS, MOST_SEATS);
        let ring_length = if sampling == MessageSampling::All { RING_LENGTH_FOR_ALL } else { RING_LENGTH };
        let bytes = ((BLOCK + seats * (BLOCK + ring_length * RECORD)) * size_of::<u64>()) as u64;
        if getrlimit(Resource::RLIMIT_FSIZE)?.0 < bytes {
            return Err(io::Error::other(format!("its shared memory needs `ulimit -f {}`", bytes.div_ceil(512))));
        }
        let name = format!("whyslow-messages-{:016x}", fastrand::u64(..));
        let file = File::from(memfd_create(name.as_str(), MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
        file.set_len(bytes)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL))?;
        let address = format!("/proc/{}/fd/{} {name}", std::process::id(), file.as_raw_fd());
        let board = Self { sampling, seats, ring_length, address, memory: MmapRaw::map_raw(&file)?, _file: file };
        let words = board.header();
        words[header::VERSION].store(VERSION, Relaxed);
        words[header::SAMPLING].store(sampling as u64, Relaxed);
        words[header::SEATS].store(seats as u64, Relaxed);
        words[header::RING_LENGTH].store(ring_length as u64, Relaxed);
        words[header::FOR_NEWCOMERS].store(DORMANT, Relaxed);
        Ok(board)
    }

    /// For [`crate::environment`], in any of the user's processes on this host. It is no secret, and it holds only while
    /// the process that created the board lives.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn header(&self) -> &[AtomicU64] {
        &sys::words(&self.memory)[..BLOCK]
    }

    /// Its block, and then its ring.
    pub(crate) fn seat(&self, index: usize) -> &[AtomicU64] {
        let length = BLOCK + self.ring_length * RECORD;
        &sys::words(&self.memory)[BLOCK + index * length..][..length]
    }
}
