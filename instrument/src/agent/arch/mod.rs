//! All that the agent knows of the processor: its registers in perf samples, and its system calls.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "other.rs")]
mod native;

use whyslow_symbols::Registers;

pub(crate) use native::*;

/// Why nothing that needs registers or the numbers of system calls is measured, unless [`IS_KNOWN`].
pub(crate) const UNKNOWN: &str = "stacks and system calls are read only on x86-64";

/// At the entry of a function, or on either side of a system call, which keeps its arguments.
#[derive(Clone, Copy)]
pub(crate) struct CallRegisters {
    pub frame: Registers,
    pub arguments: [u64; 3],
    /// A function's next three.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    later_arguments: [u64; 3],
    /// A system call's number before it, and its result after.
    pub accumulator: i64,
}

/// A call that reads or writes the descriptor in its first argument, and returns a count of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Transfer {
    pub writes: bool,
    /// Its third argument is the most that it may move.
    pub has_length: bool,
    /// It is among the calls in `/proc/PID/io`.
    pub is_counted: bool,
}
