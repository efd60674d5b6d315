//! The process that does the tracing, and what is shared by all the processes that it serves.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use whyslow_tracer::Stopper;
use whyslow_tracer::editing::Editor;

use crate::module::Programs;
use crate::{Error, IS_AVAILABLE, Process, Refusal};

/// A process of ours that does all the tracing. It finishes its step and takes every probe out if this program dies.
///
/// Clones share it. It ends when the last of them, and of their [`Process`]es, is dropped.
#[derive(Clone)]
pub struct Helper(Arc<Shared>);

struct Shared {
    editor: Mutex<Editor>,
    programs: Programs,
    /// Dropped after the editor, whose closing ends the process.
    _child: Option<Child>,
}

struct Child(Pid);

impl Drop for Child {
    fn drop(&mut self) {
        // It may be seeing a thread through a blocked write, for as long as that takes.
        let pid = self.0;
        let _ = std::thread::Builder::new().spawn(move || waitpid(pid, None));
    }
}

impl Helper {
    /// Forks one. Call it before starting any thread.
    pub fn spawn() -> Result<Self, Error> {
        let stopper = Stopper::spawn()?;
        Self::new(&stopper, Some(Child(Pid::from_raw(stopper.helper_pid().cast_signed()))))
    }

    /// Uses the helper that whyslow already has, which is the ancestor of a job that it launched.
    #[doc(hidden)]
    pub fn of(stopper: &Stopper) -> Result<Self, Error> {
        Self::new(stopper, None)
    }

    fn new(stopper: &Stopper, child: Option<Child>) -> Result<Self, Error> {
        if !IS_AVAILABLE {
            return Err(Refusal::Unavailable.into());
        }
        let editor = Mutex::new(stopper.editor()?);
        Ok(Self(Arc::new(Shared { editor, programs: Programs::default(), _child: child })))
    }

    /// Starts to trace a child that is waiting to exec. Let it go on, and then call [`Helper::await_exec`].
    pub fn catch_exec(&self, pid: u32) -> Result<(), Error> {
        Ok(self.editor().catch_exec(pid, true)?)
    }

    /// Waits for the exec of a thread that was caught, and gives its process held before its first instruction, with
    /// the executable and the loader mapped. It is held until [`Process::release`], or for five seconds.
    ///
    /// Gives `None` if there was no exec in time, or if the program is set-uid, which is never traced.
    pub fn await_exec(&self, tid: u32, patience: Duration) -> Result<Option<Process>, Error> {
        let Some(pid) = self.editor().await_exec(tid, patience)? else { return Ok(None) };
        let process = Process::attach_with(self, pid).inspect_err(|_| self.editor().release(pid))?;
        Ok(Some(process.held()))
    }

    pub(crate) fn editor(&self) -> MutexGuard<'_, Editor> {
        self.0.editor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn programs(&self) -> &Programs {
        &self.0.programs
    }
}
