//! Gates, which show a later exec or `dlopen` in time with no tracer attached.
//!
//! A thread that comes to a gate puts its id in a free slot, rings the bell, and sleeps on the slot until it is cleared.
//! One that waits in vain props the gate open, so a whyslow that has been stopped or killed delays the job only once.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::Duration;

use iced_x86::IcedError;
use iced_x86::code_asm::{self as asm, CodeAssembler, dword_ptr, ptr};
use whyslow_patch::{Action, Refusal};
use whyslow_tracer::editing::Patch;

use crate::arena::Block;
use crate::{Error, Helper, Process, sys};

pub(crate) const SHARED_BYTES: usize = 256;
pub(crate) const CODE_BYTES: usize = 256;
/// Indices of 32-bit words.
const IS_SHUT: usize = 0;
const BELL: usize = 1;
const FIRST_SLOT: usize = 2;
const PATIENCE_S: i32 = 2;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;

/// What a thread can be made to wait at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// It is about to call the C library's `execve`.
    Exec,
    /// The loader is about to change the set of libraries, or has, and has run none of a new one's constructors.
    Libraries,
}

/// A thread that waits at a gate, in the process or in a fork of it. It goes on when this is dropped, or after two
/// seconds.
pub struct Arrival {
    /// What it waits at.
    pub event: Event,
    /// The thread's id.
    pub tid: u32,
    block: Block,
    slot: usize,
}

impl Arrival {
    /// For [`Event::Exec`]: lets the thread go on, and then does as [`Helper::await_exec`] does.
    pub fn follow_exec(self, helper: &Helper, patience: Duration) -> Result<Option<Process>, Error> {
        let tid = self.tid;
        helper.editor().catch_exec(tid, false)?;
        drop(self);
        helper.await_exec(tid, patience)
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        let slot = &self.block.half_words()[self.slot];
        let _ = slot.compare_exchange(self.tid, 0, SeqCst, SeqCst);
        sys::wake(slot);
    }
}

impl Process {
    /// Makes threads wait at an event until they have been taken by [`Process::arrivals`] and dropped. `on_arrival` is
    /// called from a thread of its own when there may be one. Forks inherit the gate.
    ///
    /// Gives [`Error::NotFound`] while the C library is not loaded, and for a program that has no loader.
    pub fn watch(&mut self, event: Event, on_arrival: impl Fn() + Send + 'static) -> Result<(), Error> {
        let name = match event {
            Event::Exec => "execve",
            Event::Libraries => "_dl_debug_state",
        };
        // Analysing every library to find these would be slow.
        let modules = self.modules()?;
        let is_runtime = |name: &str| ["libc.", "libc-", "ld-"].iter().any(|start| name.starts_with(start));
        let runtimes =
            modules.iter().filter(|it| it.path().file_name().is_some_and(|it| is_runtime(&it.to_string_lossy())));
        let point = (runtimes.chain(modules.first().filter(|_| modules.len() == 1)))
            .find_map(|module| module.remembered_entry(name))
            .ok_or_else(|| Error::NotFound { name: name.to_owned(), nearest: Vec::new() })?;
        let make = |block| Gate { event, block, is_dropped: Arc::default() };
        let id = self.add(&[(point, Action::default())], Some(&make))?.pop().unwrap_or(Err(Error::Gone))?;
        self.probes[id.0].gate.as_ref().ok_or(Error::Gone)?.shut(on_arrival)
    }

    /// The threads that are waiting now. One that is still waiting is given again by the next call.
    pub fn arrivals(&self) -> Vec<Arrival> {
        let waiting = self.probes.iter().filter_map(|probe| probe.gate.as_ref()).flat_map(Gate::arrivals);
        // An id from another pid namespace names some other process here.
        waiting.filter(|arrival| self.is_shared_with(arrival.tid)).collect()
    }
}

pub(crate) struct Gate {
    event: Event,
    block: Block,
    is_dropped: Arc<AtomicBool>,
}

impl Gate {
    fn word(&self, index: usize) -> &AtomicU32 {
        &self.block.half_words()[index]
    }

    fn shut(&self, on_arrival: impl Fn() + Send + 'static) -> Result<(), Error> {
        let (block, is_dropped) = (self.block.clone(), Arc::clone(&self.is_dropped));
        let listen = move || {
            let (bell, mut heard) = (&block.half_words()[BELL], 0);
            while !is_dropped.load(SeqCst) {
                match bell.load(SeqCst) {
                    rung if rung == heard => sys::wait(bell, heard, Duration::from_secs(60)),
                    rung => {
                        heard = rung;
                        on_arrival();
                    }
                }
            }
        };
        thread::Builder::new().name("gate".into()).spawn(listen)?;
        self.word(IS_SHUT).store(1, SeqCst);
        Ok(())
    }

    fn arrivals(&self) -> Vec<Arrival> {
        self.word(IS_SHUT).store(1, SeqCst);
        self.waiting()
    }

    fn waiting(&self) -> Vec<Arrival> {
        let slots = self.block.half_words().iter().map(|word| word.load(SeqCst)).enumerate().skip(FIRST_SLOT);
        let arrival = |(slot, tid)| Arrival { event: self.event, tid, block: self.block.clone(), slot };
        slots.filter(|&(_, tid)| tid != 0).map(arrival).collect()
    }

