//! Execution breakpoints on one thread, which record a few hits and then disarm themselves.

use std::io;
use std::time::Duration;

use perf_event::events::Breakpoint;
use perf_event::{Builder, Counter};
use perf_event_open_sys::bindings as abi;

use super::event::{build, builder};
use super::record;
use crate::agent::arch::{self, CallRegisters};
use crate::agent::proc::{u32_at, u64_at};
use crate::sys::ring::{Ring, allow_hits, open_in_group};

const LARGEST_RING: usize = 128 << 10;
const SMALLEST_RING: usize = 16 << 10;
/// Of the registers in a record, after its header, the three fields of every sample and the ABI.
const REGISTERS_OFFSET: usize = 40;

pub(crate) struct Hit<'a> {
    pub at: Duration,
    pub registers: CallRegisters,
    pub stack: &'a [u8],
}

/// The ring that outlives a thread's breakpoints. Those cannot be used twice: on some kernels, such as 6.18, one that
/// has disarmed itself stays silent.
pub(crate) struct Recorder {
    tid: u32,
    ring: Ring,
}

/// Closing it frees the thread's debug register.
pub(crate) struct Trap(Counter);

impl Trap {
    pub(crate) fn arm(&self, hits: u32) -> io::Result<()> {
        allow_hits(&self.0, hits)
    }

    /// How long the thread has run with the trap armed.
    pub(crate) fn time_armed(&mut self) -> Duration {
        Duration::from_nanos(self.0.read_count_and_time().map_or(0, |reading| reading.time_running))
    }
}

fn breakpoint(tid: u32, address: u64, stack_bytes: usize) -> Builder<'static> {
    let mut builder = builder(tid, None).kind(Breakpoint::execute(address));
    builder.sample_period(1).sample_regs_user(arch::CALL_REGISTERS).sample_stack_user(stack_bytes as u32);
    builder.attrs_mut().sample_type |= u64::from(abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER);
    builder
}

/// Whether the calling thread can have a breakpoint.
pub(crate) fn try_breakpoint() -> io::Result<()> {
    build(breakpoint(0, try_breakpoint as *const () as u64, 0)).map(drop)
}

impl Recorder {
    pub(crate) fn new(tid: u32) -> io::Result<Self> {
        let mut bytes = LARGEST_RING;
        loop {
            let mut owner = builder(tid, None);
            owner.wakeup_watermark(u32::MAX as usize);
            match Ring::map(build(owner)?, bytes) {
                Err(_) if bytes > SMALLEST_RING => bytes /= 2,
                ring => return Ok(Self { tid, ring: ring? }),
            }
        }
    }

    fn breakpoint(&self, address: u64, stack_bytes: usize) -> Builder<'static> {
        breakpoint(self.tid, address, stack_bytes.min(self.ring.capacity() / 4))
    }

    pub(crate) fn trap(&self, address: u64, stack_bytes: usize) -> io::Result<Trap> {
        let event = build(self.breakpoint(address, stack_bytes))?;
        self.ring.receive(&event)?;
        Ok(Trap(event))
    }

    /// A trap that comes into force at the same instant as `leader` and ends with it.
    pub(crate) fn follower(
        &self,
        leader: &Trap,
        address: u64,
        stack_bytes: usize,
        hits: u32,
    ) -> io::Result<std::fs::File> {
        let event = open_in_group(*self.breakpoint(address, stack_bytes).attrs(), self.tid, &leader.0)?;
        self.ring.receive(&event)?;
        allow_hits(&event, hits)?;
        Ok(event)
    }

    /// The hits since `clear`, in order.
    pub(crate) fn hits(&self, mut handle: impl FnMut(Hit)) {
        let (unread, mut offset) = (self.ring.unread(), 0);
        while let Some(bytes) = record::frame(unread, offset) {
            offset += bytes.len();
            parse(&bytes).into_iter().for_each(&mut handle);
        }
    }

    pub(crate) fn clear(&mut self) {
        let (first, second) = self.ring.unread();
        self.ring.consume(first.len() + second.len());
    }
}

fn parse(bytes: &[u8]) -> Option<Hit<'_>> {
    if u32_at(bytes, 0)? != abi::PERF_RECORD_SAMPLE || u64_at(bytes, 32)? != u64::from(abi::PERF_SAMPLE_REGS_ABI_64) {
        return None;
    }
    let registers = CallRegisters::read(|index| u64_at(bytes, REGISTERS_OFFSET + 8 * index))?;
    let stack = record::user_stack(bytes, REGISTERS_OFFSET + 8 * arch::CALL_REGISTERS.count_ones() as usize)?;
    Some(Hit { at: record::time(bytes), registers, stack })
}
