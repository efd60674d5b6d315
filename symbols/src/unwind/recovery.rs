//! Finds a caller where the tables alone cannot, and believes it only if the machine code bears it out.

use super::rule::{Rule, Step};
use super::{Cursor, End, MOST_FRAMES, Registers, Thread, Unwinder};
use crate::Location;
use crate::cache::Cache;
use crate::calls::{self, Link};
use crate::elf::Slot;
use crate::machine::{Destination, WORD};
use crate::space::Key;

/// How far from its start code without an unwind table is taken to be frameless: a stub or a system call wrapper.
const FRAMELESS_CODE_SIZE: u64 = 128;
/// Bounds the work on a stack that is full of stale return addresses.
const MOST_CANDIDATES: usize = 256;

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
        let read = || {
            location.module.function_code(location.address).map_or(0, |code| code.fixed_frame_size(location.address))
        };
        self.frame_sizes.get_or_insert_with(location.key(), read)
    }
}

/// The stack above a candidate caller.
struct Rest {
    end: End,
    calls_a_pointer: bool,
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
        let mut best_link = Link::Possible;
        for (tried, (bp, caller, call_site)) in candidates.enumerate() {
            if tried == MOST_CANDIDATES {
                return Err(End::NoWayOn);
            }
            let link = self.link_from(&call_site, location);
            // A direct call that was turned down may yet be the true one, and any pointer above it would fit.
            if link < best_link {
                continue;
            }
            best_link = link;
            let Some(rest) = self.check_rest(thread, caller) else { continue };
            let is_certain = link == Link::Proven || bp == lowest;
            match rest.end {
                // That other pointer may be the one that called this function, and all below it stale.
                End::Outermost if rest.calls_a_pointer && !is_certain => return Err(End::NoWayOn),
                End::Outermost => return Ok(caller),
                End::OutOfStack | End::TooDeep if link == Link::Proven => return Ok(caller),
                // It may be the true caller, so going on could skip frames.
                End::OutOfStack | End::TooDeep => return Err(rest.end),
                End::Unmapped | End::NoWayOn if link == Link::Proven && bp == lowest => return Ok(caller),
                End::Unmapped | End::NoWayOn => {}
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

    /// Walks on from `cursor`. `None` if the stack holds a call that cannot have happened.
    fn check_rest(&mut self, thread: Thread, mut cursor: Cursor) -> Option<Rest> {
        let (mut callee, mut calls_a_pointer) = (None, false);
        for _ in 0..MOST_FRAMES {
            let location = match cursor.site(thread.space).and_then(|site| site.location().cloned().ok_or(End::NoWayOn))
            {
                Ok(location) => location,
                Err(end) => return Some(Rest { end, calls_a_pointer }),
            };
            match callee.filter(|_| cursor.is_calling).map(|callee| self.link_from(&location, &callee)) {
                Some(Link::Impossible) => return None,
                // The pointers through which a runtime starts a program or thread are called only once.
                Some(Link::Possible) => calls_a_pointer |= !location.module.is_runtime,
                Some(Link::Proven) | None => {}
            }
            match self.rule(&location).step().and_then(|step| cursor.step(&step, thread.stack)) {
                Ok(caller) => (cursor, callee) = (caller, Some(location)),
                Err(end) => return Some(Rest { end, calls_a_pointer }),
            }
        }
        Some(Rest { end: End::TooDeep, calls_a_pointer })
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
        (_, Some(Slot::Import(name))) => location.module.exports().addresses(&name).any(is_just_before),
        // A stub pushes nothing, so the word is the return address even when a tail call led here.
        (call, _) => call.is_some() && location.module.elf.is_stub(location.address),
    }
}
