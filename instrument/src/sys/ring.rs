//! The ring buffer of a perf event, as perf_event_open(2) lays it out.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use nix::unistd::{SysconfVar, sysconf};
use perf_event::Counter;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr, perf_event_mmap_page};

pub(crate) struct Ring {
    memory: MmapRaw,
    /// The data follow one page of control fields.
    page: usize,
    owner: Counter,
}

impl Ring {
    /// `bytes` must be a power of two, and at least a page.
    pub(crate) fn map(owner: Counter, bytes: usize) -> io::Result<Self> {
        let page = sysconf(SysconfVar::PAGE_SIZE)?.ok_or(io::ErrorKind::Unsupported)? as usize;
        let memory = MmapOptions::new().len(page + bytes).map_raw(owner.as_raw_fd())?;
        Ok(Self { memory, page, owner })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.memory.len() - self.page
    }

    pub(crate) fn owner(&mut self) -> &mut Counter {
        &mut self.owner
    }

    /// Sends the records of `event`, which must be on the same processor, to this ring.
    pub(crate) fn receive(&self, event: &impl AsRawFd) -> io::Result<()> {
        // SAFETY: both descriptors are open perf events, and the request takes a plain integer.
        let result = unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(event.as_raw_fd(), self.owner.as_raw_fd()) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    fn head_and_tail(&self) -> (&AtomicU64, &AtomicU64) {
        let control = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with this structure and lives as long as `self`. Both fields are aligned, and
        // the kernel and this module access them only atomically.
        unsafe {
            (AtomicU64::from_ptr(&raw mut (*control).data_head), AtomicU64::from_ptr(&raw mut (*control).data_tail))
        }
    }

    /// The bytes not yet consumed. The second part continues the first where they wrap round.
    pub(crate) fn unread(&self) -> (&[u8], &[u8]) {
        let (head, tail) = self.head_and_tail();
        let (head, tail) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let length = (head.wrapping_sub(tail) as usize).min(self.capacity());
        let start = tail as usize % self.capacity();
        let first = length.min(self.capacity() - start);
        // SAFETY: both ranges lie within the data pages. The kernel leaves what is between tail and head alone until
        // the tail moves, which takes `&mut self`.
        unsafe {
            let data = self.memory.as_ptr().add(self.page);
            (std::slice::from_raw_parts(data.add(start), first), std::slice::from_raw_parts(data, length - first))
        }
    }

    pub(crate) fn consume(&mut self, bytes: usize) {
        self.head_and_tail().1.fetch_add(bytes as u64, Ordering::Release);
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the owner keeps its descriptor open for as long as `self` lives.
        unsafe { BorrowedFd::borrow_raw(self.owner.as_raw_fd()) }
    }
}

/// Enables an event until it has overflowed this many times.
pub(crate) fn allow_hits(event: &impl AsRawFd, hits: u32) -> io::Result<()> {
    // SAFETY: the request takes a plain integer, and any other descriptor refuses it.
    let result = unsafe { perf_event_open_sys::ioctls::REFRESH(event.as_raw_fd(), hits.cast_signed()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Starts a new period of this length. The perf-event-open-sys crate passes the value, where the kernel wants its address.
pub(crate) fn set_period(event: &impl AsRawFd, period: u64) -> io::Result<()> {
    let request = perf_event_open_sys::bindings::PERIOD as _;
    // SAFETY: the request only reads the eight bytes at this address, and any other descriptor refuses it.
    let result = unsafe { nix::libc::ioctl(event.as_raw_fd(), request, &raw const period) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The perf-event crate's groups are all led by a dummy event on the calling thread.
pub(crate) fn open_in_group(mut attributes: perf_event_attr, tid: u32, leader: &Counter) -> io::Result<File> {
    let (tid, leader, flags) = (tid.cast_signed(), leader.as_raw_fd(), PERF_FLAG_FD_CLOEXEC.into());
    attributes.size = size_of::<perf_event_attr>() as u32;
    // SAFETY: the structure is as large as it says, and the descriptor that is returned belongs to nothing else.
    unsafe {
        let fd = perf_event_open_sys::perf_event_open(&raw mut attributes, tid, -1, leader, flags);
        if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(File::from_raw_fd(fd)) }
    }
}

/// The perf-event crate opens events without this flag.
pub(crate) fn close_on_exec(fd: std::os::fd::RawFd) {
    // SAFETY: the call takes plain integers, and changes nothing but the descriptor's flag.
    unsafe { nix::libc::fcntl(fd, nix::libc::F_SETFD, nix::libc::FD_CLOEXEC) };
}
