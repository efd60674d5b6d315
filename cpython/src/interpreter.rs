//! The threads, frames and lock of the interpreter in one process.

use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_symbols::{Evaluator, Script};

use crate::code::{Code, Header};
use crate::layout::{Layout, NEXT_THREAD, OBJECT_TYPE, THREADS_INTERPRETER};
use crate::memory::{Memory, Pages};
use crate::{Build, ownership};

const MOST_FRAMES: usize = 256;
const MOST_THREADS: usize = 4096;
const MOST_INTERPRETERS: usize = 64;
const MOST_CODE_BYTES: usize = 1 << 19;
/// The pause before threads are listed again, for each that there was.
const PAUSE_A_THREAD: Duration = Duration::from_micros(500);
/// From this on, an owner is the interpreter itself.
const FIRST_INTERNAL_OWNER: u8 = 3;
/// From 3.14, a reference to code has flags in these bits.
const TAG_BITS: u64 = 3;

// The GIL is a switching interval, its last holder and a flag, and then what threads wait on.
const GIL_HOLDER: u64 = 8;
const GIL_IS_LOCKED: u64 = 16;
const GIL_FUTEXES: Range<u64> = 32..208;

#[derive(Clone, Debug)]
pub struct Interpreter {
    evaluator: Evaluator,
    layout: Layout,
    runtime: Range<u64>,
    code_type: u64,
    /// Each thread's id and the address of its state. A thread has a state in each subinterpreter that it has entered.
    threads: Vec<(u32, u64)>,
    list_again_at: Duration,
    codes: FxHashMap<Header, Arc<Code>>,
    code_bytes: usize,
    gil: Option<u64>,
}

impl Interpreter {
    /// `bias` is what the process adds to the file's addresses.
    pub fn new(build: &Build, bias: u64) -> Self {
        Self {
            evaluator: build.evaluator.clone(),
            layout: build.layout,
            runtime: build.runtime.start.wrapping_add(bias)..build.runtime.end.wrapping_add(bias),
            code_type: build.code_type.wrapping_add(bias),
            threads: Vec::new(),
            list_again_at: Duration::ZERO,
            codes: FxHashMap::default(),
            code_bytes: 0,
            gil: None,
        }
    }

    pub fn evaluator(&self) -> &Evaluator {
        &self.evaluator
    }

    /// The frames of a thread, if it has any and they held still. Thread ids are as the process itself sees them.
    pub fn script(&mut self, memory: &dyn Memory, tid: u32, now: Duration) -> Option<Script> {
        let read = |this: &mut Self| {
            let states: Vec<u64> = this.threads.iter().filter(|(id, _)| *id == tid).map(|(_, state)| *state).collect();
            states.into_iter().find_map(|state| this.walk(&mut Pages::new(memory), state))
        };
        read(self).or_else(|| {
            self.list_threads(memory, now);
            read(self)
        })
    }

    fn list_threads(&mut self, memory: &dyn Memory, now: Duration) {
        if now < self.list_again_at {
            return;
        }
        let (mut pages, layout) = (Pages::new(memory), self.layout);
        let mut list = |first: (u64, u64), next: u64, most: usize| -> Vec<u64> {
            let first = pages.word(first.0, first.1);
            successors(first, |at| pages.word(*at, next)).take_while(|at| *at != 0).take(most).collect()
        };
        let mut states = Vec::new();
        for at in list((self.runtime.start, layout.first_interpreter), layout.next_interpreter, MOST_INTERPRETERS) {
            let own = list((at, layout.first_thread), NEXT_THREAD, MOST_THREADS - states.len());
            states.extend(own.into_iter().map(|state| (at, state)));
        }
        let identify = |(interpreter, state)| {
            // A look of its own, as thousands of threads would hold too many pages.
            let mut pages = Pages::new(memory);
            pages.word(state, THREADS_INTERPRETER).filter(|own| *own == interpreter)?;
            let pthread = pages.word(state, layout.thread_id)?;
            Some((tid_of(&mut pages, pthread)?, state))
        };
        self.list_again_at = now + PAUSE_A_THREAD * (states.len() as u32 + 1);
        self.threads = states.into_iter().filter_map(identify).collect();
    }

    fn walk(&mut self, pages: &mut Pages, state: u64) -> Option<Script> {
        let layout = self.layout;
        let mut frame = layout.current_frame.iter().try_fold(state, |at, offset| pages.word(at, *offset))?;
        let mut calls = Vec::new();
        for _ in 0..MOST_FRAMES {
            if frame == 0 {
                break;
            }
            let owner = layout.frame.owner.and_then(|offset| pages.field(frame, offset));
            if owner.is_none_or(|[owner]| owner < FIRST_INTERNAL_OWNER) {
                calls.extend(Some(self.call(pages, frame)?).filter(|(code, _)| !code.is_shim()));
            }
            frame = pages.word(frame, layout.frame.caller)?;
        }
        calls.reverse();
        let are_own = ownership::are_own(&calls.iter().map(|(code, _)| &code.origin).collect::<Vec<_>>());
        let frames = calls.iter().zip(are_own).map(|((code, offset), is_own)| code.frame(*offset, is_own)).collect();
        (!calls.is_empty()).then_some(Script { frames, is_truncated: frame != 0 })
    }

