//! The socket between an editor and the helper: messages of any length, each perhaps with a descriptor.

use std::io::Read;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys::passing;

#[derive(Debug)]
pub(crate) struct Line(pub(crate) UnixStream);

impl Line {
    pub(super) fn send(&self, message: &impl Serialize, descriptor: Option<BorrowedFd>) -> Option<()> {
        let body = postcard::to_stdvec(message).ok()?;
        let bytes = [&body.len().to_ne_bytes(), &body[..]].concat();
        let mut sent = passing::send(self.0.as_fd(), &bytes, descriptor).ok()?;
        while sent < bytes.len() {
            sent += passing::send(self.0.as_fd(), &bytes[sent..], None).ok()?;
        }
        Some(())
    }

    /// `None` if the other end has gone, even in mid-message.
    pub(super) fn receive<T: DeserializeOwned>(&self) -> Option<(T, Option<OwnedFd>)> {
        let mut length = [0; size_of::<usize>()];
        let (received, descriptor) = passing::receive(self.0.as_fd(), &mut length).ok()?;
        (&self.0).read_exact(&mut length[received..]).ok()?;
        let mut body = vec![0; usize::from_ne_bytes(length)];
        (&self.0).read_exact(&mut body).ok()?;
        Some((postcard::from_bytes(&body).ok()?, descriptor))
    }

    pub(crate) fn hang_up(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
