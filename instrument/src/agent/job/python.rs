//! The Python interpreter of a process, if it has one.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_cpython::{Build, Interpreter, Memory};
use whyslow_symbols::{AddressSpace, Module, Script};

use super::Job;
use crate::agent::{clock, proc};

/// Python's frames are not on the stack that a sample copies, so they are read afterwards, but no later than this.
const FRESH: Duration = Duration::from_millis(1);
const MOST_BUILDS: usize = 16;

struct Remote(u32);

impl Memory for Remote {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let wanted = buffer.len();
        proc::memory(self.0, address, buffer).len() == wanted
    }
}

#[derive(Clone)]
pub(super) struct Python {
    pub interpreter: Interpreter,
    /// In a pid namespace of its own, where its threads have other ids.
    is_nested: bool,
}

/// The files that have been examined for an interpreter.
#[derive(Default)]
pub(super) struct Builds {
    known: FxHashMap<Arc<Module>, Option<Build>>,
    /// One that cannot be read.
    pub unknown: Option<String>,
}

impl Builds {
    /// `module` has just been mapped into `space`.
    pub(super) fn python_in(&mut self, module: &Arc<Module>, space: &AddressSpace, tid: u32) -> Option<Python> {
        if self.known.len() == MOST_BUILDS {
            self.known.clear();
        }
        let examine = || Build::of(module)?.map_err(|version| self.unknown = Some(version)).ok();
        let build = self.known.entry(module.clone()).or_insert_with(examine).as_ref()?;
        let start = build.evaluator.start();
        let interpreter = Interpreter::new(build, space.address_of(&start)?.wrapping_sub(start.address));
        Some(Python { interpreter, is_nested: proc::innermost_id(tid).is_some_and(|inner| inner != tid) })
    }
}

impl Job {
    fn python_of(&mut self, tid: u32) -> Option<&mut Python> {
        let task = self.tasks.get(&tid)?;
        let code = &mut self.processes.get_mut(&task.thread.pid)?.code;
        self.tracer.prepare(code, tid);
        code.python.as_deref_mut()
    }

    pub(crate) fn runs_python(&self) -> bool {
        self.tracer.has_met_python && self.processes.values().any(|process| process.code.python.is_some())
    }

    /// The thread's Python frames at this instant.
    pub(crate) fn script(&mut self, tid: u32) -> Option<Script> {
        let python = self.python_of(tid)?;
        let inner_tid = if python.is_nested { proc::innermost_id(tid)? } else { tid };
        python.interpreter.script(&Remote(tid), inner_tid, clock::now())
    }

    /// Those of a thread that was running `at` a recent instant. If it has blocked since, they would be its wait's.
    pub(crate) fn running_script(&mut self, tid: u32, at: Duration) -> Option<Script> {
        self.python_of(tid).filter(|_| clock::now() < at + FRESH)?;
        let script = self.script(tid)?;
        self.tasks.get_mut(&tid)?.is_running().then_some(script)
    }

    pub(crate) fn is_gil(&mut self, tid: u32, futex: u64) -> bool {
        self.python_of(tid).is_some_and(|python| python.interpreter.is_gil(&Remote(tid), futex, clock::now()))
    }

    /// The thread that holds the GIL that `tid` waits for.
    pub(crate) fn gil_holder(&mut self, tid: u32) -> Option<u32> {
        let python = self.python_of(tid).filter(|python| !python.is_nested)?;
        python.interpreter.gil_holder(&Remote(tid), clock::now()).filter(|holder| *holder != tid)
    }
}