    /// A frame's code, and how many bytes into it the frame has got.
    fn call(&mut self, pages: &mut Pages, frame: u64) -> Option<(Arc<Code>, Option<u64>)> {
        let layout = self.layout;
        let code = pages.word(frame, layout.frame.code)? & !TAG_BITS;
        pages.word(code, OBJECT_TYPE).filter(|kind| *kind == self.code_type)?;
        let offset = match layout.code.instructions {
            Some(start) => pages.word(frame, layout.frame.instruction)?.checked_sub(code.wrapping_add(start)),
            None => {
                let unit = if layout.minor < 10 { 1 } else { 2 };
                u64::try_from(pages.int(frame, layout.frame.instruction)?).ok().map(|index| index * unit)
            }
        };
        let header = Header::read(pages, &layout, code)?;
        if !self.codes.contains_key(&header) {
            if self.code_bytes > MOST_CODE_BYTES {
                (self.codes, self.code_bytes) = Default::default();
            }
            let code = Code::read(pages, &layout, header)?;
            self.code_bytes += code.size();
            self.codes.insert(header, Arc::new(code));
        }
        Some((self.codes[&header].clone(), offset))
    }

    /// Whether a futex is part of the GIL. That moves about in the runtime's state, so it is known by what it holds.
    pub fn is_gil(&mut self, memory: &dyn Memory, futex: u64, now: Duration) -> bool {
        if self.gil.is_none() && self.runtime.contains(&futex) {
            self.list_threads(memory, now);
            let mut pages = Pages::new(memory);
            let mut starts = GIL_FUTEXES.step_by(8).map(|offset| (futex & !7).wrapping_sub(offset));
            self.gil = starts.find(|&start| {
                pages.word(start, 0).is_some_and(|microseconds| microseconds < 1 << 32)
                    && pages.word(start, GIL_HOLDER).and_then(|state| self.thread_with(state)).is_some()
                    && matches!(pages.int(start, GIL_IS_LOCKED), Some(0 | 1))
            });
        }
        self.gil.is_some_and(|gil| GIL_FUTEXES.contains(&futex.wrapping_sub(gil)))
    }

    pub fn gil_holder(&mut self, memory: &dyn Memory, now: Duration) -> Option<u32> {
        let (mut pages, gil) = (Pages::new(memory), self.gil?);
        pages.int(gil, GIL_IS_LOCKED).filter(|is_locked| *is_locked == 1)?;
        let state = pages.word(gil, GIL_HOLDER)?;
        if self.thread_with(state).is_none() {
            self.list_threads(memory, now);
        }
        self.thread_with(state)
    }

    fn thread_with(&self, state: u64) -> Option<u32> {
        self.threads.iter().find(|(_, own)| *own == state).map(|(tid, _)| *tid)
    }
}

/// Python's own record of a thread's id is missing before 3.11, and can be stale after a fork. The C library's is not.
fn tid_of(pages: &mut Pages, pthread: u64) -> Option<u32> {
    const GLIBC_SELF: u64 = 16;
    const GLIBC_TID: u64 = 720;
    const MUSL_TID: u64 = 48;
    // In musl that word is a link in a ring of threads, which a lone thread also has to itself.
    let glibc =
        pages.word(pthread, GLIBC_SELF) == Some(pthread) && pages.word(pthread, GLIBC_SELF + 8) != Some(pthread);
    pages.int(pthread, if glibc { GLIBC_TID } else { MUSL_TID })?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use whyslow_symbols::Module;

    use super::*;
    use crate::layout::LAYOUTS;

    const START: u64 = 0x10_000;

    struct Heap(Vec<u8>);

    impl Memory for Heap {
        fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
            let bytes = self.0.get(address.wrapping_sub(START) as usize..).and_then(|rest| rest.get(..buffer.len()));
            bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
        }
    }

    /// Most words are pointers to one of a few places, so that walks get far, and meet cycles and absurd lengths.
    #[test]
    fn memory_in_any_state_gives_a_bounded_stack_or_none() {
        let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
        let evaluator = Evaluator::new(Arc::new(Module::open(file, "python", "/".as_ref()).unwrap()), 0..1);
        let (mut random, mut stacks) = (fastrand::Rng::with_seed(3), 0);
        for round in 0..2000 {
            let mut word = || match random.u8(..16) {
                0 => random.u64(..),
                1..4 => [0, 1, 0x64][random.usize(..3)],
                _ => START + 8 * random.u64(..2),
            };
            let heap = Heap((0..1024).flat_map(|_| word().to_le_bytes()).collect());
            let layout = LAYOUTS[round % LAYOUTS.len()];
            let build = Build { evaluator: evaluator.clone(), layout, runtime: START..2 * START, code_type: START };
            let mut python = Interpreter::new(&build, 0);
            python.is_gil(&heap, START + 64, Duration::ZERO);
            python.gil_holder(&heap, Duration::ZERO);
            assert!(python.threads.len() <= MOST_THREADS);
            for state in (START..).step_by(8).take(16) {
                let script = python.walk(&mut Pages::new(&heap), state);
                stacks += script.inspect(|script| assert!(script.frames.len() <= MOST_FRAMES)).iter().count();
            }
        }
        assert!(stacks > 0);
    }
}
