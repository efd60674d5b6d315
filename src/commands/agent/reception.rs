//! A collector's ranks, from their stand-ins' calls to their ends.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use whyslow_cluster::wire::Claim;
use whyslow_instrument::stand_in::{end_of, rank_and_world_size};

use super::meeting::{self, Answer};

pub(super) struct Reception {
    door: UnixListener,
    /// Stand-ins that have been answered, and have yet to become ranks.
    callers: Vec<(u32, UnixStream)>,
    /// The pids of ranks, each with a descriptor that tells of its end.
    ranks: Vec<(u32, Option<OwnedFd>)>,
}

impl Reception {
    /// The first stand-in has made the listening socket this process's standard input.
    pub(super) fn open() -> io::Result<Self> {
        let door = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        nix::unistd::dup2_stdin(io::stdout())?;
        door.set_nonblocking(true)?;
        Ok(Self { door, callers: Vec::new(), ranks: Vec::new() })
    }

    /// Answers all that wait, and gives the claims to those that are still there to hear it.
    pub(super) fn answer(&mut self, answer: &Answer) -> Vec<Claim> {
        let line = serde_json::to_string(answer).unwrap_or_default() + "\n";
        let mut claims = Vec::new();
        while let Ok((mut socket, _)) = self.door.accept() {
            let Some(pid) = meeting::trusted_peer(&socket) else { continue };
            let (rank, world_size) = rank_and_world_size(pid).unzip();
            if socket.set_nonblocking(true).and_then(|()| socket.write_all(line.as_bytes())).is_ok() {
                claims.push(Claim { pid, pid_space: meeting::pid_space(), rank, world_size: world_size.flatten() });
                self.callers.push((pid, socket));
            }
        }
        claims
    }

    /// The pids of the stand-ins that have become ranks since the last call.
    pub(super) fn arrivals(&mut self) -> Vec<u32> {
        let has_hung_up = |(_, socket): &mut (u32, UnixStream)| {
            !socket.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        let pids: Vec<_> = self.callers.extract_if(.., has_hung_up).map(|(pid, _)| pid).collect();
        self.ranks.extend(pids.iter().map(|&pid| (pid, end_of(pid))));
        pids
    }

    /// Whether every rank has ended, and none is on its way.
    pub(super) fn is_deserted(&mut self) -> bool {
        // One that lives settles it, and only that one need be watched.
        while self.ranks.pop_if(|(pid, end)| has_ended(*pid, end.as_ref())).is_some() {}
        self.ranks.is_empty() && self.callers.is_empty()
    }

    pub(super) fn readiness(&self) -> impl Iterator<Item = PollFd<'_>> {
        let end = self.ranks.last().and_then(|(_, end)| end.as_ref()).map(AsFd::as_fd);
        let all = self.callers.iter().map(|(_, socket)| socket.as_fd()).chain([self.door.as_fd()]).chain(end);
        all.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN))
    }
}

fn has_ended(pid: u32, end: Option<&OwnedFd>) -> bool {
    match end {
        Some(end) => poll(&mut [PollFd::new(end.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1),
        None => !Path::new(&format!("/proc/{pid}")).exists(),
    }
}
