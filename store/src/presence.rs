//! How the writer of a run file and its followers know of each other: each holds a lock on a byte of its own.
//!
//! The locks belong to an open file, so they go when their holder is killed, and SQLite's own are independent of them.
//! `flock` would not do: NFS turns it into a lock on the whole file.

use std::fs::File;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

/// SQLite locks the 512 bytes from 1 GiB.
const FIRST_BYTE: libc::off_t = (1 << 30) + 4096;

#[derive(Clone, Copy)]
pub(crate) enum Party {
    Writer,
    Follower,
}

impl Party {
    /// It lasts until the file is closed. Where locks are refused, the other party merely does not know.
    pub(crate) fn announce(self, file: &File) {
        let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&self.lock(libc::F_RDLCK)));
    }

    pub(crate) fn withdraw(self, file: &File) {
        let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&self.lock(libc::F_UNLCK)));
    }

    /// `None` where locks are refused.
    pub(crate) fn is_present(self, file: &File) -> Option<bool> {
        let mut lock = self.lock(libc::F_WRLCK);
        fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock)).ok()?;
        Some(i32::from(lock.l_type) != libc::F_UNLCK)
    }

    fn lock(self, kind: i32) -> libc::flock {
        let l_start = FIRST_BYTE + self as libc::off_t;
        libc::flock { l_type: kind as i16, l_whence: libc::SEEK_SET as i16, l_start, l_len: 1, l_pid: 0 }
    }
}
