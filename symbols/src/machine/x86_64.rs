use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{Code, Destination};

pub(crate) const ELF_MACHINE: u16 = goblin::elf::header::EM_X86_64;
pub(crate) const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub(crate) const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
pub(crate) const WORD: u64 = 8;
pub(crate) const LONGEST_CALL: u64 = 7;
pub(crate) const STUB_SIZE: u64 = 16;
/// How C and Rust name the instruction that tells the processor that a loop only waits.
pub(crate) const SPIN_HINT: &str = "_mm_pause";
const PAUSE: [u8; 2] = [0xf3, 0x90];

pub(crate) mod relocation {
    pub(crate) use goblin::elf::reloc::{
        R_X86_64_GLOB_DAT as GLOB_DAT, R_X86_64_IRELATIVE as IRELATIVE, R_X86_64_JUMP_SLOT as JUMP_SLOT,
        R_X86_64_RELATIVE as RELATIVE,
    };
}

fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter()
}

fn destination(branch: &Instruction) -> Destination {
    match branch.op0_kind() {
        OpKind::NearBranch64 => Destination::Address(branch.near_branch_target()),
        OpKind::Memory if branch.is_ip_rel_memory_operand() => Destination::Slot(branch.ip_rel_memory_address()),
        _ => Destination::Computed,
    }
}

fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}

impl Code {
    fn instructions(&self) -> impl Iterator<Item = Instruction> {
        decode(&self.bytes, self.address)
    }

    /// Each way to read the last bytes as a call, likeliest first: x86 cannot be decoded backwards with certainty.
    pub(crate) fn final_calls(&self) -> impl Iterator<Item = Destination> {
        [5, 6, 2, 3, 4, 7].into_iter().filter_map(|len| {
            let bytes = &self.bytes[self.bytes.len().checked_sub(len)?..];
            let call = decode(bytes, self.end().wrapping_sub(len as u64)).next()?;
            (is_call(&call) && call.len() == len).then(|| destination(&call))
        })
    }

    /// Whether `address` is in the tightest loop round a `pause`, which makes no call.
    pub(crate) fn spins_at(&self, address: u64) -> bool {
        let from = |start: u64| {
            let bytes = self.bytes.get(start.wrapping_sub(self.address) as usize..).unwrap_or_default();
            decode(bytes, start).take_while(|each| !each.is_invalid() && !is_call(each))
        };
        let candidates = (self.address..).zip(self.bytes.windows(2)).filter(|(_, bytes)| *bytes == PAUSE);
        candidates.map(|(pause, _)| pause).any(|pause| {
            let is_back = |jump: &Instruction| (self.address..=pause).contains(&jump.near_branch_target());
            let onward = from(pause).take_while(|each| each.flow_control() != FlowControl::Return);
            let loops = onward.filter(is_back).map(|jump| jump.near_branch_target()..jump.next_ip());
            // The two bytes could be parts of other instructions.
            let is_real = |body: &std::ops::Range<u64>| from(body.start).any(|each| each.ip() == pause);
            loops.filter(is_real).min_by_key(|body| body.end - body.start).is_some_and(|body| body.contains(&address))
        })
    }

    /// The slot that a PLT stub jumps through.
    pub(crate) fn stub_slot(&self) -> Option<u64> {
        match destination(&self.instructions().find(|each| each.flow_control() != FlowControl::Next)?) {
            Destination::Slot(slot) => Some(slot),
            _ => None,
        }
    }

    /// The address and destination of each jump that may leave this function.
    pub(crate) fn exits(&self) -> impl Iterator<Item = (u64, Destination)> {
        let jumps = self.instructions().filter(|each| {
            use FlowControl::{ConditionalBranch, IndirectBranch, UnconditionalBranch};
            matches!(each.flow_control(), UnconditionalBranch | ConditionalBranch | IndirectBranch)
        });
        let stays =
            |to: Destination| matches!(to, Destination::Address(to) if (self.address..self.end()).contains(&to));
        jumps.map(|jump| (jump.ip(), destination(&jump))).filter(move |(_, to)| !stays(*to))
    }

    /// The slot behind a call through a register in this function, which is how loops call a library without a
    /// PLT. Branches are not followed, so the register must be loaded from one slot only.
    pub(crate) fn slot_called_before(&self, return_address: u64) -> Option<u64> {
        let call = self.instructions().find(|each| each.next_ip() == return_address)?;
        let register = Some(call.op0_register()).filter(|&register| is_call(&call) && register != Register::None)?;
        let (mut only_slot, mut holds_slot) = (None, false);
        for write in self.instructions().filter(|each| writes(each, register)) {
            let loads_slot = write.mnemonic() == Mnemonic::Mov && write.is_ip_rel_memory_operand();
            if loads_slot && *only_slot.get_or_insert(write.ip_rel_memory_address()) != write.ip_rel_memory_address() {
                return None;
            }
            if write.ip() < call.ip() {
                holds_slot = loads_slot;
            }
        }
        only_slot.filter(|_| holds_slot)
    }

    /// The least distance between this function's frame pointer and its stack pointer, by its prologue up to `address`.
    pub(crate) fn fixed_frame_size(&self, address: u64) -> u64 {
        let sets_frame_pointer = |each: &Instruction| {
            each.mnemonic() == Mnemonic::Mov
                && (each.op0_register(), each.op1_register()) == (Register::RBP, Register::RSP)
        };
        let prologue =
            self.instructions().take_while(|each| each.ip() < address).skip_while(|each| !sets_frame_pointer(each));
        let growth = prologue.take_while(|each| each.flow_control() == FlowControl::Next).map(|each| {
            let constant = each.try_immediate(1).ok().filter(|_| each.op0_register() == Register::RSP);
            match (each.mnemonic(), constant) {
                (Mnemonic::Sub, Some(bytes)) => bytes as i64,
                (Mnemonic::Add, Some(bytes)) => (bytes as i64).saturating_neg(),
                _ => -i64::from(each.stack_pointer_increment()),
            }
        });
        u64::try_from(growth.fold(0, i64::saturating_add)).unwrap_or(0)
    }
}

fn writes(instruction: &Instruction, register: Register) -> bool {
    let only_reads = matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test);
    // A pop belongs to an epilogue, from which no call is reached.
    instruction.op0_register().full_register() == register && !only_reads && instruction.mnemonic() != Mnemonic::Pop
}

/// Recognises the expression that linkers emit for a PLT, and gives its value as an offset from the stack pointer.
pub(crate) fn stub_frame_size(expression: &[u8], address: u64) -> Option<i64> {
    // rsp + 8 + (((rip & 15) >= PUSHED_AT) << 3)
    let [0x77, 8, 0x80, 0, 0x3f, 0x1a, pushed_at, 0x2a, 0x33, 0x24, 0x22] = *expression else { return None };
    let pushed_at = pushed_at.checked_sub(gimli::DW_OP_lit0.0)?;
    Some(if address % STUB_SIZE >= pushed_at.into() { 16 } else { 8 })
}
