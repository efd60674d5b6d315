//! Finishes a transfer that a stop cut short.
//!
//! To the kernel a stop is a signal: a blocking write that has moved some of its bytes returns their count, and cannot
//! be restarted. So the thread is made to transfer the rest, and then returns from its own call with the sum.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::arch::{Call, Context};
use crate::step::{Held, Stop, read_memory};
use crate::sys::tracing;
use crate::{task, wire};

/// The kernel's MAX_RW_COUNT: a longer transfer comes back short anyway.
const LONGEST_TRANSFER: u64 = 0x7fff_f000;
/// EINTR, and the kernel's own ERESTARTSYS, ERESTARTNOINTR and ERESTARTNOHAND.
const INTERRUPTIONS: [i64; 4] = [-libc::EINTR as i64, -512, -513, -514];
/// `/dev/zero`, `/dev/urandom` and their kin.
const MEMORY_DEVICES: u32 = 1;

#[derive(Clone, Copy)]
struct Buffer {
    address: u64,
    length: u64,
}

pub(crate) struct Remainder {
    /// The call that moves one buffer, whose address and length go at `buffer_argument` and after it.
    call: Call,
    buffer_argument: usize,
    buffers: VecDeque<Buffer>,
    done: u64,
    inside_call: bool,
}

impl Remainder {
    /// What is left, if the thread is leaving a call that only a signal would have ended early.
    pub(crate) fn of(tid: Pid, context: &Context) -> Option<Self> {
        let done = u64::try_from(context.result()).ok().filter(|&done| done > 0)?;
        let call = context.native_call()?;
        let [first, second, third, fourth, ..] = call.arguments;
        let single = |address, length| VecDeque::from([Buffer { address, length }]);
        let (call, buffer_argument, buffers) = match call.number {
            libc::SYS_read | libc::SYS_write => (call, 1, single(second, third)),
            libc::SYS_sendto | libc::SYS_recvfrom => {
                (Call::on_descriptor(call.number, first, fourth), 1, single(second, third))
            }
            libc::SYS_getrandom => (call, 0, single(first, second)),
            libc::SYS_writev => (Call::on_descriptor(libc::SYS_write, first, 0), 1, read_buffers(tid, second, third)),
            libc::SYS_sendmsg => {
                let ([_name, _name_length, list, count], _) =
                    wire::split(&read_memory(tid, second, size_of::<libc::msghdr>()))?;
                (Call::on_descriptor(libc::SYS_sendto, first, third), 1, read_buffers(tid, list, count))
            }
            _ => return None,
        };
        let wanted = buffers.iter().try_fold(0u64, |sum, buffer| sum.checked_add(buffer.length))?;
        if done >= wanted || wanted > LONGEST_TRANSFER || !goes_on_to_the_end(tid, &call) {
            return None;
        }
        let mut remainder = Self { call, buffer_argument, buffers, done: 0, inside_call: false };
        remainder.advance(done);
        Some(remainder)
    }

    fn advance(&mut self, mut moved: u64) {
        self.done += moved;
        while let Some(buffer) = self.buffers.pop_front() {
            if moved < buffer.length {
                let address = buffer.address.wrapping_add(moved);
                return self.buffers.push_front(Buffer { address, length: buffer.length - moved });
            }
            moved -= buffer.length;
        }
    }

    /// Returns when the thread has been let go. An error, or a signal that the job heeds, ends the transfer early,
    /// as it would have without us.
    pub(crate) fn finish(mut self, held: Held, original: &Context) {
        self.resume(held, original);
        while let Some(held) = Held::wait() {
            self.resume(held, original);
        }
    }

    /// Deals with one stop, and says whether the thread is still transferring.
    pub(crate) fn resume(&mut self, held: Held, original: &Context) -> bool {
        let tid = held.tid;
        self.inside_call ^= held.stop == Stop::Call;
        let has_failed = held.stop == Stop::Call && !self.inside_call && !self.take_result(tid);
        let Some(buffer) = self.buffers.front().filter(|_| !has_failed && is_undisturbed(&held)) else {
            original.return_with(tid, self.done);
            held.detach();
            return false;
        };
        if !self.inside_call {
            self.call.arguments[self.buffer_argument..][..2].copy_from_slice(&[buffer.address, buffer.length]);
            original.make_call(tid, &self.call);
        }
        // This drops a signal that was on its way, which is one that the job ignores.
        let _ = ptrace::syscall(tid, None);
        true
    }

    /// Says whether to go on.
    fn take_result(&mut self, tid: Pid) -> bool {
        let result = Context::read(tid).map_or(0, |context| context.result());
        self.advance(u64::try_from(result).unwrap_or(0));
        result > 0 || INTERRUPTIONS.contains(&result)
    }
}

fn is_undisturbed(held: &Held) -> bool {
    match held.stop {
        Stop::Interrupt | Stop::Call => true,
        Stop::Signal(signal) => task::ignores(held.tid, signal),
        Stop::Other => false,
    }
}

/// Reads an array of `iovec`.
fn read_buffers(tid: Pid, list: u64, count: u64) -> VecDeque<Buffer> {
    let size = size_of::<libc::iovec>();
    let bytes = read_memory(tid, list, count.min(libc::UIO_MAXIOV as u64) as usize * size);
    bytes.chunks(size).filter_map(wire::split).map(|([address, length], _)| Buffer { address, length }).collect()
}

/// Whether the call, left alone, moves all that it is asked to. Most reads and all non-blocking calls need not.
fn goes_on_to_the_end(tid: Pid, call: &Call) -> bool {
    if call.number == libc::SYS_getrandom {
        return true;
    }
    let (descriptor, flags) = (call.arguments[0] as u32, call.arguments[3] as i32);
    let path = format!("/proc/{tid}/fd/{descriptor}");
    let Ok(file) = fs::metadata(&path) else { return false };
    let device = file.file_type().is_char_device().then(|| libc::major(file.rdev()));
    let is_terminal = matches!(device, Some(4 | 5 | 136..=143));
    let is_stream = || matches!(tracing::socket_protocol(&path).as_deref(), Some("TCP" | "TCPv6" | "UNIX-STREAM"));
    let waits_for_all = match call.number {
        libc::SYS_read => device == Some(MEMORY_DEVICES),
        libc::SYS_write => file.file_type().is_fifo() || file.file_type().is_socket() || is_terminal,
        libc::SYS_sendto => flags & !(libc::MSG_NOSIGNAL | libc::MSG_MORE) == 0,
        libc::SYS_recvfrom => flags & !libc::MSG_NOSIGNAL == libc::MSG_WAITALL && is_stream(),
        _ => false,
    };
    waits_for_all && task::descriptor_blocks(tid, descriptor)
}