    /// Leads the jump at the function's entry through the gate, which goes after the trampoline.
    pub(crate) fn put_before(&self, patch: &mut Patch, code: &mut Vec<u8>) -> Result<(), Refusal> {
        let no_jump = Refusal::TooShort(patch.function);
        let entry = patch.edits.iter().filter(|edit| edit.address >= patch.function).min_by_key(|edit| edit.address);
        let entry = entry.ok_or(no_jump.clone())?;
        let address = match entry.replacement[..] {
            [SHORT_JUMP, offset, ..] => (entry.address + 2).wrapping_add_signed(offset.cast_signed().into()),
            _ => entry.address,
        };
        let jump = patch.edits.iter_mut().find(|edit| edit.address == address).ok_or(no_jump.clone())?;
        let Some([JUMP, offset @ ..]) = jump.replacement.first_chunk_mut::<5>() else { return Err(no_jump) };
        let (after_jump, start) = (address + 5, patch.trampoline.end);
        let target = after_jump.wrapping_add_signed(i32::from_le_bytes(*offset).into());
        *offset = i32::try_from(start.wrapping_sub(after_jump).cast_signed()).map_err(|_| no_jump)?.to_le_bytes();
        code.extend(assemble(self.block.address, start, target)?);
        patch.trampoline.end = patch.trampoline.start + code.len() as u64;
        Ok(())
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.word(IS_SHUT).store(0, SeqCst);
        drop(self.waiting());
        self.is_dropped.store(true, SeqCst);
        self.word(BELL).fetch_add(1, SeqCst);
        sys::wake(self.word(BELL));
    }
}

/// Keeps every register and the flags.
fn assemble(shared: u64, address: u64, next: u64) -> Result<Vec<u8>, IcedError> {
    use asm::{eax, edx, esi, r8, r9d, r10, r11, rax, rcx, rdi, rdx, rsi, rsp};
    const SYS_GETTID: i32 = 186;
    const SYS_FUTEX: i32 = 202;
    const FUTEX_WAIT: i32 = 0;
    const FUTEX_WAKE: i32 = 1;
    const ETIMEDOUT: i32 = 110;
    const RED_ZONE: i32 = 128;
    let saved = [rax, rcx, rdx, rsi, rdi, r8, asm::r9, r10, r11];
    let word = |index: usize| r8 + 4 * index as i32;
    let mut code = CodeAssembler::new(64)?;
    let [mut search, mut found, mut sleep, mut give_up, mut leave] = [(); 5].map(|()| code.create_label());

    code.lea(rsp, ptr(rsp - RED_ZONE))?;
    code.pushfq()?;
    saved.iter().try_for_each(|&register| code.push(register))?;
    code.push(0)?;
    code.push(PATIENCE_S)?;
    code.mov(r8, shared)?;
    code.cmp(dword_ptr(word(IS_SHUT)), 0)?;
    code.je(leave)?;
    code.mov(eax, SYS_GETTID)?;
    code.syscall()?;
    code.mov(r9d, eax)?;
    code.lea(r10, ptr(word(SHARED_BYTES / 4)))?;

    code.set_label(&mut search)?;
    code.sub(r10, 4)?;
    code.xor(eax, eax)?;
    code.lock().cmpxchg(dword_ptr(r10), r9d)?;
    code.je(found)?;
    code.lea(rax, ptr(word(FIRST_SLOT)))?;
    code.cmp(r10, rax)?;
    code.jne(search)?;
    code.jmp(leave)?;

    code.set_label(&mut found)?;
    code.lea(rdi, ptr(word(BELL)))?;
    code.lock().inc(dword_ptr(rdi))?;
    code.mov(esi, FUTEX_WAKE)?;
    code.mov(edx, 1)?;
    code.mov(eax, SYS_FUTEX)?;
    code.syscall()?;
    code.mov(rdi, r10)?;
    code.mov(r10, rsp)?;
    code.mov(esi, FUTEX_WAIT)?;
    code.mov(edx, r9d)?;

    // Signals can end each sleep early, so their number is bounded too.
    code.mov(r9d, 1000)?;
    code.set_label(&mut sleep)?;
    code.cmp(dword_ptr(word(IS_SHUT)), 0)?;
    code.je(give_up)?;
    code.mov(eax, SYS_FUTEX)?;
    code.syscall()?;
    code.cmp(dword_ptr(rdi), edx)?;
    code.jne(leave)?;
    code.cmp(eax, -ETIMEDOUT)?;
    code.je(give_up)?;
    code.dec(r9d)?;
    code.jnz(sleep)?;

    code.set_label(&mut give_up)?;
    code.mov(dword_ptr(word(IS_SHUT)), 0)?;
    code.mov(dword_ptr(rdi), 0)?;

    code.set_label(&mut leave)?;
    code.add(rsp, 16)?;
    saved.iter().rev().try_for_each(|&register| code.pop(register))?;
    code.popfq()?;
    code.lea(rsp, ptr(rsp + RED_ZONE))?;
    code.jmp(next)?;
    code.assemble(address)
}
