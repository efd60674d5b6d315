//! What a module's machine code says about who calls whom.

use std::ops::Range;

use crate::elf::Slot;
use crate::machine::{self, Code, Destination};
use crate::{Location, Module};

const LARGEST_FUNCTION: u64 = 64 << 10;
const LONGEST_SPIN_LOOP: u64 = 64;
/// How many functions to search for a chain of tail calls.
const MOST_TAIL_CALLS: usize = 12;

/// Where a call or a jump leads, past any stub. `None` is a computed destination.
pub(crate) type Target = Option<Slot>;

/// Whether a return address can be that of a given function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Link {
    Impossible,
    /// The call, or a jump after it, goes through a pointer.
    Possible,
    Proven,
}

impl Module {
    fn code(&self, range: Range<u64>) -> Option<Code> {
        let len = range.end.saturating_sub(range.start).min(LARGEST_FUNCTION);
        let bytes = self.elf.loaded_from(range.start).and_then(|code| code.read_up_to(0, len)).ok()?;
        Some(Code { address: range.start, bytes })
    }

    pub(crate) fn function_code(&self, address: u64) -> Option<Code> {
        self.code(self.function_at(address)?)
    }

    /// Whether the instruction at `address` is in a loop that only waits.
    pub(crate) fn spins_at(&self, address: u64) -> bool {
        // It reads the clock in a loop that can pause, but that waits for no thread.
        if self.path() == "[vdso]" {
            return false;
        }
        let Some(segment) = self.elf.segment_at(address) else { return false };
        let start = address.saturating_sub(LONGEST_SPIN_LOOP).max(segment.p_vaddr);
        self.code(start..address.saturating_add(LONGEST_SPIN_LOOP)).is_some_and(|code| code.spins_at(address))
    }

    /// `None` if no call ends at `return_address`.
    pub(crate) fn call_before(&self, return_address: u64) -> Option<Destination> {
        let segment = self.elf.segment_at(return_address.wrapping_sub(1))?;
        let start = return_address.saturating_sub(machine::LONGEST_CALL).max(segment.p_vaddr);
        self.code(start..return_address)?.final_calls().find(|call| match *call {
            Destination::Address(address) => self.elf.is_code(address),
            Destination::Slot(slot) => self.elf.segment_at(slot).is_some(),
            Destination::Computed => true,
        })
    }

    /// The function that the call before `return_address` names, if it names one.
    pub(crate) fn callee(&self, return_address: u64) -> Target {
        self.resolve(match self.call_before(return_address)? {
            Destination::Computed => Destination::Slot(
                self.function_code(return_address.wrapping_sub(1))?.slot_called_before(return_address)?,
            ),
            plain => plain,
        })
    }

    pub(crate) fn resolve(&self, destination: Destination) -> Target {
        let slot = match destination {
            Destination::Address(stub) if self.elf.is_stub(stub) => {
                self.code(stub..stub.saturating_add(machine::STUB_SIZE))?.stub_slot()?
            }
            Destination::Address(address) => return Some(Slot::Local(address)),
            Destination::Slot(slot) => slot,
            Destination::Computed => return None,
        };
        self.slots().get(&self.elf, slot)
    }

    /// The address and target of each jump that may leave the function at `address`; `None` if its bounds are
    /// unknown or it is too long to read.
    pub(crate) fn tail_calls(&self, address: u64) -> Option<Vec<(u64, Target)>> {
        let function = self.function_at(address).filter(|bounds| bounds.end - bounds.start <= LARGEST_FUNCTION)?;
        let is_switch = |(jump, to): &(u64, Destination)| *to == Destination::Computed && self.has_frame_at(*jump);
        Some(
            self.code(function)?
                .exits()
                .filter(|exit| !is_switch(exit))
                .map(|(jump, to)| (jump, self.resolve(to)))
                .collect(),
        )
    }
}

/// Judges whether the call that holds `call_site`, its last byte, can have led to the function at `callee`.
pub(crate) fn link(call_site: &Location, callee: &Location) -> Link {
    let caller = &*call_site.module;
    let Some(call) = caller.call_before(call_site.address.wrapping_add(1)) else { return Link::Impossible };
    let Some(function) = callee.module.function_at(callee.address) else { return Link::Possible };
    let mut pending = vec![(caller, caller.resolve(call))];
    let mut searched = Vec::new();
    let mut best = Link::Impossible;
    while let Some((module, target)) = pending.pop() {
        match target {
            Some(Slot::Local(address)) if *module == *callee.module && function.contains(&address) => {
                return Link::Proven;
            }
            Some(Slot::Local(address)) if searched.contains(&(module.id, address)) => {}
            Some(Slot::Local(address)) => {
                searched.push((module.id, address));
                match (searched.len() <= MOST_TAIL_CALLS).then(|| module.tail_calls(address)).flatten() {
                    Some(jumps) => pending.extend(jumps.into_iter().map(|(_, target)| (module, target))),
                    None => best = Link::Possible,
                }
            }
            Some(Slot::Import(name)) => {
                let exported = callee.module.exports().addresses(&name);
                pending.extend(exported.map(|address| (&*callee.module, Some(Slot::Local(address)))));
            }
            // IFUNC variants are leaves, and a static program's stack is littered with calls to them.
            Some(Slot::ChosenBy(_)) => {}
            None => best = Link::Possible,
        }
    }
    best
}
