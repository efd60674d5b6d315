//! From a [`Trace`] to a [`Stack`] of named functions, files and lines.

mod demangle;
mod dwarf;
mod hosted;
mod library;
mod loops;
mod mpi;
mod names;
mod runtime;

use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{Frame, Function, Limit, Loop, NAMELESS_CODE, Stack};

pub(crate) use self::demangle::demangle;
use self::library::Library;
pub use self::loops::{Lines, LoopFinder, Position};
use self::mpi::{Descent, Verdict};
pub use self::mpi::{is_mpi_interface, is_mpi_library, mpi_name};
pub(crate) use self::names::{links_fortran, symbol_tables};
pub(crate) use self::runtime::is_runtime_library;
use crate::cache::Cache;
use crate::elf::Slot;
use crate::space::Key;
use crate::unwind::Site;
use crate::{Location, Module, Trace, first_reading, machine};

/// A real function and those inlined into it, outermost first.
type Frames = Arc<[Arc<Frame>]>;

#[derive(Default)]
pub struct Namer {
    library: Library,
    /// Weighed in frames, as are the next two.
    stacks: Cache<Trace, Arc<Stack>, 100_000>,
    sites: Cache<Key, Frames, 50_000>,
    runtime_calls: Cache<(Key, Key), Frames, 25_000>,
    frames: Cache<Arc<Frame>, Arc<Frame>, 28_000>,
    functions: Cache<Arc<Function>, Arc<Function>, 14_000>,
    loop_finder: Option<Box<dyn LoopFinder>>,
    loops: Cache<Key, Arc<[Loop]>, 50_000>,
}

impl Namer {
    /// A namer whose stacks know the loops of their own frames.
    pub fn with_loops(finder: impl LoopFinder + 'static) -> Self {
        Self { loop_finder: Some(Box::new(finder)), ..Self::default() }
    }

    pub fn lines<'a>(&'a mut self, module: &'a Module) -> Lines<'a> {
        Lines { module, names: self.library.names(module) }
    }

    pub fn stack(&mut self, trace: &Trace) -> Arc<Stack> {
        if let Some(stack) = self.stacks.get(trace) {
            return stack;
        }
        let (evaluator, script) = trace.script.as_deref().map(|(evaluator, script)| (evaluator, script)).unzip();
        let scripted = script.iter().flat_map(|script| &script.frames);
        let mut frames: Vec<_> = scripted.map(|frame| self.share(Frame::clone(frame))).collect();
        let sites = trace.sites.iter().rev();
        let plumbing = evaluator.map_or(0, |evaluator| hosted::plumbing(sites.clone().map(Site::location), evaluator));
        let (mut caller, mut in_allocator, mut own) = (None, false, None);
        let (mut descent, mut is_hosted) = (Descent::default(), script.is_some());
        for (depth, site) in sites.enumerate() {
            let called = match site {
                _ if depth < plumbing => Frames::default(),
                Site::Running(location) | Site::Calling(location) => {
                    let called = self.called_frames(caller, location);
                    let is_installed = is_hosted && hosted::is_installed(&location.module, evaluator);
                    if is_installed { self.as_runtime(&called) } else { called }
                }
                Site::Generated(frame) => {
                    is_hosted = true;
                    [self.share(Frame::clone(frame))].into()
                }
                Site::Anonymous => [self.bare_frame(NAMELESS_CODE.to_owned(), NAMELESS_CODE, script.is_some())].into(),
            };
            for frame in called.iter() {
                let frame = match descent.enter(&frame.function) {
                    Verdict::Keep => frame,
                    Verdict::Drop => continue,
                    Verdict::Runtime(name) => &self.bare_frame(name, &frame.function.module, true),
                };
                let Function { name, runtime, .. } = &*frame.function;
                // The private functions of an allocator that is linked in would pass for the user's.
                frames.extend((*runtime || !in_allocator).then(|| frame.clone()));
                if !*runtime && !in_allocator {
                    own = site.location().map(|location| (location, frame.clone()));
                }
                in_allocator |= *runtime && runtime::is_allocator(name);
            }
            caller = if let Site::Calling(location) = site { Some(location) } else { None };
            // A signal handler can run on top of anything.
            in_allocator &= caller.is_some();
        }
        if let Some(Site::Running(Location { module, address })) = trace.sites.first()
            && module.spins_at(*address)
        {
            frames.push(self.bare_frame(machine::SPIN_HINT.to_owned(), module.path(), true));
        }
        trace.sites.iter().filter_map(Site::location).for_each(|location| self.library.note_problem(&location.module));
        // The key and the stack's own header weigh too.
        let weight = frames.len() + trace.sites.len() + 8;
        let loops = own.and_then(|(location, frame)| self.loops_at(location, &frame));
        let stack = Stack::new(frames, trace.is_truncated()).in_loops(loops.as_deref().unwrap_or_default());
        self.stacks.insert(trace.clone(), Arc::new(stack), weight)
    }

    fn loops_at(&mut self, location: &Location, own: &Frame) -> Option<Arc<[Loop]>> {
        let Location { module, address } = location;
        let finder = self.loop_finder.as_mut().filter(|_| own.line.is_some())?;
        Some(self.loops.get_or_insert_with(location.key(), || {
            finder.loops_at(module, *address, own, &mut Lines { module, names: self.library.names(module) }).into()
        }))
    }

