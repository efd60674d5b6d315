//! The instructions of a function's parts.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use whyslow_symbols::Module;

use super::Undecodable;

/// Its instructions take ten times as much memory.
const LARGEST_FUNCTION: u64 = 2 << 20;

#[derive(Default)]
pub(super) struct Listing {
    pub(super) parts: Vec<Range<u64>>,
    /// In order of address.
    pub(super) instructions: Vec<Instruction>,
}

impl Listing {
    pub(super) fn of(module: &Module, part: Range<u64>) -> Result<Self, Undecodable> {
        let mut listing = Self::default();
        listing.add(module, part)?;
        Ok(listing)
    }

    pub(super) fn add(&mut self, module: &Module, part: Range<u64>) -> Result<(), Undecodable> {
        let size = |part: &Range<u64>| part.end.saturating_sub(part.start);
        if part.is_empty() {
            return Err(Undecodable::NoBounds);
        }
        if size(&part).saturating_add(self.parts.iter().map(size).sum()) > LARGEST_FUNCTION {
            return Err(Undecodable::TooLarge);
        }
        if self.parts.iter().any(|known| known.start < part.end && part.start < known.end) {
            return Err(Undecodable::Overlapping(part.start));
        }
        let bytes = module.bytes(part.clone())?;
        if bytes.len() as u64 != size(&part) {
            return Err(Undecodable::Invalid(part.start + bytes.len() as u64));
        }
        let decoded: Vec<_> = decoder(&bytes, part.start).into_iter().collect();
        if let Some(invalid) = decoded.iter().find(|each| each.is_invalid()) {
            return Err(Undecodable::Invalid(invalid.ip()));
        }
        let place = self.instructions.partition_point(|each| each.ip() < part.start);
        self.instructions.splice(place..place, decoded);
        self.parts.push(part);
        Ok(())
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.contains(&address))
    }

    /// Compilers leave a label at the end of a part for code that cannot be reached.
    pub(super) fn ends_at(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.end == address)
    }

    pub(super) fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }

    /// The instruction that follows in the same part.
    pub(super) fn next(&self, index: usize) -> Option<usize> {
        Some(index + 1).filter(|_| !self.ends_at(self.instructions[index].next_ip()))
    }
}

pub(crate) fn decoder(bytes: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE)
}

/// Where a jump or a call goes, if it says so itself.
pub(crate) fn direct_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target())
}

pub fn is_call(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Call
}

/// Where a direct jump goes, conditional or not.
pub fn jump_target(instruction: &Instruction) -> Option<u64> {
    direct_target(instruction).filter(|_| !is_call(instruction))
}

/// Whether the next instruction can run after this one, supposing that a call returns.
pub fn falls_through(instruction: &Instruction) -> bool {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    !matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return | Exception)
        && instruction.mnemonic() != Mnemonic::Hlt
}

/// Whether it is one of the instructions that fill the gaps before aligned code.
pub fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}
