//! Decoding the arguments of an MPI call. Memory is read after the call has moved on, so all of it is in doubt.

use std::ops::Range;

use super::signatures::{Role, Signature};
use crate::agent::perf::Hit;
use crate::agent::proc::{self, bytes_at, u32_at, u64_at};

/// No real message is larger, and one such would swamp a mean.
const LARGEST_MESSAGE: u64 = 1 << 40;

/// How handles and integers are passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Abi {
    /// Handles are integers. Intel MPI, MVAPICH and Cray MPI share it.
    Mpich,
    /// Handles are pointers.
    OpenMpi,
    /// Handles are integers, and everything is passed by reference.
    OpenMpiFortran,
    /// The module `mpi_f08` of either, as far as its waits and tests go.
    Fortran2008,
}

/// A thread at the entry of a function.
pub(super) trait Caller {
    fn argument(&self, index: usize) -> Option<u64>;
    fn memory<const N: usize>(&self, address: u64) -> Option<[u8; N]>;
}

pub(super) struct AtHit<'a> {
    pub hit: &'a Hit<'a>,
    pub tid: u32,
}

impl Caller for AtHit<'_> {
    fn argument(&self, index: usize) -> Option<u64> {
        self.hit.registers.argument(index, self.hit.stack)
    }

    fn memory<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let on_stack = address.checked_sub(self.hit.registers.frame.sp);
        let copied = on_stack.and_then(|offset| bytes_at(self.hit.stack, offset as usize));
        copied.or_else(|| bytes_at(proc::memory(self.tid, address, &mut [0; N]), 0))
    }
}

impl Abi {
    /// The size of the call's largest message. That of a receive is the room that it offers.
    pub(super) fn message_bytes(self, signature: &Signature, caller: &impl Caller) -> Option<u64> {
        let bytes = |&buffer: &usize| {
            // The count and datatype beside MPI_IN_PLACE may be anything.
            if matches!(caller.argument(buffer)?, 1 | u64::MAX) {
                return None;
            }
            let bytes = self.integer(caller, buffer + 1)?.checked_mul(self.datatype_bytes(caller, buffer + 2)?)?;
            (bytes <= LARGEST_MESSAGE).then_some(bytes)
        };
        signature.buffers.iter().map(bytes).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// The addresses of the requests that the call starts or completes.
    pub(super) fn requests(self, signature: &Signature, caller: &impl Caller) -> Option<Range<u64>> {
        let (first, count) = match signature.role {
            Role::Blocks => return None,
            Role::Starts(_, request) => (caller.argument(request)?, 1),
            Role::Completes { many: false, .. } => (caller.argument(0)?, 1),
            Role::Completes { many: true, .. } => (caller.argument(1)?, self.integer(caller, 0)?),
        };
        Some(first..first.checked_add(count * self.request_bytes())?)
    }

    pub(super) fn request_bytes(self) -> u64 {
        if self == Self::OpenMpi { 8 } else { 4 }
    }

    /// Absent if it is negative. The upper half of its register may hold anything.
    fn integer(self, caller: &impl Caller, index: usize) -> Option<u64> {
        let word = caller.argument(index)?;
        let is_reference = matches!(self, Self::OpenMpiFortran | Self::Fortran2008);
        let value = if is_reference { i32::from_ne_bytes(caller.memory(word)?) } else { word as i32 };
        value.try_into().ok()
    }

    fn datatype_bytes(self, caller: &impl Caller, index: usize) -> Option<u64> {
        match self {
            Self::Mpich => mpich_bytes(caller.argument(index)? as u32),
            Self::OpenMpi => open_mpi_bytes(caller, caller.argument(index)?),
            Self::OpenMpiFortran => open_mpi_fortran_bytes(self.integer(caller, index)?),
            Self::Fortran2008 => None,
        }
    }
}

/// As in `mpi.h`. Derived datatypes are in a table that the library does not export.
fn mpich_bytes(handle: u32) -> Option<u64> {
    match handle.to_be_bytes() {
        [0x4c, 0, bytes, _] => Some(bytes.into()),
        // MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_INT, MPI_SHORT_INT and MPI_LONG_DOUBLE_INT.
        [0x8c, 0, 0, pair] => [8, 12, 12, 6, 20].get(usize::from(pair)).copied(),
        _ => None,
    }
}

/// Reads an `opal_datatype_t`, which begins with its class and a count of references. A class begins with its name.
fn open_mpi_bytes(caller: &impl Caller, handle: u64) -> Option<u64> {
    /// Those of predefined datatypes, and of derived ones.
    const CLASSES: [[u8; 16]; 2] = [*b"opal_datatype_t\0", *b"ompi_datatype_t\0"];
    const COMMITTED: u32 = 4;
    let object: [u8; 32] = caller.memory(handle)?;
    let (class, references, flags) = (u64_at(&object, 0)?, u32_at(&object, 8)?.cast_signed(), u32_at(&object, 16)?);
    let is_datatype = CLASSES.contains(&caller.memory(u64::from_ne_bytes(caller.memory(class)?))?);
    u64_at(&object, 24).filter(|_| is_datatype && references > 0 && flags & COMMITTED != 0)
}

/// As in `mpif-handles.h`, for compilers whose default integers and reals have four bytes.
fn open_mpi_fortran_bytes(handle: u64) -> Option<u64> {
    match handle {
        1 | 2 | 5 | 8 => Some(1),
        9 => Some(2),
        6 | 7 | 10 | 13 | 14 => Some(4),
        11 | 15 | 17..=19 | 23 | 25 => Some(8),
        12 | 16 | 20 | 22 | 24 => Some(16),
        21 => Some(32),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::signatures::SIGNATURES;
    use super::*;

    const DOUBLE: u64 = 0x4c00_080b;
    const BUFFER: u64 = 0x7000;

    /// Its memory starts at address 0.
    struct MadeUp(Vec<u64>, Vec<u8>);

    impl Caller for MadeUp {
        fn argument(&self, index: usize) -> Option<u64> {
            self.0.get(index).copied()
        }

        fn memory<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
            bytes_at(&self.1, address as usize)
        }
    }

    fn signature(name: &str) -> &'static Signature {
        SIGNATURES.iter().find(|signature| signature.name == name).unwrap()
    }

