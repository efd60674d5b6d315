//! The UI's thread: it sleeps until a key, a signal, a fresh run or a tick, and draws only then.

use std::io;
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::Sender;
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::Signal::{SIGCONT, SIGTSTP, SIGWINCH};
use nix::sys::signal::{SigSet, Signal, killpg, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{dup2_stdin, getpgrp};
use ratatui::backend::CrosstermBackend;
use ratatui::{Terminal, TerminalOptions, Viewport};
use whyslow_instrument::Pauser;
use whyslow_report::names::safe;
use whyslow_store::Run;
use whyslow_tui::{App, Order, Parting, Progress};

use super::tty::{CLEAR, FrameWriter};
use super::{Ui, Wish, costed, lock};
use crate::steering::Command;
use crate::{companion, console};

/// crossterm reads nothing unless it has some time to.
const READ_TIME: Duration = Duration::from_millis(4);
/// `fg` sends no signal to a job that is already running.
const FOREGROUND_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const REDRAW_KEY: KeyEvent = KeyEvent::new(KeyCode::Char('l'), KeyModifiers::CONTROL);

/// Every thread must block these, for this one to receive them.
pub(super) fn signals() -> SigSet {
    SIGTSTP | SIGCONT | SIGWINCH
}

pub(super) struct Screen<'a> {
    ui: &'a Ui,
    app: App,
    run_file: &'a Path,
    wish: &'a Sender<Wish>,
    signals: SignalFd,
    /// None while the terminal is someone else's.
    terminal: Option<Terminal<CrosstermBackend<FrameWriter<'a>>>>,
    run: Arc<Run>,
    progress: Progress,
    is_stale: bool,
}

