//! Finds a caller where the tables alone cannot, and believes it only if the machine code bears it out.

use super::rule::{Rule, Step};
use super::{Cursor, End, MOST_FRAMES, Registers, Site, Thread, Unwinder};
use crate::Location;
use crate::cache::Cache;
use crate::calls::{self, Link};
use crate::machine::{Destination, WORD};

/// How far from its start code without an unwind table is taken to be frameless: a stub or a system call wrapper.
const FRAMELESS_CODE_SIZE: u64 = 128;
/// Bounds the work on a stack that is full of stale return addresses.
const MOST_CANDIDATES: usize = 256;

type Key = (u64, u64);

/// What has been read from machine code so far.
#[derive(Default)]
pub(super) struct Evidence {
    links: Cache<(Key, Key), Link, 14_000>,
    frame_sizes: Cache<Key, u64, 3_500>,
    frameless_links: Cache<(Key, Key), bool, 3_500>,
}

impl Evidence {
    fn link(&mut self, call_site: &Location, callee: &Location) -> Link {
        self.links.get_or_insert_with((call_site.key(), callee.key()), || calls::link(call_site, callee))
    }

    fn fixed_frame_size(&mut self, location: &Location) -> u64 {
        let read = || location.module.function_code(location.address).map_or(0, |code| code.fixed_frame_size());
        self.frame_sizes.get_or_insert_with(location.key(), read)
    }
}

impl Unwinder {
    /// Steps out of a frame that is addressed by an unknown frame pointer, by trying each value upwards from the
    /// one that the prologue gives. Arrays of variable length lie in between, holding old return addresses.
    pub(super) fn recover_frame_pointer(
        &mut self,
        thread: Thread,
        cursor: Cursor,
        location: &Location,
        step: &Step,
    ) -> Result<Cursor, End> {
        let lowest = cursor.registers.sp.saturating_add(self.evidence.fixed_frame_size(location));
        let values = (lowest..u64::MAX).step_by(WORD as usize).take_while(|&bp| thread.stack.word(bp).is_ok());
        let candidates = values.filter_map(|bp| {
            let guess = Cursor { registers: Registers { bp: Some(bp), ..cursor.registers }, ..cursor };
            let caller = guess.step(step, thread.stack).ok()?;
            Some((bp, caller, thread.space.locate_code(caller.registers.ip.wrapping_sub(1))?))
        });
        for (tried, (bp, caller, call_site)) in candidates.enumerate() {
            if tried == MOST_CANDIDATES {
                return Err(End::NoWayOn);
            }
            let link = self.link_from(&call_site, location);
            if link == Link::Impossible {
                continue;
            }
            match self.check_rest(thread, caller) {
                None => {}
                Some(End::Outermost) => return Ok(caller),
                Some(End::OutOfStack | End::TooDeep) if link == Link::Proven => return Ok(caller),
                Some(_) if link == Link::Proven && bp == lowest => return Ok(caller),
                // It may be the true caller, so going on could skip frames.
                Some(end @ (End::OutOfStack | End::TooDeep)) => return Err(end),
                Some(_) => {}
            }
        }
        Err(End::OutOfStack)
    }

    fn link_from(&mut self, call_site: &Location, callee: &Location) -> Link {
        match self.rule(call_site) {
            // The kernel calls signal handlers.
            Rule::Step(step) if step.is_signal => Link::Possible,
            _ => self.evidence.link(call_site, callee),
        }
    }

    /// How the stack ends from `cursor` on, or `None` if it holds a call that cannot have happened.
    fn check_rest(&mut self, thread: Thread, mut cursor: Cursor) -> Option<End> {
        let mut callee = None;
        for _ in 0..MOST_FRAMES {
            let location = match cursor.site(thread.space) {
                Ok(Site::Running(location) | Site::Calling(location)) => location,
                Ok(Site::Anonymous) => return Some(End::NoWayOn),
                Err(end) => return Some(end),
            };
            if cursor.is_calling && callee.is_some_and(|callee| self.link_from(&location, &callee) == Link::Impossible)
            {
                return None;
            }
            cursor = match self.rule(&location) {
                Rule::Step(step) => match cursor.step(&step, thread.stack) {
                    Ok(caller) => caller,
                    Err(end) => return Some(end),
                },
                Rule::Outermost => return Some(End::Outermost),
                Rule::Missing | Rule::Unsupported => return Some(End::NoWayOn),
            };
            callee = Some(location);
        }
        Some(End::TooDeep)
    }

    /// Steps out of code with no unwind table, such as lld's PLT or the end of glibc's `clone`, if the word on top
    /// of the stack follows a call to that very code.
    pub(super) fn leave_frameless_code(
        &mut self,
        thread: Thread,
        cursor: Cursor,
        location: &Location,
    ) -> Result<Cursor, End> {
        let caller = cursor.step(&Step::FRAMELESS, thread.stack)?;
        let call_site = thread.space.locate_code(caller.registers.ip.wrapping_sub(1)).ok_or(End::NoWayOn)?;
        let key = (call_site.key(), location.key());
        let is_caller =
            self.evidence.frameless_links.get_or_insert_with(key, || calls_just_before(&call_site, location));
        if is_caller { Ok(caller) } else { Err(End::NoWayOn) }
    }
}

fn calls_just_before(call_site: &Location, location: &Location) -> bool {
    let is_just_before = |start: u64| location.address.wrapping_sub(start) < FRAMELESS_CODE_SIZE;
    let return_address = call_site.address.wrapping_add(1);
    match (call_site.module.call_before(return_address), call_site.module.callee(return_address)) {
        (Some(Destination::Address(start)), _) if call_site.module == location.module && is_just_before(start) => true,
        (_, Some(crate::elf::Slot::Import(name))) => location.module.exports().addresses(&name).any(is_just_before),
        // A stub pushes nothing, so the word is the return address even when a tail call led here.
        (call, _) => call.is_some() && location.module.elf.is_stub(location.address),
    }
}
