//! The terminal UI on a thread of its own, so that a stalled terminal holds up neither the search nor the job.

mod screen;
mod session;
mod tty;

use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use anyhow::Context;
use crossbeam::channel::{Sender, bounded, unbounded};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, Signal};
use nix::time::{ClockId, clock_gettime};
use whyslow_consultant::Steer;
use whyslow_instrument::Attendant;
use whyslow_store::{Run, RunInfo};
use whyslow_tui::{App, Control, Options};

use self::screen::Screen;
pub(crate) use self::session::{SHORTEST_GAP, Session};
use self::tty::Tty;
use crate::console;
use crate::steering::{Command, JobControl};

/// What the user wants of the search.
pub(crate) enum Wish {
    Steer(Steer),
    Save,
    /// End the search now, and leave the job running.
    Leave,
    /// The UI has done this itself.
    Log(Command),
}

/// What waits for the UI's thread.
#[derive(Default)]
struct Inbox {
    /// With whether more will follow.
    run: Option<(Run, bool)>,
    notice: Option<String>,
    is_dismissed: bool,
}

/// The part of the UI that any thread may use.
pub(crate) struct Ui {
    tty: Tty,
    job: Arc<JobControl>,
    inbox: Mutex<Inbox>,
    bell: EventFd,
    /// The processor time that the last run took to show.
    cost: Mutex<Duration>,
}

impl Ui {
    /// For a search. Call it before starting any thread.
    pub(crate) fn for_search(job: Arc<JobControl>) -> anyhow::Result<Arc<Self>> {
        let tty = Tty::open("leave out --tui and follow the run file with `whyslow watch`")?;
        Self::new(tty, job)
    }

    /// For a run file. Call it before starting any thread.
    pub(crate) fn for_file() -> anyhow::Result<Arc<Self>> {
        Self::new(Tty::open("read the run with `whyslow report`")?, Arc::default())
    }

    fn new(tty: Tty, job: Arc<JobControl>) -> anyhow::Result<Arc<Self>> {
        screen::signals().thread_block()?;
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        Ok(Arc::new(Self { tty, job, inbox: Mutex::default(), bell, cost: Mutex::default() }))
    }

    /// Takes over the terminal. Messages for stderr wait until it is given back.
    pub(crate) fn open(
        self: &Arc<Self>,
        control: Control,
        source_dirs: &[PathBuf],
        info: &RunInfo,
        run_file: &Path,
    ) -> anyhow::Result<Session> {
        let (source_dirs, output) = (source_dirs.to_vec(), info.output.clone());
        let options = Options { colour: console::has_colour(&self.tty.as_fd()), source_dirs, output, control };
        let ((wish, wishes), (open, closed)) = (unbounded(), bounded(0));
        let (ui, run_file) = (Arc::clone(self), run_file.to_owned());
        let hook = Arc::clone(self);
        console::take_over_panic_messages(move || hook.dismiss());
        console::hold_until(closed.clone());
        let attend = move || ui.attend(options, &run_file, &wish, open);
        thread::Builder::new().name("ui".into()).spawn(attend).context("cannot start a thread for the UI")?;
        Ok(Session { ui: Arc::clone(self), wishes, closed })
    }

    fn attend(&self, options: Options, run_file: &Path, wish: &Sender<Wish>, open: Sender<()>) -> ! {
        // Using the terminal from the background must fail, and not stop the process group.
        let _ = (Signal::SIGTTIN | Signal::SIGTTOU).thread_block();
        let show = || Screen::new(self, App::new(options), run_file, wish)?.run();
        if let Ok(Err(error)) = catch_unwind(AssertUnwindSafe(show)) {
            console::print(format!("whyslow: the UI has closed, as the terminal failed: {error}"));
        }
        self.restore();
        // Nobody else could resume a search that was left paused.
        let _ = wish.send(Wish::Steer(Steer::Resume));
        drop(open);
        // Every other thread blocks the signal, so this one stays for Ctrl-Z to act on.
        let _ = SigSet::from(Signal::SIGTSTP).thread_unblock();
        loop {
            thread::park();
        }
    }

    /// Asks the UI to close, without waiting for it.
    fn dismiss(&self) {
        self.tty.lose_patience();
        self.post(|inbox| inbox.is_dismissed = true);
    }

    fn post(&self, change: impl FnOnce(&mut Inbox)) {
        change(&mut lock(&self.inbox));
        let _ = self.bell.write(1);
    }

    fn collect(&self) -> Inbox {
        let _ = self.bell.read();
        let mut inbox = lock(&self.inbox);
        let is_dismissed = inbox.is_dismissed;
        mem::replace(&mut inbox, Inbox { is_dismissed, ..Inbox::default() })
    }
}

impl Attendant for Ui {
    fn has_terminal(&self) -> bool {
        true
    }

    fn hear(&self, signal: Signal) {
        match signal {
            Signal::SIGTERM | Signal::SIGHUP | Signal::SIGINT | Signal::SIGQUIT => {
                self.dismiss();
                // The UI's thread may be held up by the terminal.
                self.job.let_go();
            }
            // The size may have changed.
            _ => self.post(|_| {}),
        }
    }

    fn is_present(&self) -> bool {
        !lock(&self.inbox).is_dismissed
    }

    fn restore(&self) {
        self.dismiss();
        let _ = self.job.resume();
        self.tty.give_back();
    }
}

/// With the processor time that it took. Unlike elapsed time, that leaves out a stalled terminal or a busy machine.
pub(crate) fn costed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let spent = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from);
    let before = spent();
    (work(), spent().saturating_sub(before))
}

/// The terminal must be restored after a panic too.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
