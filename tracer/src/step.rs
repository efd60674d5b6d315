//! One sample: seize, interrupt, read, detach.

use std::io::IoSliceMut;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::arch::Context;
use crate::remainder::Remainder;
use crate::sys::process::{self, Change};
use crate::sys::tracing;
use crate::wire::{Order, Outcome};
use crate::{Interrupted, StopError, task};

/// A thread that takes longer than this to be seen stopped was waiting for something else, and lost nothing by it.
const LONGEST_WAKE_UP: Duration = Duration::from_micros(100);

/// The job, where the helper is its parent. A tracer's wait would take its exit status from the thread that relays it.
pub static LAUNCHED: OnceLock<Pid> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The one that was asked for.
    Interrupt,
    /// The thread is about to receive this signal.
    Signal(i32),
    /// It is entering or leaving a system call.
    Call,
    /// Its process is stopped by a signal, or it is in an exec or an exit.
    Other,
}

/// A thread that is traced by this one, and stopped.
pub(crate) struct Held {
    pub(crate) tid: Pid,
    pub(crate) stop: Stop,
}

impl Held {
    /// Waits for this thread's one tracee to stop, under whatever id an exec has given it. `None` if it ended instead.
    pub(crate) fn wait() -> Option<Self> {
        let (tid, change) = process::peek(WaitPidFlag::__WNOTHREAD).ok()??;
        Self::of(tid, change)
    }

    pub(crate) fn of(tid: Pid, change: Change) -> Option<Self> {
        let stop = match change {
            Change::Trapped { signal: libc::SIGTRAP, event: libc::PTRACE_EVENT_STOP } => Stop::Interrupt,
            Change::Trapped { signal, event: 0 } if signal == libc::SIGTRAP | 0x80 => Stop::Call,
            Change::Trapped { signal, event: 0 } => Stop::Signal(signal),
            Change::Trapped { .. } => {
                // After an exec has changed a thread's id, ptrace refuses the new one until the stop is collected.
                let _ = waitid(Id::Pid(tid), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::__WALL);
                Stop::Other
            }
            Change::Ended(_) => {
                // The real parent hears of the exit, with its status, only after the tracer has collected it.
                if LAUNCHED.get() != Some(&tid) {
                    process::reap(tid);
                }
                return None;
            }
        };
        Some(Self { tid, stop })
    }

    /// A signal that was on its way is delivered, and a process that was stopped stays so.
    pub(crate) fn detach(self) -> bool {
        tracing::detach(self.tid, if let Stop::Signal(signal) = self.stop { signal } else { 0 }).is_ok()
    }

    /// Detaching fails if SIGKILL has woken the thread, which is then still ours to collect.
    pub(crate) fn release(self) {
        let mut next = Some(self);
        while let Some(held) = next {
            next = if held.detach() { None } else { Self::wait() };
        }
    }
}

/// Calls `answer` as soon as there is one, which may be long before the thread can be let go.
pub(crate) fn sample(order: Order, answer: impl FnOnce(Outcome)) {
    match seize(order.tid) {
        Ok(true) => {}
        Ok(false) => return answer(Ok(None)),
        Err(error) => return answer(Err(error)),
    }
    let asked = Instant::now();
    // If this fails the thread is in an exec or an exit, and either is reported below.
    let _ = ptrace::interrupt(order.tid);
    let Some(held) = Held::wait() else { return answer(Ok(None)) };
    let seen = Instant::now();
    let context = Context::read(held.tid).ok().filter(|_| held.stop != Stop::Other);
    let Some(context) = context else {
        held.release();
        return answer(Ok(None));
    };
    context.restart_if_interrupted(held.tid);
    let registers = context.registers();
    let stack = read_memory(held.tid, registers.sp, order.stack_bytes);
    let report = || {
        let stopped_for = (seen - asked).min(LONGEST_WAKE_UP) + seen.elapsed();
        let (system_call, is_retrying) = (context.system_call(), context.is_retrying());
        let call_registers = context.call_registers();
        answer(Ok(Some(Interrupted { registers, stack, system_call, call_registers, is_retrying, stopped_for })));
    };
    if let Some(remainder) = Remainder::of(held.tid, &context) {
        report();
        remainder.finish(held, &context);
    } else {
        held.release();
        report();
    }
}

/// Says whether the thread is now traced.
fn seize(tid: Pid) -> Result<bool, StopError> {
    let is_safe = || task::is_safe_to_stop(tid) == Some(true);
    if !is_safe() {
        return Ok(false);
    }
    // An exec or an exit can swallow the interrupt. Stopping at those leaves no way to stay attached for ever.
    let options = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACEEXIT | Options::PTRACE_O_TRACESYSGOOD;
    let attempt = || match ptrace::seize(tid, options) {
        Ok(()) => Ok(true),
        Err(Errno::ESRCH) => Ok(false),
        Err(_) => match task::tracer(tid) {
            Some(tracer) if tracer == std::process::id() => Ok(false),
            Some(tracer) => Err(StopError::AlreadyTraced(tracer)),
            // An exiting thread gives the same error as a forbidden one.
            None if !is_safe() => Ok(false),
            None => Err(StopError::Refused),
        },
    };
    // So does one that another of our threads was just letting go, so a refusal counts only the second time.
    attempt().or_else(|_| attempt())
}

/// Stops short at the first page that cannot be read.
pub(crate) fn read_memory(tid: Pid, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let remote = RemoteIoVec { base: address as usize, len: length };
    let copied = process_vm_readv(tid, &mut [IoSliceMut::new(&mut bytes)], &[remote]).unwrap_or(0);
    bytes.truncate(copied);
    bytes
}
