//! A process, and the probes in it.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use whyslow_patch::{Action, IS_AVAILABLE, Layout, Log, LogCursor, Refusal, Totals};
use whyslow_tracer::editing::{self, Fault};
use whyslow_tracer::task;

use crate::arena::{Arena, Block};
use crate::function::{Function, FunctionKey};
use crate::gate::Gate;
use crate::{Error, Helper, Module, Point};

/// A probe of one [`Process`]. After its removal it can still be read, until the same probe is inserted again: that
/// takes over its id and its memory, and starts from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProbeId(pub(crate) usize);

pub(crate) struct Probe {
    pub(crate) point: Point,
    pub(crate) action: Action,
    pub(crate) shared: Block,
    pub(crate) scratch: u64,
    pub(crate) cursor: LogCursor,
    /// Threads wait here before they pass the point.
    pub(crate) gate: Option<Gate>,
}

impl Probe {
    pub(crate) fn layout(&self) -> Layout {
        Layout::of(&self.action)
    }

    fn copy(&self) -> Vec<u8> {
        self.shared.words().iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect()
    }
}

/// A process, until it ends or execs. Dropping this removes every probe.
///
/// A child that it forks inherits the probes that are in place, and adds to their totals. The removal of a function's
/// last probe reaches such children too. For any other change, attach to the child with the same [`Helper`]: its
/// probes then replace all that it inherited in their functions.
pub struct Process {
    pub(crate) helper: Helper,
    pub(crate) pid: u32,
    /// Bound to the program that ran when it was opened.
    memory: File,
    pub(crate) arena: Arena,
    pub(crate) probes: Vec<Probe>,
    pub(crate) functions: HashMap<FunctionKey, Function>,
    pub(crate) pause: Duration,
    is_held: bool,
}

impl Process {
    /// Forks a [`Helper`] for this process alone, so call it before starting any thread. Nothing is changed yet.
    pub fn attach(pid: u32) -> Result<Self, Error> {
        Self::attach_with(&Helper::spawn()?, pid)
    }

    /// The same with a helper that is already running.
    pub fn attach_with(helper: &Helper, pid: u32) -> Result<Self, Error> {
        if !IS_AVAILABLE {
            return Err(Refusal::Unavailable.into());
        }
        editing::check_safety(pid)?;
        Ok(Self {
            helper: helper.clone(),
            pid,
            memory: File::open(task::folder(pid)?.join("mem"))?,
            arena: Arena::default(),
            probes: Vec::new(),
            functions: HashMap::new(),
            pause: Duration::ZERO,
            is_held: false,
        })
    }

    pub(crate) fn held(mut self) -> Self {
        self.is_held = true;
        self
    }

    /// Lets a process that [`Helper::await_exec`] gave start to run.
    pub fn release(&mut self) {
        if std::mem::take(&mut self.is_held) {
            self.helper.editor().release(self.pid);
        }
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// False once it has ended or exec'd. Its forks may still be adding to its probes.
    pub fn is_running(&self) -> bool {
        // Nothing is mapped at zero, so the read fails while there is an address space and is empty afterwards.
        !matches!(self.memory.read_at(&mut [0], 0), Ok(0))
    }

    /// Whether `pid` is this process or a fork of it, has not exec'd, and has the probe in its code, with just
    /// the other probes that the function has now.
    pub fn is_in(&self, probe: ProbeId, pid: u32) -> bool {
        let function = self.probes.get(probe.0).and_then(|probe| self.functions.get(&FunctionKey::of(&probe.point)));
        self.is_shared_with(pid) && function.is_some_and(|function| function.has_in(probe, pid))
    }

    /// Whether `pid` is this process or was forked from it after the first insertion, and has not exec'd.
    pub fn is_shared_with(&self, pid: u32) -> bool {
        self.arena.marker.is_some_and(|marker| marker.is_in(pid))
    }

    /// What it has loaded now, with the executable first.
    pub fn modules(&self) -> Result<Vec<Module>, Error> {
        self.helper.programs().loaded_in(self.pid)
    }

    /// The entry of the first function, in any module, whose symbol or demangled name matches a glob.
    pub fn find(&self, name: &str) -> Result<Point, Error> {
        let modules = self.modules()?;
        modules.iter().find_map(|module| module.entries(name).into_iter().next()).ok_or_else(|| {
            let nearest = modules.iter().flat_map(|module| module.program.nearest_names(name)).take(5).collect();
            Error::NotFound { name: name.to_owned(), nearest }
        })
    }

    /// Puts one probe in.
    pub fn insert(&mut self, point: &Point, action: Action) -> Result<ProbeId, Error> {
        self.insert_all(&[(point.clone(), action)])?.pop().unwrap_or(Err(Error::Gone))
    }

    /// Puts many probes in with one pause, and gives an outcome for each. An error of the whole means that none went in.
    pub fn insert_all(&mut self, probes: &[(Point, Action)]) -> Result<Vec<Result<ProbeId, Error>>, Error> {
        self.add(probes, None)
    }

    /// All that a probe has gathered, in every thread and fork. It stops nothing, and works after the process's end.
    pub fn read(&self, probe: ProbeId) -> Totals {
        self.probes.get(probe.0).map(|probe| probe.layout().totals(&probe.copy())).unwrap_or_default()
    }

    /// What a probe has logged since this was last called.
    pub fn log(&mut self, probe: ProbeId) -> Log {
        let probe = self.probes.get_mut(probe.0).filter(|probe| !probe.action.logs.is_empty());
        probe.map(|probe| probe.layout().log(&probe.copy(), &mut probe.cursor)).unwrap_or_default()
    }

    /// Lets a probe with [`Action::is_armed`] fire once. It is not armed when it goes in.
    pub fn arm(&self, probe: ProbeId) {
        if let Some(probe) = self.probes.get(probe.0) {
            probe.shared.words()[Layout::ARMED / size_of::<u64>()].store(1, SeqCst);
        }
    }

    /// Why a probe only counts, though it was to time calls or log what they return.
    pub fn untimed(&self, probe: ProbeId) -> Option<&Refusal> {
        self.functions.get(&FunctionKey::of(&self.probes.get(probe.0)?.point))?.untimed()
    }

    /// Fills `bytes` from an address of the process, such as a variable's, without stopping it.
    pub fn read_memory(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        Ok(self.memory.read_exact_at(bytes, address)?)
    }

    /// Takes one probe out. With a function's last probe gone, its code is the original again, in forks too.
    pub fn remove(&mut self, probe: ProbeId) -> Result<(), Error> {
        self.remove_all(&[probe])
    }

    /// Takes many probes out together.
    pub fn remove_all(&mut self, probes: &[ProbeId]) -> Result<(), Error> {
        self.subtract(probes)
    }

    /// The longest for which the last insertion or removal held the process's threads at once.
    pub fn last_pause(&self) -> Duration {
        self.pause
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.probes.iter_mut().for_each(|probe| probe.gate = None);
        if let Some(marker) = self.arena.marker {
            // What cannot be taken out now, the helper tries again when it ends.
            let _: Result<(), Fault> = self.helper.editor().withdraw(marker, None);
        }
        self.release();
    }
}
