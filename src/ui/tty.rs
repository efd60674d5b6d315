//! The controlling terminal: taking it over, giving it back, and never waiting on it for ever.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, ensure};
use nix::fcntl::OFlag;
use nix::sys::termios::{self, FlushArg, SetArg, Termios};
use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::layout::Rect;

use super::lock;

/// The alternate screen, no cursor, and clicks and the wheel in SGR form. Mere motion would wake the UI for nothing.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?1000h\x1b[?1006h";
const LEAVE: &str = "\x1b[0m\x1b[?1006l\x1b[?1000l\x1b[?25h\x1b[?1049l";
pub(super) const CLEAR: &str = "\x1b[0m\x1b[2J";
/// How long a stalled terminal may hold up the UI's closing.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const SIZE_IF_UNKNOWN: (u16, u16) = (80, 24);
/// Keeps the screen's buffers small, whatever size is claimed.
const LONGEST_SIDE: u16 = 1000;

pub(super) struct Tty {
    /// Opened afresh, so that it can be non-blocking without the shell's being so.
    file: File,
    /// The modes to go back to. They are read before the job starts, since it may change them, as for a password.
    given: Mutex<Termios>,
    is_taken: AtomicBool,
    give_up_at: OnceLock<Instant>,
}

impl Tty {
    /// Changes nothing yet. `otherwise` is what to do without a terminal.
    pub(super) fn open(otherwise: &str) -> anyhow::Result<Self> {
        let file = File::options().read(true).write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open("/dev/tty");
        let file = file.ok().with_context(|| {
            format!("there is no terminal to draw on; use one (`ssh -t`, `docker run -it`), or {otherwise}")
        })?;
        ensure!(
            env::var_os("TERM").is_some_and(|name| !name.is_empty() && name != "dumb"),
            "TERM is unset or dumb, so the terminal cannot be drawn on; set it (TERM=xterm), or {otherwise}"
        );
        let given = Mutex::new(termios::tcgetattr(&file).context("cannot read the terminal's modes")?);
        let tty = Self { file, given, is_taken: AtomicBool::new(false), give_up_at: OnceLock::new() };
        ensure!(tty.is_ours(), "whyslow is in the terminal's background; run it in the foreground, or {otherwise}");
        Ok(tty)
    }

    /// Whether whyslow is in the foreground.
    pub(super) fn is_ours(&self) -> bool {
        tcgetpgrp(&self.file) == Ok(getpgrp())
    }

    pub(super) fn area(&self) -> Rect {
        let size = terminal_size::terminal_size_of(&self.file);
        let (width, height) = size.map_or(SIZE_IF_UNKNOWN, |(width, height)| (width.0, height.0));
        Rect::new(0, 0, width.min(LONGEST_SIDE), height.min(LONGEST_SIDE))
    }

    pub(super) fn take(&self) -> io::Result<()> {
        self.is_taken.store(true, Ordering::SeqCst);
        self.make_raw()?;
        self.send(ENTER.as_bytes());
        Ok(())
    }

    pub(super) fn make_raw(&self) -> io::Result<()> {
        let mut raw = lock(&self.given).clone();
        termios::cfmakeraw(&mut raw);
        Ok(termios::tcsetattr(&self.file, SetArg::TCSANOW, &raw)?)
    }

    pub(super) fn give_back(&self) {
        if !self.is_taken.swap(false, Ordering::SeqCst) {
            return;
        }
        self.send(LEAVE.as_bytes());
        // In the background, the modes and the input are already someone else's.
        if self.is_ours() {
            let _ = termios::tcflush(&self.file, FlushArg::TCIFLUSH);
            let _ = termios::tcsetattr(&self.file, SetArg::TCSANOW, &lock(&self.given));
        }
    }

    /// From now on, what a stalled terminal does not take in time is dropped.
    pub(super) fn lose_patience(&self) {
        self.give_up_at.get_or_init(|| Instant::now() + PATIENCE);
    }

    /// A terminal that has gone is noticed by reading it.
    pub(super) fn send(&self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let is_patient = || self.give_up_at.get().is_none_or(|&time| Instant::now() < time);
            match (&self.file).write(bytes) {
                Ok(written @ 1..) => bytes = &bytes[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock && is_patient() => thread::sleep(RETRY_INTERVAL),
                _ => return,
            }
        }
    }
}

impl AsFd for Tty {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Gathers what is drawn until it is flushed, and drops it if the terminal has been given back.
pub(super) struct FrameWriter<'a> {
    tty: &'a Tty,
    frame: Vec<u8>,
}

impl<'a> FrameWriter<'a> {
    pub(super) fn new(tty: &'a Tty) -> Self {
        Self { tty, frame: Vec::new() }
    }
}

impl Write for FrameWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.frame.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.tty.is_taken.load(Ordering::SeqCst) {
            self.tty.send(&self.frame);
        }
        self.frame.clear();
        Ok(())
    }
}
