//! The messages between whyslow and its helper: a few native-endian words each, and then the stack.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, sockopt};
use nix::unistd::Pid;
use whyslow_symbols::Registers;

use crate::sys::passing;
use crate::{Interrupted, StopError};

/// A message must fit in the socket's buffer, which an ordinary user can raise to 416 KiB.
const MOST_STACK_BYTES: usize = 256 << 10;
const WORD: usize = size_of::<u64>();
const ORDER_WORDS: usize = 3;
const OUTCOME_WORDS: usize = 12;

const SAMPLED: u64 = 0;
const MISSED: u64 = 1;
const REFUSED: u64 = 2;
const ALREADY_TRACED: u64 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Order {
    pub(crate) number: u64,
    pub(crate) tid: Pid,
    pub(crate) stack_bytes: usize,
}

pub(crate) type Outcome = Result<Option<Interrupted>, StopError>;

/// One end of a socket that keeps messages whole. Sending never waits, so neither side can hold up the other.
#[derive(Debug)]
pub struct Channel(OwnedFd);

impl Channel {
    /// whyslow's end, and the helper's.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (ours, theirs) =
            socket::socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        socket::setsockopt(&theirs, sockopt::SndBuf, &MOST_STACK_BYTES)?;
        Ok((Self(ours), Self(theirs)))
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Gives the helper its end of an editor's line.
    pub(crate) fn send_line(&self, line: BorrowedFd) -> Result<(), Errno> {
        passing::send(self.0.as_fd(), &[0], Some(line)).map(drop)
    }

    pub(crate) fn send_order(&self, order: Order) -> Result<(), Errno> {
        self.send(&[order.number, order.tid.as_raw() as u64, order.stack_bytes.min(MOST_STACK_BYTES) as u64], &[])
    }

    /// Waits for an order. `None` means that whyslow has closed its end.
    pub(crate) fn receive_order(&self, on_line: impl Fn(OwnedFd)) -> Option<Order> {
        let mut buffer = [0; ORDER_WORDS * WORD];
        let length = loop {
            match passing::receive(self.0.as_fd(), &mut buffer).ok()? {
                (_, Some(line)) => on_line(line),
                (length, None) => break length,
            }
        };
        let ([number, tid, stack_bytes], _) = split::<ORDER_WORDS>(&buffer[..length])?;
        Some(Order { number, tid: Pid::from_raw(tid as i32), stack_bytes: stack_bytes as usize })
    }

    pub(crate) fn send_outcome(&self, number: u64, outcome: &Outcome) -> Result<(), Errno> {
        let bare = |kind, detail| self.send(&[number, kind, detail, 0, 0, 0, 0, 0, 0, 0, 0, 0], &[]);
        match outcome {
            Ok(Some(Interrupted {
                registers: Registers { ip, sp, bp },
                stack,
                system_call,
                call_registers: ([first, second, third], result),
                is_retrying,
                stopped_for,
            })) => {
                let call = system_call.unwrap_or(-1).cast_unsigned();
                let (retrying, stopped_ns) = (u64::from(*is_retrying), stopped_for.as_nanos() as u64);
                let head = [number, SAMPLED, call, *ip, *sp, bp.unwrap_or(0), retrying, stopped_ns];
                self.send(&[&head[..], &[*first, *second, *third, result.cast_unsigned()]].concat(), stack)
            }
            Ok(None) | Err(StopError::HelperGone) => bare(MISSED, 0),
            Err(StopError::Refused) => bare(REFUSED, 0),
            Err(StopError::AlreadyTraced(tracer)) => bare(ALREADY_TRACED, u64::from(*tracer)),
        }
    }

    /// Gives the order's number too. Fails with EAGAIN at the deadline.
    pub(crate) fn receive_outcome(&self, buffer: &mut Vec<u8>, deadline: Instant) -> Result<(u64, Outcome), Errno> {
        let left = deadline.saturating_duration_since(Instant::now());
        ppoll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], Some(left.into()), None)?;
        buffer.resize(OUTCOME_WORDS * WORD + MOST_STACK_BYTES, 0);
        let length = socket::recv(self.as_raw_fd(), buffer, MsgFlags::MSG_DONTWAIT)?;
        let ([number, kind, detail, ip, sp, bp, retrying, stopped_ns, first, second, third, result], stack) =
            split(&buffer[..length]).ok_or(Errno::EPIPE)?;
        let outcome = match kind {
            SAMPLED => Ok(Some(Interrupted {
                registers: Registers { ip, sp, bp: Some(bp) },
                stack: stack.to_vec(),
                system_call: i64::try_from(detail).ok(),
                call_registers: ([first, second, third], result.cast_signed()),
                is_retrying: retrying != 0,
                stopped_for: Duration::from_nanos(stopped_ns),
            })),
            REFUSED => Err(StopError::Refused),
            ALREADY_TRACED => Err(StopError::AlreadyTraced(detail as u32)),
            _ => Ok(None),
        };
        Ok((number, outcome))
    }

    fn send(&self, words: &[u64], tail: &[u8]) -> Result<(), Errno> {
        let head: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        socket::sendmsg::<()>(self.as_raw_fd(), &[IoSlice::new(&head), IoSlice::new(tail)], &[], flags, None).map(drop)
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// The first `N` words, and the bytes after them.
pub(crate) fn split<const N: usize>(bytes: &[u8]) -> Option<([u64; N], &[u8])> {
    let (head, tail) = bytes.split_at_checked(N * WORD)?;
    let words = head.as_chunks::<WORD>().0.first_chunk::<N>()?;
    Some((words.map(u64::from_ne_bytes), tail))
}
