//! The memory that probes use in a process. None is ever unmapped, since a thread may be asleep in a trampoline.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use whyslow_tracer::editing::{Editor, Marker, Region, Usage};
use whyslow_tracer::maps::{self, Mapping};

use crate::Error;
use crate::sys::SharedMemory;

/// Untouched pages cost nothing but address space, and each new region costs a pause.
const LEAST_REGION: u64 = 256 << 10;
const MOST_BYTES: u64 = 2 << 30;
/// Half of a jump's reach, which leaves the other half for the module's data.
const REACH: u64 = 1 << 30;
/// Above any usual `vm.mmap_min_addr`, and far enough that a null pointer with an offset still faults.
const LOWEST_ADDRESS: u64 = 1 << 20;

/// Shared memory, as the process and we each see it.
#[derive(Clone)]
pub(crate) struct Block {
    pub(crate) address: u64,
    memory: Arc<SharedMemory>,
    bytes: Range<usize>,
}

impl Block {
    pub(crate) fn words(&self) -> &[AtomicU64] {
        &self.memory.words()[self.bytes.start / 8..self.bytes.end / 8]
    }

    pub(crate) fn half_words(&self) -> &[AtomicU32] {
        &self.memory.half_words()[self.bytes.start / 4..self.bytes.end / 4]
    }
}

/// Bytes that are about to be taken.
#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) shared: u64,
    pub(crate) scratch: u64,
    /// With the code that they must be near.
    pub(crate) code: Vec<(Range<u64>, u64)>,
}

impl Needs {
    pub(crate) fn add_code(&mut self, near: &Range<u64>, bytes: u64) {
        match self.code.iter_mut().find(|(code, _)| code == near) {
            Some((_, sum)) => *sum += bytes,
            None => self.code.push((near.clone(), bytes)),
        }
    }
}

/// The ranges are what is still free.
#[derive(Default)]
pub(crate) struct Arena {
    pub(crate) marker: Option<Marker>,
    shared: Option<Block>,
    scratch: Range<u64>,
    code: Vec<(Range<u64>, Range<u64>)>,
    pub(crate) mapped: u64,
}

impl Arena {
    /// Maps what is lacking, in one pause.
    pub(crate) fn reserve(&mut self, editor: &mut Editor, pid: u32, needs: &Needs) -> Result<Marker, Error> {
        let region = |usage, bytes: u64| Region { usage, size: bytes.max(1).next_multiple_of(LEAST_REGION) };
        let lacks = |free: &Range<u64>, bytes| free.end - free.start < bytes;
        let has_code = |near, bytes| self.code.iter().any(|(code, free)| code == near && !lacks(free, bytes));
        let code: Vec<_> = needs.code.iter().filter(|(near, bytes)| !has_code(near, *bytes)).collect();
        let lacks_shared = self.shared.as_ref().is_none_or(|free| (free.bytes.len() as u64) < needs.shared);
        let lacks_scratch = lacks(&self.scratch, needs.scratch);
        if let Some(marker) = self.marker.filter(|_| code.is_empty() && !lacks_shared && !lacks_scratch) {
            return Ok(marker);
        }

        let mut mappings = maps::read(pid)?;
        let mut regions = Vec::new();
        for (near, bytes) in &code {
            let size = region(Usage::Scratch, *bytes).size;
            let address = claim_gap(&mut mappings, near, size)
                .ok_or_else(|| Error::System("there is no free memory within a jump of its code".into()))?;
            regions.push(Region { usage: Usage::Code(address), size });
        }
        regions.push(region(Usage::Shared, needs.shared));
        regions.extend(lacks_scratch.then(|| region(Usage::Scratch, needs.scratch)));
        let mapped = self.mapped + regions.iter().map(|region| region.size).sum::<u64>();
        if mapped > MOST_BYTES {
            return Err(Error::System(format!("its probes would take over {} GiB of memory", MOST_BYTES >> 30)));
        }

        let (addresses, file) = editor.map(pid, regions.clone())?;
        self.mapped = mapped;
        let mut nears = code.into_iter().map(|(near, _)| near.clone());
        for (Region { usage, size }, address) in regions.into_iter().zip(addresses) {
            match usage {
                Usage::Code(_) => self.code.extend(nears.next().map(|near| (near, address..address + size))),
                Usage::Scratch => self.scratch = address..address + size,
                Usage::Shared => {
                    let memory = Arc::new(SharedMemory::map(&file)?);
                    self.shared = Some(Block { address, bytes: 0..memory.words().len() * 8, memory });
                }
            }
        }
        Ok(*self.marker.get_or_insert(Marker(file.metadata()?.ino())))
    }

    pub(crate) fn take_shared(&mut self, bytes: usize) -> Option<Block> {
        let free = self.shared.as_mut().filter(|free| free.bytes.len() >= bytes)?;
        let block = Block { bytes: free.bytes.start..free.bytes.start + bytes, ..free.clone() };
        free.bytes.start += bytes;
        free.address += bytes as u64;
        Some(block)
    }

    pub(crate) fn take_scratch(&mut self, bytes: u64) -> Option<u64> {
        take(&mut self.scratch, bytes)
    }

    pub(crate) fn take_code(&mut self, near: &Range<u64>, bytes: u64) -> Option<u64> {
        self.code.iter_mut().rev().filter(|(code, _)| code == near).find_map(|(_, free)| take(free, bytes))
    }
}

fn take(free: &mut Range<u64>, bytes: u64) -> Option<u64> {
    let address = free.start;
    free.start = Some(address + bytes).filter(|&end| end <= free.end)?;
    Some(address)
}

/// Takes the top of the nearest gap below the code. Above it, the heap or the stack may want to grow.
fn claim_gap(mappings: &mut Vec<Mapping>, near: &Range<u64>, size: u64) -> Option<u64> {
    let below = mappings.partition_point(|mapping| mapping.range.start <= near.start);
    let (index, address) = (0..below).rev().find_map(|index| {
        let floor = index.checked_sub(1).map_or(LOWEST_ADDRESS, |lower| mappings[lower].range.end);
        Some((index, mappings[index].range.start.checked_sub(size).filter(|&address| address >= floor)?))
    })?;
    mappings.insert(index, Mapping { range: address..address + size, ..mappings[index].clone() });
    (near.end - address <= REACH).then_some(address)
}