    /// The global variable at `location`, with the offset if it is inside one.
    pub fn data_symbol(&mut self, location: &Location) -> Option<String> {
        self.library.names(&location.module).data_symbol(&location.module, location.address)
    }

    /// The CPU time that this thread has spent loading tables since it last asked, here or of an unwinder.
    pub fn take_first_reading_time(&mut self) -> Duration {
        first_reading::take()
    }

    /// Each module that could not be read in full, once.
    pub fn take_problems(&mut self) -> Vec<Limit> {
        std::mem::take(&mut self.library.problems)
    }

    /// None for a PLT stub, whose time goes to its caller.
    fn frames_at(&mut self, location: &Location) -> Frames {
        let known = self.sites.get(&location.key());
        known.unwrap_or_else(|| first_reading::timed_if(self.sites.misses_are_new(), || self.read_frames(location)))
    }

    fn read_frames(&mut self, location: &Location) -> Frames {
        let Location { module, address } = location;
        if module.elf.is_stub(*address) {
            return self.sites.insert(location.key(), Frames::default(), 1);
        }
        let names = self.library.names(module);
        let like = location.at(names.representative(module, *address)).key();
        let frames = match self.sites.get(&like) {
            Some(frames) => frames,
            None => {
                let frames: Frames =
                    names.positions(module, *address).into_iter().map(|each| self.share(each.frame)).collect();
                self.sites.insert(like, frames.clone(), frames.len())
            }
        };
        self.sites.insert(location.key(), frames, 1)
    }

    fn called_frames(&mut self, call_site: Option<&Location>, location: &Location) -> Frames {
        let frames = self.frames_at(location);
        let is_runtime = frames.first().is_some_and(|frame| frame.function.runtime);
        let Some(call_site) = call_site.filter(|_| is_runtime) else { return frames };
        let key = (call_site.key(), location.key());
        self.runtime_calls.get(&key).unwrap_or_else(|| {
            let is_first = self.runtime_calls.misses_are_new();
            let frames =
                first_reading::timed_if(is_first, || self.as_called(call_site, location, &frames)).unwrap_or(frames);
            self.runtime_calls.insert(key, frames.clone(), frames.len())
        })
    }

    /// Puts back what the caller called, where a tail call or an IFUNC has taken it off the stack: `strcspn` is
    /// found running as a nameless variant, and a function that ends by calling it is not found at all.
    fn as_called(&mut self, call_site: &Location, location: &Location, frames: &[Arc<Frame>]) -> Option<Frames> {
        let module = &call_site.module;
        let running = &frames.first()?.function;
        let mut restored = Vec::new();
        let mut target = module.callee(call_site.address.wrapping_add(1));
        if let Some(Slot::Local(start)) = target {
            let function = self.frames_at(&call_site.at(start)).first()?.function.clone();
            if function.name == running.name || (function.runtime && !function.is_named()) {
                return None;
            }
            // With one way out, that is the line it had reached and the call that it made.
            match module.tail_calls(start)?.as_slice() {
                [] => return None,
                [(jump, onward)] => {
                    restored.extend_from_slice(&self.frames_at(&call_site.at(*jump)));
                    target = onward.clone();
                }
                _ => restored.push(self.share(Frame { function, file: None, line: None })),
            }
        }
        let called = target.and_then(|target| self.runtime_entry(call_site, target, location));
        let called = called.filter(|name| *name != running.name);
        let is_replaced = called.is_some() && !running.is_named();
        restored.extend(called.map(|name| self.bare_frame(name, location.module.path(), true)));
        restored.extend_from_slice(&frames[usize::from(is_replaced)..]);
        Some(restored.into())
    }

    /// The name of `target`, if that is a way into the runtime that is running at `location`.
    fn runtime_entry(&mut self, call_site: &Location, target: Slot, location: &Location) -> Option<String> {
        match target {
            Slot::Import(symbol) => {
                let name = demangle(&symbol, false);
                let is_exported = location.module.exports().addresses(&symbol).next().is_some();
                let is_runtime = is_exported && location.module.is_runtime;
                (is_runtime || runtime::is_runtime_function(&name, None)).then_some(name)
            }
            // A resolver carries the name of the function that it chooses a variant of.
            Slot::ChosenBy(resolver) => {
                let function = self.frames_at(&call_site.at(resolver)).first()?.function.clone();
                function.is_named().then(|| function.name.clone())
            }
            Slot::Local(_) => None,
        }
    }

    fn as_runtime(&mut self, frames: &[Arc<Frame>]) -> Frames {
        frames.iter().map(|frame| self.bare_frame(frame.function.name.clone(), &frame.function.module, true)).collect()
    }

    fn bare_frame(&mut self, name: String, module: &str, runtime: bool) -> Arc<Frame> {
        let function = Arc::new(Function { name, module: module.to_owned(), runtime });
        self.share(Frame { function, file: None, line: None })
    }

    /// Makes equal frames and functions the same allocation, so that comparing them is mostly comparing pointers.
    fn share(&mut self, frame: Frame) -> Arc<Frame> {
        let function = self.functions.get_or_insert_with(frame.function.clone(), || frame.function);
        let frame = Arc::new(Frame { function, file: frame.file, line: frame.line });
        self.frames.get_or_insert_with(frame.clone(), || frame)
    }
}
