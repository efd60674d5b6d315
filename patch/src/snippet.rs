//! The code that a probe runs. It leaves every register, the flags and the red zone as it found them.

use iced_x86::code_asm::*;

use crate::layout::{FIRST_SHARD, LOG_HEAD, MIXER, RING_ENTRIES, SHARDS, TABLE_BITS, record, shard};
use crate::{Action, Layout, Memory, Timing, Value};

type Emitted = Result<(), IcedError>;

const RED_ZONE: i32 = 128;
/// Pushed after rax and the flags. Counting needs only the first.
const SAVED: [AsmRegister64; 4] = [rcx, rdx, rsi, rdi];
/// From the stack pointer, once all of [`SAVED`] is pushed.
const SAVED_RAX: i32 = 8 * (SAVED.len() as i32 + 1);
const PROGRAM_STACK: i32 = SAVED_RAX + 8 + RED_ZONE;

/// One probe in one process.
pub(crate) struct Snippet<'a> {
    pub(crate) code: &'a mut CodeAssembler,
    pub(crate) action: &'a Action,
    pub(crate) memory: Memory,
    pub(crate) bias: u64,
}

impl Snippet<'_> {
    /// Counts and logs. If it `starts_call`, it also notes the time for [`Self::finish`].
    pub(crate) fn fire(&mut self, is_at_return: bool, starts_call: bool) -> Emitted {
        let saved = if starts_call || !self.action.logs.is_empty() { &SAVED[..] } else { &SAVED[..1] };
        let is_known = |value: Value| is_at_return || !value.is_returned();
        let (mut idle, mut done) = (self.code.create_label(), self.code.create_label());
        self.save(saved)?;
        if self.action.is_armed {
            self.disarm_or(idle)?;
        }
        self.find_shard()?;
        self.code.lock().inc(qword_ptr(rcx + shard::HITS))?;
        self.log(is_known)?;
        if starts_call {
            self.note_start()?;
        }
        if starts_call && self.action.is_armed {
            self.code.jmp(done)?;
            place(self.code, &mut idle)?;
            // An earlier call at this depth may have left by an exception, and its start must not pass for ours.
            self.take_start_or(done)?;
        } else {
            place(self.code, &mut idle)?;
        }
        place(self.code, &mut done)?;
        self.restore(saved)
    }

    /// Ends the call that started with the same stack pointer, if one did.
    pub(crate) fn finish(&mut self, is_at_return: bool) -> Emitted {
        let (mut unpaired, mut done) = (self.code.create_label(), self.code.create_label());
        self.save(&SAVED)?;
        self.take_start_or(if self.action.is_armed { done } else { unpaired })?;
        if self.action.times {
            self.read_clock()?;
            self.code.sub(rax, rcx)?;
            // The clocks of two processors may disagree.
            self.code.js(unpaired)?;
            self.add_duration()?;
        }
        place(self.code, &mut unpaired)?;
        self.log(|value| is_at_return && value.is_returned())?;
        place(self.code, &mut done)?;
        self.restore(&SAVED)
    }

    /// `lahf` and `seto` hold every flag that a snippet changes, at a fraction of the cost of `popf`.
    fn save(&mut self, registers: &[AsmRegister64]) -> Emitted {
        let code = &mut *self.code;
        code.lea(rsp, ptr(rsp - RED_ZONE))?;
        code.push(rax)?;
        code.lahf()?;
        code.seto(al)?;
        code.push(rax)?;
        registers.iter().try_for_each(|register| code.push(*register))
    }

    fn restore(&mut self, registers: &[AsmRegister64]) -> Emitted {
        let code = &mut *self.code;
        registers.iter().rev().try_for_each(|register| code.pop(*register))?;
        code.pop(rax)?;
        // Overflows if `seto` gave 1.
        code.add(al, 127)?;
        code.sahf()?;
        code.pop(rax)?;
        code.lea(rsp, ptr(rsp + RED_ZONE))
    }

    /// Of the threads that race for an armed probe, one passes. An idle probe only reads the word.
    fn disarm_or(&mut self, idle: CodeLabel) -> Emitted {
        let code = &mut *self.code;
        code.mov(rcx, self.memory.shared.wrapping_add(Layout::ARMED as u64))?;
        code.xor(eax, eax)?;
        code.cmp(ptr(rcx), rax)?;
        code.je(idle)?;
        code.xchg(ptr(rcx), rax)?;
        code.test(rax, rax)?;
        code.je(idle)
    }

    /// Points rcx at this thread's shard, using rax. The choice matters to speed alone: all updates are atomic.
    fn find_shard(&mut self) -> Emitted {
        let code = &mut *self.code;
        if has_rdpid() {
            code.rdpid(rax)?;
            code.and(eax, SHARDS as i32 - 1)?;
        } else {
            // Thread-local storage may not exist yet, but each thread has a stack of its own.
            code.mov(rax, rsp)?;
            code.shr(rax, 16)?;
            code.imul_3(eax, eax, (MIXER >> 32) as i32)?;
            code.shr(eax, 32 - SHARDS.ilog2())?;
        }
        code.imul_3(eax, eax, Layout::of(self.action).shard_size() as i32)?;
        code.mov(rcx, self.memory.shared.wrapping_add(FIRST_SHARD as u64))?;
        code.add(rcx, rax)
    }

    /// Into rax, using rdx.
    fn read_clock(&mut self) -> Emitted {
        self.code.rdtsc()?;
        self.code.shl(rdx, 32)?;
        self.code.or(rax, rdx)
    }

    /// Leaves a hash of the program's stack pointer in rdi, and points rsi at its slot in the table.
    fn find_slot(&mut self) -> Emitted {
        let code = &mut *self.code;
        code.lea(rdi, ptr(rsp + PROGRAM_STACK))?;
        code.mov(rax, MIXER)?;
        code.imul_2(rdi, rax)?;
        code.mov(rax, rdi)?;
        code.shr(rax, 64 - TABLE_BITS)?;
        code.shl(eax, 4)?;
        code.mov(rsi, self.memory.scratch)?;
        code.add(rsi, rax)
    }

    /// A slot holds the time, and the time xor the hash. Halves from two writers match no hash, so no lock is needed.
    fn note_start(&mut self) -> Emitted {
        self.find_slot()?;
        self.read_clock()?;
        self.code.mov(ptr(rsi), rax)?;
        self.code.xor(rax, rdi)?;
        self.code.mov(ptr(rsi + 8), rax)
    }

    /// Moves this call's start from the table to rcx.
    fn take_start_or(&mut self, absent: CodeLabel) -> Emitted {
        self.find_slot()?;
        self.code.mov(rcx, ptr(rsi))?;
        self.code.xor(rdi, rcx)?;
        self.code.cmp(rdi, ptr(rsi + 8))?;
        self.code.jne(absent)?;
        self.code.mov(ptr(rsi + 8), rcx)
    }

    /// Adds the duration in rax, mostly with three locked instructions. The histogram doubles as the count of calls.
    fn add_duration(&mut self) -> Emitted {
        self.code.mov(rdi, rax)?;
        self.find_shard()?;
        self.raise(shard::MAX, rdi)?;
        self.code.mov(rsi, rdi)?;
        self.code.not(rsi)?;
        self.raise(shard::MIN, rsi)?;

        let code = &mut *self.code;
        let mut no_carry = code.create_label();
        code.mov(rax, rdi)?;
        code.mul(rdi)?;
        code.lock().add(ptr(rcx + shard::SUM), rdi)?;
        code.lock().add(ptr(rcx + shard::SQUARES), rax)?;
        code.adc(rdx, 0)?;
        code.jz(no_carry)?;
        code.lock().add(ptr(rcx + shard::SQUARES + 8), rdx)?;
        place(code, &mut no_carry)?;

        code.or(rdi, 1)?;
        code.bsr(rdi, rdi)?;
        code.mov(eax, Timing::BUCKETS as u32 - 1)?;
        code.cmp(edi, eax)?;
        code.cmova(edi, eax)?;
        code.lock().inc(qword_ptr(rcx + rdi * 8 + shard::HISTOGRAM))
    }

    /// Makes a field of the shard at least `value`.
    fn raise(&mut self, field: usize, value: AsmRegister64) -> Emitted {
        let code = &mut *self.code;
        let (mut retry, mut done) = (code.create_label(), code.create_label());
        code.mov(rax, ptr(rcx + field))?;
        place(code, &mut retry)?;
        code.cmp(rax, value)?;
        code.jae(done)?;
        code.lock().cmpxchg(ptr(rcx + field), value)?;
        code.jne(retry)?;
        place(code, &mut done)
    }

    /// Writes the values that are known here, if any, over the ring's oldest entry.
    fn log(&mut self, is_known: impl Fn(Value) -> bool) -> Emitted {
        let logs = &self.action.logs;
        let present = logs.iter().rev().fold(0_u32, |bits, value| bits << 1 | u32::from(is_known(*value)));
        if present == 0 {
            return Ok(());
        }
        let (code, layout) = (&mut *self.code, Layout::of(self.action));
        code.mov(rsi, self.memory.shared)?;
        code.mov(edi, 1)?;
        code.lock().xadd(ptr(rsi + LOG_HEAD), rdi)?;
        code.mov(eax, edi)?;
        code.and(eax, RING_ENTRIES as i32 - 1)?;
        code.imul_3(eax, eax, layout.record_size() as i32)?;
        code.lea(rsi, ptr(rsi + rax + layout.ring()))?;
        code.not(rdi)?;
        code.mov(rcx, MIXER)?;

        self.read_clock()?;
        self.put(record::TICKS)?;
        self.code.mov(eax, present)?;
        self.put(record::PRESENT)?;
        for (index, value) in logs.iter().enumerate() {
            self.load(*value)?;
            self.put(record::VALUES + 8 * index)?;
        }
        self.code.mov(ptr(rsi + record::SEAL), rdi)
    }

    /// Stores rax in the entry at rsi, and mixes it into the seal in rdi.
    fn put(&mut self, field: usize) -> Emitted {
        self.code.mov(ptr(rsi + field), rax)?;
        self.code.xor(rdi, rax)?;
        self.code.imul_2(rdi, rcx)?;
        self.code.rol(rdi, 32)
    }

    /// Into rax.
    fn load(&mut self, value: Value) -> Emitted {
        const VECTORS: [AsmRegisterXmm; 8] = [xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7];
        let code = &mut *self.code;
        match value {
            // The first four were pushed last to first.
            Value::Argument(index @ 0..4) => code.mov(rax, ptr(rsp + 8 * i32::from(index))),
            Value::Argument(4) => code.mov(rax, r8),
            Value::Argument(_) => code.mov(rax, r9),
            Value::FloatArgument(index) => code.movq(rax, VECTORS[usize::from(index) % VECTORS.len()]),
            Value::Return => code.mov(rax, ptr(rsp + SAVED_RAX)),
            Value::FloatReturn => code.movq(rax, xmm0),
            Value::Variable { address, size } => {
                code.mov(rax, address.wrapping_add(self.bias))?;
                match size {
                    1 => code.movzx(eax, byte_ptr(rax)),
                    2 => code.movzx(eax, word_ptr(rax)),
                    4 => code.mov(eax, ptr(rax)),
                    _ => code.mov(rax, ptr(rax)),
                }
            }
        }
    }
}

/// Sets a label on an empty instruction, since the assembler allows only one label on each.
pub(crate) fn place(code: &mut CodeAssembler, label: &mut CodeLabel) -> Emitted {
    code.set_label(label)?;
    code.zero_bytes()
}

/// Whether one instruction gives the processor's number.
#[cfg(target_arch = "x86_64")]
fn has_rdpid() -> bool {
    use std::arch::x86_64::{__cpuid, __cpuid_count};
    // A virtual machine traps each `cpuid`.
    static HAS_RDPID: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| __cpuid(0).eax >= 7 && __cpuid_count(7, 0).ecx & 1 << 22 != 0);
    *HAS_RDPID
}

#[cfg(not(target_arch = "x86_64"))]
fn has_rdpid() -> bool {
    false
}
