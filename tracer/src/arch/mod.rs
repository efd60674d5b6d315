//! What depends on the processor: the registers of a stopped thread, and its system calls.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "other.rs")]
mod native;

pub(crate) use native::*;

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) number: i64,
    pub(crate) arguments: [u64; 6],
}

impl Call {
    /// A call shaped like `sendto`, with no buffer yet and no address.
    pub(crate) fn on_descriptor(number: i64, descriptor: u64, flags: u64) -> Self {
        Self { number, arguments: [descriptor, 0, 0, flags, 0, 0] }
    }
}
