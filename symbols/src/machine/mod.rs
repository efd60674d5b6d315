//! What depends on the processor: register numbers, relocations and machine code.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "no machine code is decoded"))]

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "other.rs")]
mod native;

pub(crate) use native::*;

/// Where a call or a jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Address(u64),
    /// To the address that is stored at this one.
    Slot(u64),
    Computed,
}

/// Machine code and the address of its first byte.
pub(crate) struct Code {
    pub(crate) address: u64,
    pub(crate) bytes: Vec<u8>,
}

impl Code {
    fn end(&self) -> u64 {
        self.address.wrapping_add(self.bytes.len() as u64)
    }
}
