//! Assembling a plan's trampoline and edits.

use std::ops::Range;

use iced_x86::code_asm::{CodeAssembler, CodeLabel, ptr, rax, rsp};
use iced_x86::{BlockEncoderOptions, Code, Instruction, OpKind, Register};
use whyslow_structure::{falls_through, is_call};

use crate::hooks::{Hook, When};
use crate::snippet::{Snippet, place};
use crate::window::{JUMP, Link, SHORT_JUMP, Window};
use crate::{Addresses, Edit, Patch, Plan, Refusal, Resume};

const CALL_OPCODE: u8 = 0xe8;
const JUMP_OPCODE: u8 = 0xe9;
const SHORT_JUMP_OPCODE: u8 = 0xeb;
/// The `cs` prefix, which 64-bit code ignores. Unlike a `nop`, it gives a thread nowhere to stop inside an edit.
const FILLER: u8 = 0x2e;

struct Builder<'a> {
    plan: &'a Plan,
    addresses: &'a Addresses<'a>,
    code: CodeAssembler,
    /// Just past the entry's probes.
    entered: CodeLabel,
    /// Where each displaced instruction continues, if a thread can be moved there.
    displaced: Vec<(u64, Option<CodeLabel>)>,
    rejoins: Vec<u64>,
}

pub(crate) fn assemble(plan: &Plan, addresses: &Addresses) -> Result<Patch, Refusal> {
    let mut code = CodeAssembler::new(64)?;
    let entered = code.create_label();
    let mut builder = Builder { plan, addresses, code, entered, displaced: Vec::new(), rejoins: Vec::new() };
    let windows = &plan.windows.all;
    let starts = windows.iter().map(|window| builder.window(window)).collect::<Result<Vec<_>, _>>()?;
    let options = BlockEncoderOptions::RETURN_NEW_INSTRUCTION_OFFSETS;
    let assembled = builder.code.assemble_options(addresses.trampoline, options)?;
    let starts = starts.iter().map(|label| assembled.label_ip(label)).collect::<Result<Vec<_>, _>>()?;

    // Each edit leads only to what is in place already: an island's host, then the island, then its short jump.
    let (mut edits, mut islands) = (Vec::new(), Vec::new());
    for (window, start) in windows.iter().zip(&starts) {
        match window.link {
            Link::Jump => edits.push(builder.branch(window.edited(), JUMP_OPCODE, *start)?),
            Link::Call => edits.push(builder.branch(window.edited(), CALL_OPCODE, *start)?),
            Link::Short => {}
        }
    }
    for &(island, index) in &plan.windows.islands {
        edits.push(builder.branch(island..island + JUMP, JUMP_OPCODE, starts[index])?);
        islands.push((builder.loaded(island), starts[index]));
        let distance = island.wrapping_sub(windows[index].bytes.start + SHORT_JUMP);
        edits.push(builder.edit(windows[index].edited(), vec![SHORT_JUMP_OPCODE, distance as u8])?);
    }

    let resume =
        |label: Option<CodeLabel>| label.map_or(Ok(Resume::Later), |to| assembled.label_ip(&to).map(Resume::At));
    let displaced = builder.displaced.iter().map(|(address, label)| Ok((*address, resume(*label)?)));
    let displaced = displaced.collect::<Result<_, Refusal>>()?;
    let (address, rejoins) = (addresses.trampoline, builder.rejoins);
    Ok(Patch { address, trampoline: assembled.inner.code_buffer, edits, rejoins, displaced, islands })
}

