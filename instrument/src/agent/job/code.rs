//! The code that a process has mapped, and the modules that processes share.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_cpython::Build;
use whyslow_symbols::{AddressSpace, Location, Module, Registers, Script, Trace, Unwinder};

use super::files::{self, FileKey, Found, JustFound};
use super::generated::Listings;
use super::python::{Builds, Python};
use crate::agent::clock::{self, Ration};
use crate::agent::proc::{self, Mapping};
use crate::agent::raw::Notices;

const MOST_MODULES: usize = 512;
const MOST_PENDING: usize = 512;
const FIRST_STACK_BYTES: usize = 8 << 10;
/// A perf record must be under 64 KiB.
pub(crate) const MOST_STACK_BYTES: usize = 63 << 10;

#[derive(Clone, Default)]
pub(crate) struct Code {
    space: AddressSpace,
    /// Most short processes are never sampled, so their files are opened only when a stack needs them.
    pending: Vec<Mapping>,
    /// When the list of mappings was last known to be whole.
    listed_at: Option<Duration>,
    /// What `/proc` last listed, in order.
    listed: Arc<[Mapping]>,
    pub(super) python: Option<Box<Python>>,
    listings: Listings,
}

impl Code {
    /// The code of a process whose every mapping will be announced.
    pub(super) fn empty(at: Duration) -> Self {
        Self { listed_at: Some(at), ..Self::default() }
    }

    pub(super) fn add(&mut self, mapping: Mapping) {
        if self.pending.len() == MOST_PENDING {
            self.pending.clear();
            self.distrust();
        }
        self.pending.push(mapping);
    }

    /// That of a fork, which will list its generated code in files of its own.
    pub(super) fn inherited(&self) -> Self {
        Self { listings: Listings::default(), ..self.clone() }
    }

    pub(super) fn tell_of_nameless(&mut self, program: &str, notices: &mut Notices) {
        if self.listings.has_much_nameless() {
            let sentence = self.listings.limit(self.space.generated_mut(), program);
            notices.update("generated-code", sentence);
        }
    }

    pub(super) fn distrust(&mut self) {
        self.listed_at = None;
    }

    /// Whether the library that was listed at this address has been unloaded since.
    fn is_stale_at(&self, tid: u32, address: u64) -> bool {
        let listed = self.listed.get(self.listed.partition_point(|mapping| mapping.range.end <= address));
        listed.filter(|mapping| mapping.range.contains(&address)).is_some_and(|mapping| mapping.is_gone_from(tid))
    }

    pub(crate) fn locate_data(&self, address: u64) -> Option<Location> {
        self.space.locate_data(address)
    }

    pub(crate) fn address_of(&self, code: &Location) -> Option<u64> {
        self.space.address_of(code)
    }
}

/// Unwinds stacks of any process.
pub(crate) struct Tracer {
    unwinder: Unwinder,
    modules: FxHashMap<FileKey, Option<Arc<Module>>>,
    just_found: JustFound,
    vdso: Option<Arc<Module>>,
    builds: Builds,
    pub has_met_python: bool,
    relisting: Ration,
    /// For listings that turn out not to explain an unknown address. Those that do are as rare as new libraries.
    seeking: Ration,
    first_reading: Duration,
    /// How much of a stack to copy. It grows when stacks turn out to be deeper.
    pub stack_bytes: usize,
    pub unreadable: Option<String>,
}

impl Tracer {
    pub(crate) fn new() -> Self {
        Self {
            unwinder: Unwinder::default(),
            modules: FxHashMap::default(),
            just_found: JustFound::default(),
            vdso: None,
            builds: Builds::default(),
            has_met_python: false,
            relisting: Ration::new(0.001),
            seeking: Ration::new(0.001),
            first_reading: Duration::ZERO,
            stack_bytes: FIRST_STACK_BYTES,
            unreadable: None,
        }
    }

    pub(crate) fn take_first_reading_time(&mut self) -> Duration {
        std::mem::take(&mut self.first_reading) + self.unwinder.take_first_reading_time()
    }

    /// Does work that is done once for each file, which the budget does not count.
    pub(crate) fn read_first<T>(&mut self, read: impl FnOnce() -> T) -> T {
        let before = clock::thread_cpu_time();
        let result = read();
        self.first_reading += clock::thread_cpu_time().saturating_sub(before);
        result
    }

    pub(crate) fn file(tid: u32, mapping: &Mapping) -> Option<File> {
        files::find(tid, mapping)?.open().ok()
    }

    pub(crate) fn take_unknown_python(&mut self) -> Option<String> {
        self.builds.unknown.take()
    }

