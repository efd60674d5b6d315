//! Any other processor. The agent and the probe library stop no thread there, and no [`Context`] can exist.

use std::convert::Infallible;

use nix::errno::Errno;
use nix::unistd::Pid;
use whyslow_symbols::Registers;

use super::Call;

pub(crate) const CALL_STUB: &[u8] = &[];

pub(crate) fn signal_frames(_stack: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    std::iter::empty()
}

pub(crate) struct Context(Infallible);

impl Context {
    pub(crate) fn read(_tid: Pid) -> Result<Self, Errno> {
        Err(Errno::ENOSYS)
    }

    pub(crate) fn registers(&self) -> Registers {
        match self.0 {}
    }

    pub(crate) fn is_retrying(&self) -> bool {
        match self.0 {}
    }

    pub(crate) fn system_call(&self) -> Option<i64> {
        match self.0 {}
    }

    pub(crate) fn native_call(&self) -> Option<Call> {
        match self.0 {}
    }

    pub(crate) fn call_registers(&self) -> ([u64; 3], i64) {
        match self.0 {}
    }

    pub(crate) fn result(&self) -> i64 {
        match self.0 {}
    }

    pub(crate) fn restart_if_interrupted(&self, _tid: Pid) {
        match self.0 {}
    }

    pub(crate) fn make_call(&self, _tid: Pid, _call: &Call) {
        match self.0 {}
    }

    pub(crate) fn position(&self) -> u64 {
        match self.0 {}
    }

    pub(crate) fn move_to(&self, _tid: Pid, _position: u64) {
        match self.0 {}
    }

    pub(crate) fn write(&self, _tid: Pid) {
        match self.0 {}
    }

    pub(crate) fn stub_frame(&self) -> (u64, Vec<u8>) {
        match self.0 {}
    }

    pub(crate) fn enter_stub(&self, _tid: Pid, _ip: u64, _sp: u64, _call: &Call) {
        match self.0 {}
    }

    pub(crate) fn return_with(&self, _tid: Pid, _result: u64) {
        match self.0 {}
    }
}