impl Builder<'_> {
    fn loaded(&self, address: u64) -> u64 {
        address.wrapping_add(self.addresses.bias)
    }

    fn label(&mut self) -> Result<CodeLabel, Refusal> {
        let mut label = self.code.create_label();
        place(&mut self.code, &mut label)?;
        Ok(label)
    }

    fn window(&mut self, window: &Window) -> Result<CodeLabel, Refusal> {
        let start = self.label()?;
        if window.link == Link::Call {
            self.code.lea(rsp, ptr(rsp + 8))?;
        }
        let instructions = self.plan.displaced(window);
        for instruction in instructions {
            if instruction.ip() != window.bytes.start {
                // A thread that skipped the link's call would lack its entry on the shadow stack.
                let label = if window.link == Link::Call { None } else { Some(self.label()?) };
                self.displaced.push((self.loaded(instruction.ip()), label));
            }
            self.hooks(instruction, When::Before)?;
            self.instruction(instruction)?;
            self.hooks(instruction, When::After)?;
        }
        if let Some(last) = instructions.last().filter(|last| falls_through(last) && !is_call(last)) {
            let next = self.loaded(last.next_ip());
            self.rejoins.push(next);
            self.code.jmp(next)?;
        }
        Ok(start)
    }

    fn hooks(&mut self, instruction: &Instruction, when: When) -> Result<(), Refusal> {
        for hook in self.plan.hooks.at(instruction.ip(), when) {
            match *hook {
                Hook::Enter { probe, starts_call } => self.snippet(probe)?.fire(false, starts_call)?,
                Hook::Entered => place(&mut self.code, &mut self.entered)?,
                Hook::Pass { probe } => self.snippet(probe)?.fire(false, false)?,
                Hook::Finish { probe, is_return } => self.snippet(probe)?.finish(is_return)?,
                Hook::Exit { probe, is_return } => self.snippet(probe)?.fire(is_return, false)?,
                Hook::LoopToEntry => self.code.jmp(self.entered)?,
            }
        }
        Ok(())
    }

    fn snippet(&mut self, probe: usize) -> Result<Snippet<'_>, Refusal> {
        let memory = *self.addresses.probes.get(probe).ok_or(Refusal::BadAction("a probe has no memory"))?;
        Ok(Snippet { code: &mut self.code, action: &self.plan.actions[probe], memory, bias: self.addresses.bias })
    }

    fn instruction(&mut self, original: &Instruction) -> Result<(), Refusal> {
        let mut moved = *original;
        // The assembler takes an instruction's address for its label.
        moved.set_ip(0);
        if moved.is_ip_rel_memory_operand() {
            moved.set_memory_displacement64(self.loaded(original.ip_rel_memory_address()));
        }
        if moved.op0_kind() == OpKind::NearBranch64 {
            moved.set_near_branch64(self.loaded(original.near_branch64()));
        }
        if is_call(original) {
            return self.call(moved, self.loaded(original.next_ip()));
        }
        if self.plan.hooks.at(original.ip(), When::Taken).is_empty() {
            return Ok(self.code.add_instruction(moved)?);
        }
        let (target, mut untaken) = (moved.near_branch64(), self.code.create_label());
        if original.is_jcc_short_or_near() {
            moved.negate_condition_code();
            moved.set_near_branch64(label_as_target(untaken)?);
            self.code.add_instruction(moved)?;
        }
        self.hooks(original, When::Taken)?;
        self.code.jmp(target)?;
        Ok(place(&mut self.code, &mut untaken)?)
    }

    /// Pushes the original return address, and jumps to the callee.
    fn call(&mut self, mut call: Instruction, return_address: u64) -> Result<(), Refusal> {
        self.code.push(rax)?;
        self.code.push(rax)?;
        self.code.mov(rax, return_address)?;
        self.code.mov(ptr(rsp + 8), rax)?;
        self.code.pop(rax)?;
        call.set_code(if call.is_call_near() { Code::Jmp_rel32_64 } else { Code::Jmp_rm64 });
        if call.memory_base() == Register::RSP {
            call.set_memory_displacement64(call.memory_displacement64() + 8);
            call.set_memory_displ_size(8);
        }
        Ok(self.code.add_instruction(call)?)
    }

    /// One instruction that fills `bytes` and leads to `target`.
    fn branch(&self, bytes: Range<u64>, opcode: u8, target: u64) -> Result<Edit, Refusal> {
        let distance = i32::try_from(target.wrapping_sub(self.loaded(bytes.end)) as i64)
            .map_err(|_| Refusal::Unassemblable("it is more than 2 GiB from the code".into()))?;
        let mut replacement = vec![FILLER; (bytes.end - bytes.start - JUMP) as usize];
        replacement.push(opcode);
        replacement.extend(distance.to_le_bytes());
        self.edit(bytes, replacement)
    }

    fn edit(&self, bytes: Range<u64>, replacement: Vec<u8>) -> Result<Edit, Refusal> {
        let original = self.plan.original(&bytes).ok_or(Refusal::TooShort(bytes.start))?;
        Ok(Edit { address: self.loaded(bytes.start), original, replacement })
    }
}

/// What stands for a label in a branch. The assembler tells only by making one.
fn label_as_target(label: CodeLabel) -> Result<u64, Refusal> {
    let mut code = CodeAssembler::new(64)?;
    code.jmp(label)?;
    Ok(code.instructions()[0].near_branch64())
}