    /// `followed` says that the kernel announces the task's mappings; otherwise they are listed again now and then.
    pub(crate) fn trace(
        &mut self,
        code: &mut Code,
        (pid, tid): (u32, u32),
        followed: bool,
        (registers, stack): (Registers, &[u8]),
        script: Option<Script>,
    ) -> Trace {
        let age = code.listed_at.map(|at| clock::now().saturating_sub(at));
        match age {
            None => _ = relist(code, tid),
            Some(_) if !followed && code.is_stale_at(tid, registers.ip) => _ = relist(code, tid),
            Some(age) if !followed && age > Duration::from_millis(250) => {
                _ = self.relisting.spend(|| relist(code, tid))
            }
            Some(_) => {}
        }
        let mut trace = self.unwind(code, tid, registers, stack);
        let may_be_stale =
            trace.left_known_code() && age.is_some_and(|age| !followed || age > Duration::from_millis(100));
        if may_be_stale {
            let unspent = self.seeking;
            if self.seeking.spend(|| relist(code, tid)) == Some(true) {
                trace = self.unwind(code, tid, registers, stack);
            }
            if !trace.left_known_code() {
                self.seeking = unspent;
            }
        }
        if trace.has_generated_code() && code.listings.is_due() && code.listings.update(code.space.generated_mut(), pid)
        {
            trace = self.unwind(code, tid, registers, stack);
        }
        code.listings.note_sample(trace.starts_in_nameless_code().then_some(registers.ip));
        if let Some(python) = &code.python {
            trace = trace.run_by(python.interpreter.evaluator(), script);
        }
        if trace.needs_more_stack() && stack.len() + 512 >= self.stack_bytes {
            self.stack_bytes = (self.stack_bytes * 2).min(MOST_STACK_BYTES);
        }
        trace
    }

    fn unwind(&mut self, code: &mut Code, tid: u32, registers: Registers, stack: &[u8]) -> Trace {
        self.prepare(code, tid);
        self.unwinder.unwind(&code.space, registers, stack)
    }

    /// Opens the files that have been mapped since it was last called.
    pub(super) fn prepare(&mut self, code: &mut Code, tid: u32) {
        if code.listed_at.is_none() {
            relist(code, tid);
        }
        for mapping in std::mem::take(&mut code.pending) {
            let module = if code.listings.note_mapping(&mapping.path, tid) { None } else { self.module(tid, &mapping) };
            code.space.map(mapping.range, mapping.offset, module.clone());
            if let Some(module) = module.filter(|it| code.python.is_none() && Build::may_be_named(it.file_name())) {
                code.python = self.builds.python_in(&module, &code.space, tid).map(Box::new);
                self.has_met_python |= code.python.is_some();
            }
        }
    }

    pub(crate) fn module(&mut self, tid: u32, mapping: &Mapping) -> Option<Arc<Module>> {
        if mapping.path == Path::new("[vdso]") {
            self.vdso = self.vdso.take().or_else(own_vdso);
            return self.vdso.clone();
        }
        if mapping.inode == 0 {
            return None;
        }
        if let Some(module) = self.just_found.key_of(mapping, clock::now()).and_then(|key| self.modules.get(&key)) {
            return module.clone();
        }
        let name = mapping.path.to_string_lossy();
        let Some(found) = files::find(tid, mapping) else {
            if !name.starts_with("/memfd:") && !name.starts_with("/dev/") {
                self.unreadable.get_or_insert_with(|| format!("{name} has been deleted or replaced"));
            }
            return None;
        };
        let module = self.modules.get(&found.key).cloned().unwrap_or_else(|| self.open(&found, &name));
        self.just_found.note(mapping, found);
        module
    }

    fn open(&mut self, found: &Found, name: &str) -> Option<Arc<Module>> {
        if self.modules.len() >= MOST_MODULES {
            self.modules.retain(|_, module| module.as_ref().is_some_and(|module| Arc::strong_count(module) > 1));
        }
        let opened = self.read_first(|| {
            let file = found.open().map_err(|error| error.to_string())?;
            Module::open(file, name, &found.root).map_err(|error| error.to_string())
        });
        let module = opened.map_err(|error| self.unreadable = Some(format!("{name} could not be read ({error})"))).ok();
        self.modules.entry(found.key).or_insert(module.map(Arc::new)).clone()
    }
}

/// Replaces what is known of the mappings, unless the process has gone.
fn relist(code: &mut Code, tid: u32) -> bool {
    code.listed_at = Some(clock::now());
    let listed: Vec<_> = proc::code_mappings(&proc::read(format!("/proc/{tid}/maps")).unwrap_or_default()).collect();
    let is_alive = !listed.is_empty();
    if is_alive {
        (code.listed, code.pending) = (listed.as_slice().into(), listed);
    }
    is_alive
}

/// Every process of one kernel has the same vDSO, and ours can be read after the job's has gone.
fn own_vdso() -> Option<Arc<Module>> {
    let maps = proc::read("/proc/self/maps").ok()?;
    let range = proc::code_mappings(&maps).find(|mapping| mapping.path == Path::new("[vdso]"))?.range;
    let mut image = vec![0; range.end.checked_sub(range.start)? as usize];
    let image = proc::memory(std::process::id(), range.start, &mut image).to_vec();
    Module::from_memory("[vdso]", image).ok().map(Arc::new)
}
