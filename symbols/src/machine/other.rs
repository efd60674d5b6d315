//! Any other processor. Every ELF file is foreign to it, so the rest is here only for the crate to build.

use std::iter;

use super::{Code, Destination};

pub(crate) const ELF_MACHINE: u16 = goblin::elf::header::EM_NONE;
pub(crate) const STACK_POINTER: gimli::Register = gimli::Register(u16::MAX);
pub(crate) const FRAME_POINTER: gimli::Register = gimli::Register(u16::MAX - 1);
pub(crate) const WORD: u64 = 8;
pub(crate) const LONGEST_CALL: u64 = 0;
pub(crate) const STUB_SIZE: u64 = 0;
pub(crate) const SPIN_HINT: &str = "spin_loop";

pub(crate) mod relocation {
    pub(crate) const GLOB_DAT: u32 = u32::MAX;
    pub(crate) const IRELATIVE: u32 = u32::MAX - 1;
    pub(crate) const JUMP_SLOT: u32 = u32::MAX - 2;
    pub(crate) const RELATIVE: u32 = u32::MAX - 3;
}

impl Code {
    pub(crate) fn final_calls(&self) -> impl Iterator<Item = Destination> {
        iter::empty()
    }

    pub(crate) fn spins_at(&self, _address: u64) -> bool {
        false
    }

    pub(crate) fn stub_slot(&self) -> Option<u64> {
        None
    }

    pub(crate) fn exits(&self) -> impl Iterator<Item = (u64, Destination)> {
        iter::empty()
    }

    pub(crate) fn slot_called_before(&self, _return_address: u64) -> Option<u64> {
        None
    }

    pub(crate) fn fixed_frame_size(&self, _address: u64) -> u64 {
        0
    }
}

pub(crate) fn stub_frame_size(_expression: &[u8], _address: u64) -> Option<i64> {
    None
}