impl<'a> Screen<'a> {
    pub(super) fn new(ui: &'a Ui, app: App, run_file: &'a Path, wish: &'a Sender<Wish>) -> io::Result<Self> {
        // crossterm reads standard input if that is a terminal. This makes it the right one, and non-blocking.
        dup2_stdin(&ui.tty)?;
        let signals = SignalFd::with_flags(&signals(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let (run, progress) = (Arc::default(), Progress::Live);
        Ok(Self { ui, app, run_file, wish, signals, terminal: None, run, progress, is_stale: true })
    }

    /// Returns when the UI is to close.
    pub(super) fn run(mut self) -> io::Result<()> {
        let mut ticked = Instant::now();
        loop {
            let inbox = self.ui.collect();
            if inbox.is_dismissed {
                return Ok(());
            }
            self.heed_signals()?;
            self.fit_terminal()?;
            let is_fresh = inbox.run.is_some();
            let (drawn, cost) = costed(|| {
                if let Some((run, is_live)) = inbox.run {
                    self.accept(run, is_live);
                }
                inbox.notice.into_iter().for_each(|notice| self.say(notice));
                self.draw()
            });
            drawn?;
            if is_fresh {
                *lock(&self.ui.cost) = cost;
            }
            // Nobody is there to explore, and the shell is waiting for the job's status.
            if self.terminal.is_none() && self.progress == Progress::Ended {
                return Ok(());
            }
            let has_input = self.sleep()?;
            // Before the keys, or what they start would be charged with the time that was slept.
            self.is_stale |= self.app.tick(std::mem::replace(&mut ticked, Instant::now()).elapsed());
            while has_input && self.terminal.is_some() && event::poll(READ_TIME)? {
                if self.handle(event::read()?).is_break() {
                    return Ok(());
                }
            }
        }
    }

    /// Says whether there is input.
    fn sleep(&self) -> io::Result<bool> {
        let mut sources = [self.ui.bell.as_fd(), self.signals.as_fd(), self.ui.tty.as_fd()]
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let limit = if self.terminal.is_some() {
            self.app.next_tick()
        } else {
            // Its input is not ours, but its hanging up still shows.
            sources[2].set_events(PollFlags::empty());
            Some(FOREGROUND_CHECK_INTERVAL)
        };
        match ppoll(&mut sources, limit.map(Into::into), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let events = sources[2].revents().unwrap_or(PollFlags::empty());
        if events.contains(PollFlags::POLLHUP) {
            self.ui.dismiss();
        }
        Ok(events == PollFlags::POLLIN && self.ui.tty.is_ours())
    }

    fn heed_signals(&mut self) -> io::Result<()> {
        while let Some(signal) = self.signals.read_signal()? {
            match Signal::try_from(signal.ssi_signo.cast_signed()) {
                Ok(SIGTSTP) => self.suspend(|| raise(SIGTSTP)),
                // After SIGSTOP the shell has had the terminal, and `fg` has continued the job too.
                Ok(SIGCONT) => {
                    self.resume_job();
                    self.terminal = None;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns once whyslow has been continued.
    fn suspend(&mut self, send_signal: impl FnOnce() -> nix::Result<()>) {
        self.resume_job();
        self.ui.tty.give_back();
        self.terminal = None;
        let stop = SigSet::from(SIGTSTP);
        let _ = send_signal().and_then(|()| stop.thread_unblock()).and_then(|()| stop.thread_block());
    }

    /// Takes the terminal if it is ours, and starts from a blank screen if its size has changed.
    fn fit_terminal(&mut self) -> io::Result<()> {
        let (tty, area) = (&self.ui.tty, self.ui.tty.area());
        if !tty.is_ours() {
            tty.give_back();
            self.terminal = None;
        } else if self.terminal.as_mut().is_none_or(|terminal| terminal.get_frame().area() != area) {
            self.terminal = None;
            tty.take()?;
            tty.send(CLEAR.as_bytes());
            let options = TerminalOptions { viewport: Viewport::Fixed(area) };
            self.terminal = Some(Terminal::with_options(CrosstermBackend::new(FrameWriter::new(tty)), options)?);
            self.is_stale = true;
        }
        Ok(())
    }

    fn draw(&mut self) -> io::Result<()> {
        if let Some(terminal) = self.terminal.as_mut().filter(|_| self.is_stale) {
            terminal.draw(|frame| self.app.draw(frame))?;
            self.is_stale = false;
        }
        Ok(())
    }

    fn accept(&mut self, run: Run, is_live: bool) {
        self.run = Arc::new(run);
        if !is_live {
            self.ui.job.let_go();
            // The job may have left the terminal in modes of its own.
            if self.terminal.is_some() {
                let _ = self.ui.tty.make_raw();
            }
        }
        self.show(match (is_live, self.ui.job.is_paused()) {
            (false, _) => Progress::Ended,
            (true, true) => Progress::JobPaused,
            (true, false) => Progress::Live,
        });
    }

    fn show(&mut self, progress: Progress) {
        (self.progress, self.is_stale) = (progress, true);
        self.app.show(Arc::clone(&self.run), progress);
    }

    fn show_after(&mut self, done: Command, progress: Progress) {
        let _ = self.wish.send(Wish::Log(done));
        self.show(progress);
    }

    fn say(&mut self, notice: String) {
        self.app.say(notice);
        self.is_stale = true;
    }

    fn handle(&mut self, event: Event) -> ControlFlow<()> {
        self.is_stale = true;
        if cfg!(debug_assertions) {
            panic_for_tests(&event);
        }
        if event == Event::Key(REDRAW_KEY) {
            self.terminal = None;
        } else if let Some(order) = self.app.handle(event) {
            return self.obey(order);
        }
        ControlFlow::Continue(())
    }

    fn obey(&mut self, order: Order) -> ControlFlow<()> {
        match order {
            Order::Steer(steer) => _ = self.wish.send(Wish::Steer(steer)),
            Order::PauseJob => match self.ui.job.pause() {
                Ok(()) => self.show_after(Command::PauseJob, Progress::JobPaused),
                Err(error) => self.say(format!("The job cannot be paused: {error}")),
            },
            Order::ResumeJob => self.resume_job(),
            Order::SaveReport => self.save_report(),
            // As the terminal would have, were it not raw.
            Order::Suspend => self.suspend(|| killpg(getpgrp(), SIGTSTP)),
            Order::Quit(parting) => {
                self.part(parting);
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn resume_job(&mut self) {
        if self.progress == Progress::JobPaused {
            match self.ui.job.resume() {
                Ok(()) => self.show_after(Command::ResumeJob, Progress::Live),
                Err(error) => self.say(format!("The job cannot be resumed: {error}")),
            }
        }
    }

    fn save_report(&mut self) {
        let _ = self.wish.send(Wish::Save);
        self.say(match companion::write_report(&self.run, self.run_file) {
            Ok(path) => format!("Wrote {}", path.display()),
            Err(error) => format!("{error:#}"),
        });
    }

    fn part(&mut self, parting: Parting) {
        self.resume_job();
        match parting {
            Parting::LeaveJob => _ = self.wish.send(Wish::Leave),
            Parting::EndJob => {
                let _ = self.wish.send(Wish::Log(Command::EndJob));
                if let Err(error) = self.ui.job.order(Pauser::terminate) {
                    console::print(format!("whyslow: cannot end the job: {error}"));
                }
            }
            Parting::KeepSearching => {
                let output = self.run.info.output.as_ref().map(|path| safe(&path.to_string_lossy()));
                let output = output.map(|path| format!("; its output goes to {path}")).unwrap_or_default();
                console::print(format!("whyslow: searching on until the job ends{output}"));
            }
            Parting::Close => {}
        }
    }
}

/// F12 panics on this thread, and F11 on another.
fn panic_for_tests(event: &Event) {
    match event.as_key_press_event().map(|key| key.code) {
        Some(KeyCode::F(12)) => panic!("as a test asked"),
        Some(KeyCode::F(11)) => _ = thread::spawn(|| panic!("as a test asked")),
        _ => {}
    }
}
