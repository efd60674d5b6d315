//! Any other processor. Every measurement that would use these is refused.

use whyslow_symbols::Registers;

use super::{CallRegisters, Transfer};
use crate::agent::waits::Call;

pub(crate) const IS_KNOWN: bool = false;
pub(crate) const SAMPLED_REGISTERS: u64 = 0;
pub(crate) const CALL_REGISTERS: u64 = 0;
pub(crate) const SYSTEM_CALL: [u8; 0] = [];
pub(crate) const USUAL_CALLS: &[i64] = &[];

pub(crate) fn registers(_sampled: [u64; 3]) -> Registers {
    Registers { ip: 0, sp: 0, bp: None }
}

pub(crate) fn call(_number: i64, _arguments: [u64; 6]) -> Call {
    Call::Other
}

impl CallRegisters {
    pub(crate) fn read(_at: impl Fn(usize) -> Option<u64>) -> Option<Self> {
        None
    }

    pub(crate) fn argument(&self, _index: usize, _stack: &[u8]) -> Option<u64> {
        None
    }
}

pub(crate) fn apparent_number(_before: &[u8]) -> Option<i64> {
    None
}

pub(crate) fn transfer(_number: i64) -> Option<Transfer> {
    None
}
