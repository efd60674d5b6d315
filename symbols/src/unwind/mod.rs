//! From registers and a copy of the stack to a [`Trace`]. What cannot be shown is left out, and the trace says so.

mod chain;
mod recovery;
mod rule;
mod tables;
mod trace;

use std::time::Duration;

use self::recovery::Evidence;
use self::rule::{Rule, Step};
pub(crate) use self::tables::UnwindTables;
pub use self::trace::Trace;
pub(crate) use self::trace::{End, Site};
use crate::cache::Cache;
use crate::space::Key;
use crate::{AddressSpace, Location, Module, first_reading};

const MOST_FRAMES: usize = 512;
/// The length of the loader's entry code, which calls constructors and has no unwind table.
const ENTRY_CODE_SIZE: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    /// The kernel does not tell it for a blocked thread.
    pub bp: Option<u64>,
}

#[derive(Clone, Copy)]
struct StackCopy<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl StackCopy<'_> {
    fn word(self, address: u64) -> Result<u64, End> {
        let offset = address.checked_sub(self.start).ok_or(End::NoWayOn)?;
        let bytes = self.bytes.get(offset as usize..).and_then(<[u8]>::first_chunk).ok_or(End::OutOfStack)?;
        Ok(u64::from_ne_bytes(*bytes))
    }
}

/// What is known of the thread being unwound.
#[derive(Clone, Copy)]
struct Thread<'a> {
    space: &'a AddressSpace,
    stack: StackCopy<'a>,
}

/// One frame of a walk up the stack.
#[derive(Clone, Copy)]
struct Cursor {
    registers: Registers,
    is_calling: bool,
}

impl Cursor {
    fn site(self, space: &AddressSpace) -> Result<Site, End> {
        let address = self.registers.ip.wrapping_sub(self.is_calling.into());
        match space.locate_code(address) {
            Some(location) if self.is_calling => Ok(Site::Calling(location)),
            Some(location) => Ok(Site::Running(location)),
            None if space.covers(address) => {
                Ok(space.generated().at(address).cloned().map_or(Site::Anonymous, Site::Generated))
            }
            None => Err(End::Unmapped),
        }
    }

    fn step(self, step: &Step, stack: StackCopy) -> Result<Self, End> {
        Ok(Self { registers: step.apply(self.registers, stack)?, is_calling: !step.is_signal })
    }
}

#[derive(Default)]
pub struct Unwinder {
    rules: Cache<Key, Rule, 28_000>,
    evidence: Evidence,
}

impl Unwinder {
    /// `stack` is a copy of the thread's memory from its stack pointer upwards.
    pub fn unwind(&mut self, space: &AddressSpace, registers: Registers, stack: &[u8]) -> Trace {
        let thread = Thread { space, stack: StackCopy { start: registers.sp, bytes: stack } };
        let mut sites = Vec::with_capacity(16);
        let mut cursor = Cursor { registers, is_calling: false };
        loop {
            match self.visit(thread, cursor, &mut sites) {
                Ok(caller) => cursor = caller,
                Err(end) => return Trace { sites, end, script: None },
            }
        }
    }

    /// The CPU time that this thread has spent loading tables since it last asked, here or of a namer.
    pub fn take_first_reading_time(&mut self) -> Duration {
        first_reading::take()
    }

    fn visit(&mut self, thread: Thread, cursor: Cursor, sites: &mut Vec<Site>) -> Result<Cursor, End> {
        if sites.len() == MOST_FRAMES {
            return Err(End::TooDeep);
        }
        let site = &*sites.push_mut(cursor.site(thread.space)?);
        let location = match site {
            Site::Running(location) | Site::Calling(location) => location,
            Site::Generated(_) => return chain::leave(thread, cursor, site),
            Site::Anonymous => return Err(End::NoWayOn),
        };
        match self.rule(location) {
            // An engine's built-in code is in its file, but is made as the generated code is.
            Rule::Missing if !thread.space.generated().is_empty() => chain::leave(thread, cursor, site),
            Rule::Step(step) if step.needs_frame_pointer() && cursor.registers.bp.is_none() => {
                self.recover_frame_pointer(thread, cursor, location, &step)
            }
            Rule::Missing if !cursor.is_calling => self.leave_frameless_code(thread, cursor, location),
            rule => cursor.step(&rule.step()?, thread.stack),
        }
    }

    fn rule(&mut self, location: &Location) -> Rule {
        self.rules.get_or_insert_with(location.key(), || location.module.rule(location.address))
    }
}

impl Module {
    fn rule(&self, address: u64) -> Rule {
        let in_entry_code = self.elf.entry != 0 && address.wrapping_sub(self.elf.entry) < ENTRY_CODE_SIZE;
        let rule = self.unwind_tables().find_map(|tables| self.check(tables.rule(address))?);
        rule.unwrap_or(if in_entry_code && self.is_runtime { Rule::Outermost } else { Rule::Missing })
    }

    /// Whether the function has more than its return address on the stack at `address`, as no tail call has.
    pub fn has_frame_at(&self, address: u64) -> bool {
        self.rule(address).step().is_ok_and(|step| !step.is_frameless())
    }
}
