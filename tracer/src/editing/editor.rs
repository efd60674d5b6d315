//! whyslow's end of the line.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::line::Line;
use super::orders::{Answer, Fault, Marker, Order, Patch, Region, Reply};
use crate::Channel;

/// Every step has deadlines of its own, so the helper is this late only if it has been stopped.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Editor {
    line: Line,
    /// The helper ends when this is closed.
    _channel: Channel,
    pause: Duration,
}

impl Editor {
    pub(crate) fn open(channel: &Channel) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        ours.set_write_timeout(Some(PATIENCE))?;
        channel.send_line(theirs.as_fd())?;
        Ok(Self { line: Line(ours), _channel: channel.try_clone()?, pause: Duration::ZERO })
    }

    /// Maps all of the regions or none, and gives their addresses and the file behind the shared one.
    pub fn map(&mut self, pid: u32, regions: Vec<Region>) -> Result<(Vec<u64>, File), Fault> {
        match self.ask(&Order::Map { pid, regions })? {
            (Answer::Mapped(addresses), Some(file)) => Ok((addresses, file.into())),
            _ => Err(Fault::System(nix::libc::EMFILE)),
        }
    }

    /// Makes the `writes` while the process runs, and then puts the patches in. Each goes in whole or not at all.
    pub fn insert(
        &mut self,
        pid: u32,
        marker: Marker,
        writes: Vec<(u64, Vec<u8>)>,
        patches: Vec<Patch>,
    ) -> Result<Vec<Result<(), Fault>>, Fault> {
        match self.ask(&Order::Insert { pid, marker, writes, patches })?.0 {
            Answer::Inserted(outcomes) => Ok(outcomes),
            _ => Err(Fault::HelperGone),
        }
    }

    /// Restores these functions in every process that has the marker. With none, restores and forgets them all.
    pub fn withdraw(&mut self, marker: Marker, functions: Option<Vec<u64>>) -> Result<(), Fault> {
        self.ask(&Order::Withdraw { marker, functions }).map(drop)
    }

    /// Traces a thread that is about to exec. If `is_persistent`, it is followed past an exec that fails.
    pub fn catch_exec(&mut self, tid: u32, is_persistent: bool) -> Result<(), Fault> {
        self.ask(&Order::CatchExec { tid, is_persistent }).map(drop)
    }

    /// Gives the process that is now held, or `None` if the thread has been let go.
    pub fn await_exec(&mut self, tid: u32, patience: Duration) -> Result<Option<u32>, Fault> {
        match self.ask(&Order::AwaitExec { tid, patience: patience.min(PATIENCE / 2) })?.0 {
            Answer::Held(pid) => Ok(pid),
            _ => Err(Fault::HelperGone),
        }
    }

    pub fn release(&mut self, pid: u32) {
        let _ = self.ask(&Order::Release { pid });
    }

    /// The longest for which the last order held a process.
    pub fn last_pause(&self) -> Duration {
        self.pause
    }

    fn ask(&mut self, order: &Order) -> Result<(Answer, Option<OwnedFd>), Fault> {
        let Some((reply, file)) = self.line.send(order, None).and_then(|()| self.line.receive::<Reply>()) else {
            // A late reply would be taken for the next one.
            self.line.hang_up();
            return Err(Fault::HelperGone);
        };
        self.pause = reply.pause;
        Ok((reply.answer?, file))
    }
}
