//! Two rings for each processor, and reading them all in the order of time.

use std::io;
use std::time::Duration;

use super::event::{self, Source};
use super::record::{self, Record};
use crate::agent::clock;
use crate::agent::job::MOST_STACK_BYTES;
use crate::sys::ring::Ring;

const LARGEST: usize = 512 << 10;
const SMALLEST: usize = 32 << 10;

/// A full ring drops whatever comes next, so samples must not share one with forks and mappings.
pub(super) struct ProcessorRings {
    pub cpu: usize,
    samples: Ring,
    side_band: Ring,
}

impl ProcessorRings {
    fn map(cpu: usize, bytes: usize) -> io::Result<Self> {
        let ring = |bytes| Ring::map(event::open_ring_owner(cpu)?, bytes);
        Ok(Self { cpu, samples: ring(bytes)?, side_band: ring(bytes / 4)? })
    }

    pub(super) fn ring_for(&self, source: Source) -> &Ring {
        if source == Source::SideBand { &self.side_band } else { &self.samples }
    }
}

pub(super) struct Rings(pub Vec<ProcessorRings>);

impl Rings {
    /// Maps the largest rings that the allowance of locked memory permits.
    pub(super) fn map(cpus: &[usize]) -> io::Result<Self> {
        // Rings count as our memory, so they are smaller on a large machine.
        let mut bytes = if cpus.len() > 32 { LARGEST / 2 } else { LARGEST };
        loop {
            match cpus.iter().map(|&cpu| ProcessorRings::map(cpu, bytes)).collect() {
                Err(_) if bytes > SMALLEST => bytes /= 2,
                result => return result.map(Self),
            }
        }
    }

    /// Whether they are too small for the deepest stacks that a sample could hold.
    pub(super) fn are_cramped(&self) -> bool {
        self.most_stack_bytes() < MOST_STACK_BYTES
    }

    /// A ring must hold a few samples.
    pub(super) fn most_stack_bytes(&self) -> usize {
        self.sample_capacity() / 4
    }

    pub(super) fn sample_capacity(&self) -> usize {
        self.0.first().map_or(SMALLEST, |rings| rings.samples.capacity())
    }

    /// Hands over each record with its time and whether it is side-band, and returns how full the fullest ring was.
    pub(super) fn drain(&mut self, mut handle: impl FnMut(Duration, Record, bool)) -> f64 {
        // A later record might follow from one that reaches another ring just after that ring is read.
        let horizon = clock::now();
        let (mut frames, mut taken, mut fullest) = (Vec::new(), Vec::new(), 0.0f64);
        for (ring, side_band) in self.0.iter().flat_map(|rings| [(&rings.samples, false), (&rings.side_band, true)]) {
            let (unread, mut offset) = (ring.unread(), 0);
            while let Some(bytes) = record::frame(unread, offset) {
                let time = record::time(&bytes);
                // In a time namespace the kernel's clock is not ours, and waiting would be for ever.
                if time > horizon && time < horizon + Duration::from_secs(1) {
                    break;
                }
                offset += bytes.len();
                frames.push((time, bytes, side_band));
            }
            taken.push(offset);
            fullest = fullest.max(offset as f64 / ring.capacity() as f64);
        }
        frames.sort_by_key(|frame| frame.0);
        for (time, bytes, side_band) in frames {
            if let Some(record) = record::parse(&bytes) {
                handle(time.min(horizon), record, side_band);
            }
        }
        let rings = self.0.iter_mut().flat_map(|rings| [&mut rings.samples, &mut rings.side_band]);
        rings.zip(taken).filter(|&(_, bytes)| bytes > 0).for_each(|(ring, bytes)| ring.consume(bytes));
        fullest
    }
}
