//! The sampling thread's sleep, which a command cuts short, and so may a sample.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::{self, Thread};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

pub(crate) struct Bell(EventFd);

impl Bell {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?))
    }

    pub(crate) fn ring(&self, sleeper: &Thread) {
        let _ = self.0.write(1);
        sleeper.unpark();
    }

    /// With no `rings` it parks, which is cheaper than a poll and keeps time better.
    pub(super) fn wait<'a>(&'a self, longest: Duration, rings: impl Iterator<Item = BorrowedFd<'a>>) {
        let mut watched: Vec<_> = rings.map(|ring| PollFd::new(ring, PollFlags::POLLIN)).collect();
        if watched.is_empty() {
            return thread::park_timeout(longest);
        }
        watched.push(PollFd::new(self.0.as_fd(), PollFlags::POLLIN));
        match ppoll(&mut watched, Some(longest.into()), None) {
            Ok(_) if watched.last().and_then(PollFd::any) == Some(true) => _ = self.0.read(),
            Ok(_) => {}
            Err(_) => thread::park_timeout(longest),
        }
    }
}
