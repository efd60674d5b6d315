//! The registers of a stopped thread, and how x86-64 makes system calls.

use nix::errno::Errno;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::unistd::Pid;
use whyslow_symbols::Registers;

use super::Call;

/// The kernel restarts a call that gave this, unless a signal handler runs first: then the job sees EINTR.
const ERESTARTNOHAND: i64 = 514;
const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
const CODE_SEGMENT_64_BIT: u64 = 0x33;
/// The processor sets this in the flags that it saves at a fault.
const RESUME_FLAG: u64 = 1 << 16;
const SYS_CLOSE_32_BIT: i64 = 6;
const RED_ZONE: u64 = 128;

/// `syscall`; `pop` r11, rcx, r9, r8, r10, rdx, rsi, rdi and rax; `ret 128`.
pub(crate) const CALL_STUB: &[u8] = b"\x0f\x05\x41\x5b\x59\x41\x59\x41\x58\x41\x5a\x5a\x5e\x5f\x58\xc2\x80\x00";

/// The offset and value of each instruction pointer that a signal saved. The flags and the segments follow it.
pub(crate) fn signal_frames(stack: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    let words = stack.as_chunks::<8>().0.windows(3).zip((0..).step_by(8));
    let frames =
        words.filter(|(words, _)| matches!(words[2], [0x33, 0, 0, 0, 0, 0, 0 | 0x2b, 0]) && words[1][0] & 2 != 0);
    frames.map(|(words, offset)| (offset, u64::from_ne_bytes(words[0])))
}

/// Writing registers fails only if the thread has been killed, so the methods that write them give no error.
pub(crate) struct Context(user_regs_struct);

impl Context {
    pub(crate) fn read(tid: Pid) -> Result<Self, Errno> {
        ptrace::getregs(tid).map(Self)
    }

    pub(crate) fn registers(&self) -> Registers {
        Registers { ip: self.0.rip, sp: self.0.rsp, bp: Some(self.0.rbp) }
    }

    pub(crate) fn is_retrying(&self) -> bool {
        self.0.eflags & RESUME_FLAG != 0
    }

    /// The call that the thread is leaving.
    pub(crate) fn system_call(&self) -> Option<i64> {
        i64::try_from(self.0.orig_rax).ok()
    }

    /// The same with its arguments, unless this is 32-bit code, whose calls have other numbers.
    pub(crate) fn native_call(&self) -> Option<Call> {
        let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, cs, .. } = self.0;
        let number = self.system_call().filter(|_| cs == CODE_SEGMENT_64_BIT)?;
        Some(Call { number, arguments: [rdi, rsi, rdx, r10, r8, r9] })
    }

    pub(crate) fn call_registers(&self) -> ([u64; 3], i64) {
        let user_regs_struct { rdi, rsi, rdx, .. } = self.0;
        self.native_call().map(|_| ([rdi, rsi, rdx], self.result())).unwrap_or_default()
    }

    pub(crate) fn result(&self) -> i64 {
        self.0.rax.cast_signed()
    }

    /// Most calls restart by themselves after a stop, but `epoll_wait`, `sigtimedwait` and a few more give EINTR.
    pub(crate) fn restart_if_interrupted(&self, tid: Pid) {
        // An interrupted `close` has closed its descriptor, whose number may already be another file's.
        let close = if self.0.cs == CODE_SEGMENT_64_BIT { libc::SYS_close } else { SYS_CLOSE_32_BIT };
        if self.result() == -i64::from(libc::EINTR) && self.system_call().is_some_and(|call| call != close) {
            self.return_with(tid, (-ERESTARTNOHAND).cast_unsigned());
        }
    }

    /// Has the thread run its `syscall` instruction again, for this call.
    pub(crate) fn make_call(&self, tid: Pid, call: &Call) {
        let [rdi, rsi, rdx, r10, r8, r9] = call.arguments;
        let (rip, rax) = (self.0.rip.wrapping_sub(SYSCALL_INSTRUCTION_BYTES), call.number.cast_unsigned());
        let _ = ptrace::setregs(tid, user_regs_struct { rip, rax, rdi, rsi, rdx, r10, r8, r9, ..self.0 });
    }

    /// How far back the thread may be sent, to make its call again.
    fn rewind(&self) -> u64 {
        let is_interrupted = matches!(-self.result(), 4 | 512..=516) && self.system_call().is_some();
        if is_interrupted { SYSCALL_INSTRUCTION_BYTES } else { 0 }
    }

    /// The instruction that it runs next.
    pub(crate) fn position(&self) -> u64 {
        self.0.rip.wrapping_sub(self.rewind())
    }

    pub(crate) fn move_to(&self, tid: Pid, position: u64) {
        Self(user_regs_struct { rip: position + self.rewind(), ..self.0 }).write(tid);
    }

    pub(crate) fn write(&self, tid: Pid) {
        let _ = ptrace::setregs(tid, self.0);
    }

    /// What [`CALL_STUB`] pops, and where on the stack that goes.
    pub(crate) fn stub_frame(&self) -> (u64, Vec<u8>) {
        let user_regs_struct { r11, rcx, r9, r8, r10, rdx, rsi, rdi, rax, orig_rax, rsp, .. } = self.0;
        let rax = if self.rewind() == 0 { rax } else { orig_rax };
        let frame = [r11, rcx, r9, r8, r10, rdx, rsi, rdi, rax, self.position()].map(u64::to_ne_bytes).concat();
        (rsp.wrapping_sub(RED_ZONE + frame.len() as u64), frame)
    }

    pub(crate) fn enter_stub(&self, tid: Pid, rip: u64, rsp: u64, call: &Call) {
        Self(user_regs_struct { rip: rip + SYSCALL_INSTRUCTION_BYTES, rsp, orig_rax: u64::MAX, ..self.0 })
            .make_call(tid, call);
    }

    /// Puts the thread back as it was, but for the result of its call.
    pub(crate) fn return_with(&self, tid: Pid, result: u64) {
        let _ = ptrace::setregs(tid, user_regs_struct { rax: result, ..self.0 });
    }
}
