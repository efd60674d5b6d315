//! A plan made concrete for one process. Addresses here are that process's.

use std::ops::Range;

/// Where things are in the process.
#[derive(Clone, Copy, Debug)]
pub struct Addresses<'a> {
    /// What is added to the ELF file's addresses.
    pub bias: u64,
    /// Within 2 GiB of all of the module, with room for [`Plan::trampoline_size`](crate::Plan::trampoline_size).
    pub trampoline: u64,
    /// One for each probe, in the order that they were planned in.
    pub probes: &'a [Memory],
}

/// One probe's memory, anywhere in the address space, aligned to 64 bytes and zero at first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// [`Layout::shared_size`](crate::Layout::shared_size) bytes, which any number of processes and plans may share.
    pub shared: u64,
    /// [`Layout::scratch_size`](crate::Layout::scratch_size) bytes, private to the process. It must be zeroed before a
    /// probe that was taken out uses it again. With `MADV_WIPEONFORK`, a call that forks is timed in the parent alone.
    pub scratch: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub address: u64,
    pub original: Vec<u8>,
    /// One instruction, as long as `original`.
    pub replacement: Vec<u8>,
}

/// Where a stopped thread continues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    Unmoved,
    /// Move it here before any edit is made or undone.
    At(u64),
    /// It is a few instructions before a call, and must be stepped or run past them first.
    Later,
}

/// With every thread stopped: write the trampoline, move the threads, then make the edits in order. To remove it, move
/// the threads and undo the edits in reverse. The program runs correctly after any of these steps.
///
/// No return address ever points into the trampoline or into an edit, so threads in callees need no care. A signal
/// frame may hold any address, though: while one holds an address that is not [`Resume::Unmoved`], wait.
/// The trampoline must stay mapped while a thread or a signal frame is in it, and until then a different patch of
/// the same function may go in only if each of [`Patch::rejoins`] is [`Resume::Unmoved`] for it.
#[derive(Clone, Debug)]
pub struct Patch {
    /// Where the trampoline goes.
    pub address: u64,
    pub trampoline: Vec<u8>,
    pub edits: Vec<Edit>,
    /// Where the trampoline jumps back into the function.
    pub rejoins: Vec<u64>,
    /// The displaced instructions that do not start an edit.
    pub(crate) displaced: Vec<(u64, Resume)>,
    /// The jumps that short jumps lead to, and their targets.
    pub(crate) islands: Vec<(u64, u64)>,
}

impl Patch {
    pub fn trampoline_range(&self) -> Range<u64> {
        self.address..self.address + self.trampoline.len() as u64
    }

    /// For a thread at `address` as the patch goes in.
    pub fn resume_on_insertion(&self, address: u64) -> Resume {
        self.displaced.iter().find(|(from, _)| *from == address).map_or(Resume::Unmoved, |(_, resume)| *resume)
    }

    /// For a thread at `address` as the patch comes out. Never [`Resume::Later`].
    pub fn resume_on_removal(&self, address: u64) -> Resume {
        self.islands.iter().find(|(island, _)| *island == address).map_or(Resume::Unmoved, |(_, to)| Resume::At(*to))
    }
}
