//! What the choice of windows needs to know of a function.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, Register};
use whyslow_structure::{Flow, Program, Routine, falls_through, is_call, is_padding, jump_target};

use crate::Refusal;

/// Padding is not followed further than this.
const LONGEST_PADDING: u64 = 64;

/// Instructions go by their index in the flow.
pub(crate) struct Body<'a> {
    program: &'a Program,
    pub(crate) flow: Arc<Flow>,
    /// The first instruction of a call, after any `endbr64`.
    pub(crate) entry: u64,
    /// From the entry to the end of the straight run of code that builds the stack frame.
    prologue: Range<u64>,
    /// Where the padding after each instruction ends. Finding out reads the file.
    padding_ends: Vec<OnceCell<u64>>,
}

impl<'a> Body<'a> {
    pub(crate) fn of(program: &'a Program, routine: &Routine) -> Result<Self, Refusal> {
        let flow = program.flow(routine)?;
        let entry = past_endbr(&flow, flow.entry);
        let from_entry = flow.instructions.iter().skip_while(|instruction| instruction.ip() < entry);
        let straight = from_entry.take_while(|instruction| instruction.flow_control() == FlowControl::Next);
        let end = straight.filter(|instruction| grows_stack(instruction)).last().map_or(entry, Instruction::next_ip);
        let padding_ends = vec![OnceCell::new(); flow.instructions.len()];
        Ok(Self { program, flow, entry, prologue: entry..end, padding_ends })
    }

    pub(crate) fn len(&self) -> usize {
        self.flow.instructions.len()
    }

    pub(crate) fn at(&self, index: usize) -> &Instruction {
        &self.flow.instructions[index]
    }

    /// The instructions that start in or just before `addresses`.
    pub(crate) fn around(&self, addresses: &Range<u64>) -> Range<usize> {
        let first_from = |address| self.flow.instructions.partition_point(|instruction| instruction.ip() < address);
        first_from(addresses.start).saturating_sub(1)..first_from(addresses.end)
    }

    /// Whether no other function's plan may edit it. Two functions can share code.
    pub(crate) fn owns(&self, index: usize) -> bool {
        self.program.at(self.at(index).ip()).is_some_and(|owner| owner.range.start == self.flow.entry)
    }

    pub(crate) fn is_restartable(&self, index: usize) -> bool {
        self.program.is_restartable(self.at(index).ip()..self.at(index).next_ip())
    }

    pub(crate) fn loops_to_entry(&self) -> bool {
        self.flow.instructions.iter().filter_map(jump_target).any(|to| to == self.entry || to == self.flow.entry)
    }

    pub(crate) fn is_reachable(&self, index: usize) -> bool {
        self.flow.block_at(self.at(index).ip()).is_some_and(|block| self.flow.blocks[block].is_reachable)
    }

    /// Whether the only way to this instruction is straight from the one before.
    pub(crate) fn only_follows(&self, index: usize) -> bool {
        let (previous, address) = (self.at(index - 1), self.at(index).ip());
        previous.next_ip() == address
            && falls_through(previous)
            && !is_call(previous)
            && !self.may_be_jumped_to(index)
            && !self.program.is_entered_at(address)
    }

    /// Whether an unresolved jump may land here. None lands in a frame that is half built.
    pub(crate) fn may_be_jumped_to(&self, index: usize) -> bool {
        self.flow.has_unresolved_jumps && !self.prologue.contains(&self.at(index).ip())
    }

    /// The bytes after an instruction that never run. Those after a function are that function's to use.
    pub(crate) fn padding_after(&self, index: usize) -> Range<u64> {
        self.at(index).next_ip()..*self.padding_ends[index].get_or_init(|| self.padding_end(index))
    }

    fn padding_end(&self, index: usize) -> u64 {
        let start = self.at(index).next_ip();
        // A case of a table that was not found may begin with a `nop`.
        let may_run = self.flow.has_unresolved_jumps && self.flow.contains(start);
        if falls_through(self.at(index)) || may_run || !self.owns(index) {
            return start;
        }
        let bytes = self.program.code(start..start.saturating_add(LONGEST_PADDING)).unwrap_or_default();
        let is_dead = |instruction: &Instruction| {
            // An abort signature is often the operand of a `nop`.
            is_padding(instruction)
                && !self.program.is_restartable(instruction.ip()..instruction.next_ip())
                && !(instruction.ip()..instruction.next_ip()).any(|address| self.program.is_entered_at(address))
        };
        let dead = Decoder::with_ip(64, &bytes, start, DecoderOptions::NONE).into_iter().take_while(is_dead);
        dead.last().map_or(start, |last| last.next_ip())
    }
}

/// Where a probe for `address` goes: an indirect branch must find `endbr64` where it lands.
pub(crate) fn past_endbr(flow: &Flow, address: u64) -> u64 {
    let instruction = flow.index_of(address).map(|index| &flow.instructions[index]);
    instruction.filter(|first| first.mnemonic() == Mnemonic::Endbr64).map_or(address, Instruction::next_ip)
}

fn grows_stack(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Push
        || (instruction.mnemonic() == Mnemonic::Sub && instruction.op0_register() == Register::RSP)
}
