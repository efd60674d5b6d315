//! Whole messages over TLS, on a socket that never blocks.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{WireError, require};

pub(super) const LONGEST_FRAME: usize = 8 << 20;
/// In one call, so that no peer can keep the others waiting. Each is of 4 KiB or more.
const MOST_READS: usize = 64;
const KEPT_CAPACITY: usize = 256 << 10;

pub(super) struct Link {
    socket: TcpStream,
    tls: rustls::Connection,
    inbox: Vec<u8>,
    /// How much of the inbox has been handed out.
    taken: usize,
    outbox: VecDeque<u8>,
}

impl Link {
    pub(super) fn new(socket: TcpStream, tls: impl Into<rustls::Connection>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, tls: tls.into(), inbox: Vec::new(), taken: 0, outbox: VecDeque::new() })
    }

    pub(super) fn send(&mut self, message: &impl Serialize) -> Result<(), WireError> {
        self.send_frame(&encode(message)?)
    }

    /// What the socket will not take now waits for [`Self::flush`].
    pub(super) fn send_frame(&mut self, frame: &[u8]) -> Result<(), WireError> {
        require(frame.len() <= LONGEST_FRAME, "it is too long")?;
        if self.outbox.len() > 2 * LONGEST_FRAME {
            return Err(WireError::Silent);
        }
        self.outbox.extend((frame.len() as u32).to_le_bytes().iter().chain(frame));
        self.flush()
    }

    pub(super) fn flush(&mut self) -> Result<(), WireError> {
        loop {
            let accepted = self.tls.writer().write(self.outbox.as_slices().0)?;
            self.outbox.drain(..accepted);
            if !self.tls.wants_write() || unless_blocked(self.tls.write_tls(&mut self.socket))?.is_none() {
                return Ok(());
            }
        }
    }

    /// Whether something waits for room in the socket.
    pub(super) fn is_backed_up(&self) -> bool {
        self.tls.wants_write()
    }

    /// Reads what has come. Messages that came before an error can still be had from [`Self::next`].
    pub(super) fn fill(&mut self) -> Result<(), WireError> {
        self.inbox.drain(..std::mem::take(&mut self.taken));
        if self.inbox.is_empty() {
            self.inbox.shrink_to(KEPT_CAPACITY);
        }
        for _ in 0..MOST_READS {
            match unless_blocked(self.tls.read_tls(&mut self.socket))? {
                None => break,
                Some(0) => return Err(WireError::Closed),
                Some(_) => {}
            }
            // The alert tells the other side why.
            let state = self.tls.process_new_packets().inspect_err(|_| _ = self.tls.write_tls(&mut self.socket))?;
            self.tls.reader().take(state.plaintext_bytes_to_read() as u64).read_to_end(&mut self.inbox)?;
        }
        self.flush()
    }

    pub(super) fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, WireError> {
        let Some((length, rest)) = self.inbox[self.taken..].split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        require(length <= LONGEST_FRAME, "it is too long")?;
        let Some(frame) = rest.get(..length) else { return Ok(None) };
        self.taken += size_of::<u32>() + length;
        decode(frame).map(Some)
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

pub(super) fn encode(message: &impl Serialize) -> Result<Vec<u8>, WireError> {
    postcard::to_extend(message, Vec::new()).map_err(|_| WireError::Damaged("it cannot be encoded"))
}

/// No message's type contains itself, so there is no nesting to limit.
pub(super) fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T, WireError> {
    match postcard::take_from_bytes(frame) {
        Ok((message, [])) => Ok(message),
        _ => Err(WireError::Damaged("it cannot be decoded")),
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        result => result.map(Some),
    }
}