    fn bytes(abi: Abi, name: &str, arguments: &[u64], memory: &[u8]) -> Option<u64> {
        abi.message_bytes(signature(name), &MadeUp(arguments.into(), memory.into()))
    }

    #[test]
    fn mpich_has_its_sizes_in_its_handles() {
        let bytes = |name, arguments: &[u64]| bytes(Abi::Mpich, name, arguments, &[]);
        assert_eq!(bytes("Send", &[BUFFER, 0xdead << 32 | 3, 0xbeef << 32 | DOUBLE]), Some(24));
        assert_eq!(bytes("Allreduce", &[u64::MAX, BUFFER, 2, 0x8c00_0001]), Some(24));
        assert_eq!(bytes("Sendrecv", &[BUFFER, 1, DOUBLE, 0, 0, BUFFER, 9, DOUBLE]), Some(72));
        let derived = 0xcc00_0000;
        assert_eq!(bytes("Sendrecv", &[BUFFER, 1, DOUBLE, 0, 0, BUFFER, 1, derived]), None);
        assert_eq!(bytes("Gather", &[u64::MAX, 1, DOUBLE]), None);
        assert_eq!(bytes("Send", &[BUFFER, u32::MAX.into(), DOUBLE]), None);
        assert_eq!(bytes("Ibarrier", &[0, BUFFER]), None);
    }

    #[test]
    fn only_a_live_datatype_of_open_mpi_has_a_size() {
        let bytes = |name: &[u8; 16], object: [u64; 4], handle| {
            let memory = [&name[..], &0u64.to_ne_bytes(), &object.map(u64::to_ne_bytes).concat()].concat();
            bytes(Abi::OpenMpi, "Recv", &[BUFFER, 5, handle], &memory)
        };
        let name = b"ompi_datatype_t\0";
        assert_eq!(bytes(name, [16, 1, 4, 12], 24), Some(60));
        assert_eq!(bytes(b"ompi_group_t\0\0\0\0", [16, 1, 4, 12], 24), None);
        for object in [[999, 1, 4, 12], [16, 0, 4, 12], [16, 1, 0, 12], [16, 1, 4, 1 << 50], [16, 1, 4, u64::MAX]] {
            assert_eq!(bytes(name, object, 24), None, "{object:?}");
        }
        assert_eq!(bytes(name, [16, 1, 4, 12], u64::MAX), None);
    }

    #[test]
    fn fortran_passes_references() {
        let memory = [3u32, 17, 80].map(u32::to_ne_bytes).concat();
        assert_eq!(bytes(Abi::OpenMpiFortran, "Isend", &[BUFFER, 0, 4], &memory), Some(24));
        assert_eq!(bytes(Abi::OpenMpiFortran, "Isend", &[BUFFER, 0, 8], &memory), None);
        let requests = |abi: Abi, count| abi.requests(signature("Waitall"), &MadeUp(vec![count, 100], memory.clone()));
        assert_eq!([requests(Abi::OpenMpiFortran, 0), requests(Abi::OpenMpi, 3)], [Some(100..112), Some(100..124)]);
    }
}
