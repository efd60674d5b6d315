//! Samples a running thread by stopping it briefly, for machines that refuse perf events.

use std::cell::Cell;
use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use whyslow_symbols::Registers;

use crate::editing::Editor;
use crate::service;
use crate::sys::process;
use crate::wire::{self, Channel, Order};

/// How long a thread may take to stop. One that is later is let go at once by the helper.
const PATIENCE: Duration = Duration::from_millis(50);

/// A thread as it was when it was stopped.
#[derive(Clone, Debug)]
pub struct Interrupted {
    pub registers: Registers,
    /// Copied from the stack pointer upwards. Shorter than was asked for where the stack ends, or past 256 KiB.
    pub stack: Vec<u8>,
    /// The system call that the thread was inside.
    pub system_call: Option<i64>,
    /// The first arguments of that call, and its result. Zeroes in 32-bit code, whose calls have other numbers.
    pub call_registers: ([u64; 3], i64),
    /// Its instruction had been begun: it caused a fault, or is a string operation that was broken off.
    pub is_retrying: bool,
    pub stopped_for: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StopError {
    #[error("ptrace is refused (`whyslow doctor` says how to allow it)")]
    Refused,
    #[error("process {0} is already tracing the job")]
    AlreadyTraced(u32),
    #[error("the helper process that stops threads has been killed")]
    HelperGone,
}

/// whyslow's end of the helper process.
#[derive(Debug)]
pub struct Stopper {
    helper: Pid,
    channel: Channel,
    orders: u64,
    buffer: Vec<u8>,
    cpu_time: Cell<Duration>,
}

impl Stopper {
    /// Starts a helper for a job that is already running. Call it before starting any thread.
    pub fn spawn() -> io::Result<Self> {
        let (ours, theirs) = Channel::pair()?;
        let helper = process::fork(move || {
            service::become_helper(&[theirs.as_raw_fd()]);
            service::serve(theirs);
            service::exit_when_idle()
        })?;
        Ok(Self::new(helper, ours))
    }

    pub fn new(helper: Pid, channel: Channel) -> Self {
        Self { helper, channel, orders: 0, buffer: Vec::new(), cpu_time: Cell::default() }
    }

    /// Gives `None` if the thread has gone, is no longer running, may be about to exec, or did not stop in time.
    pub fn sample(&mut self, tid: u32, stack_bytes: usize) -> Result<Option<Interrupted>, StopError> {
        self.orders += 1;
        let order = Order { number: self.orders, tid: Pid::from_raw(tid.cast_signed()), stack_bytes };
        match self.exchange(order) {
            Ok(outcome) => outcome,
            Err(Errno::EAGAIN | Errno::EINTR | Errno::ENOBUFS | Errno::ENOMEM) => Ok(None),
            Err(_) => Err(StopError::HelperGone),
        }
    }

    fn exchange(&mut self, order: Order) -> Result<wire::Outcome, Errno> {
        self.channel.send_order(order)?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let (number, outcome) = self.channel.receive_outcome(&mut self.buffer, deadline)?;
            // Anything else answers an order that was given up on.
            if number == order.number {
                return Ok(outcome);
            }
        }
    }

    /// Opens a line of its own to the same helper, which then lives until both are dropped.
    pub fn editor(&self) -> io::Result<Editor> {
        Editor::open(&self.channel)
    }

    /// The processor time that the helper has used.
    pub fn cpu_time(&self) -> Duration {
        if let Ok(time) = clock_getcpuclockid(self.helper).and_then(clock_gettime) {
            self.cpu_time.set(time.into());
        }
        self.cpu_time.get()
    }

    /// The orphans of a launched job become this process's children.
    pub fn helper_pid(&self) -> u32 {
        self.helper.as_raw().cast_unsigned()
    }
}
