//! A clock event on one thread, which is set to take a sample at a chosen instant.

use std::io;
use std::time::Duration;

use whyslow_symbols::Registers;

use super::event::open_clock;
use super::record::{self, Record};
use crate::sys::ring::{Ring, set_period};

/// What a record holds besides the stack, and more.
const RECORD_BYTES: usize = 256;

pub(crate) struct Shutter {
    ring: Ring,
    pub stack_bytes: usize,
    /// How long the thread has run with it open.
    count: u64,
}

impl Shutter {
    pub(crate) fn new(tid: u32, stack_bytes: usize) -> io::Result<Self> {
        let event = open_clock(tid, stack_bytes)?;
        Ok(Self { ring: Ring::map(event, (stack_bytes + RECORD_BYTES).next_power_of_two())?, stack_bytes, count: 0 })
    }

    /// Samples the thread once it has run for `delay`, and again until `close`. The event is not left to disarm itself:
    /// kernels that stop it from within its own timer's handler wait for that handler for ever.
    pub(crate) fn open(&mut self, delay: Duration) -> io::Result<()> {
        let (first, second) = self.ring.unread();
        self.ring.consume(first.len() + second.len());
        set_period(self.ring.owner(), delay.as_nanos() as u64)?;
        self.ring.owner().enable()
    }

    /// Returns how long the thread has run since `open`.
    pub(crate) fn close(&mut self) -> io::Result<Duration> {
        self.ring.owner().disable()?;
        let count = self.ring.owner().read()?;
        Ok(Duration::from_nanos(count.saturating_sub(std::mem::replace(&mut self.count, count))))
    }

    /// Reads the first sample since `open`, with its time.
    pub(crate) fn first<T>(&self, read: impl FnOnce(Duration, Registers, &[u8]) -> T) -> Option<T> {
        let (unread, mut offset) = (self.ring.unread(), 0);
        while let Some(bytes) = record::frame(unread, offset) {
            offset += bytes.len();
            if let Some(Record::Sample { registers, stack, .. }) = record::parse(&bytes) {
                return Some(read(record::time(&bytes), registers, stack));
            }
        }
        None
    }
}
