//! Choosing the instructions that make way for jumps.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use whyslow_structure::{falls_through, is_call};

use crate::Refusal;
use crate::body::Body;

pub(crate) const JUMP: u64 = 5;
pub(crate) const SHORT_JUMP: u64 = 2;
const LONGEST_INSTRUCTION: u64 = 15;

/// Consecutive instructions that run in the trampoline. Only the first can be reached from elsewhere.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    /// Into the body's instructions.
    pub(crate) span: Range<usize>,
    /// Those of the instructions, and any padding that the link takes after them.
    pub(crate) bytes: Range<u64>,
    pub(crate) link: Link,
}

/// How a window leads to the trampoline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Jump,
    /// The window ends in a call, and becomes one call that ends at the same byte. So the callee's return address is
    /// the original one, on the shadow stack too, and is covered by the unwind tables.
    Call,
    /// A short jump to an island: five spare bytes nearby, which hold a jump.
    Short,
}

/// All of one function's windows.
#[derive(Clone, Debug)]
pub(crate) struct Windows {
    pub(crate) all: Vec<Window>,
    /// Each island's address, and the index of the window that it serves.
    pub(crate) islands: Vec<(u64, usize)>,
}

impl Windows {
    /// Covers the instructions at the sorted indices `wanted`, or gives the first that cannot be covered.
    pub(crate) fn cover(body: &Body, wanted: &[usize]) -> Result<Self, usize> {
        let mut windows = Self { all: Vec::new(), islands: Vec::new() };
        let mut rest = wanted;
        while let Some(&first) = rest.first() {
            let window = (windows.next(body, rest, JUMP))
                .or_else(|| windows.widen_last(body, rest))
                .or_else(|| windows.next(body, rest, SHORT_JUMP))
                .ok_or(first)?;
            rest = &rest[rest.partition_point(|index| *index < window.span.end)..];
            windows.all.push(window);
        }
        for index in 0..windows.all.len() {
            let Window { span, bytes, link: Link::Short } = windows.all[index].clone() else { continue };
            let reach = (bytes.start + SHORT_JUMP).saturating_sub(128)..bytes.start + SHORT_JUMP + 128;
            let island = windows.find_island(body, &reach).or_else(|| windows.make_island(body, &reach));
            let first_wanted = wanted.iter().copied().find(|index| span.contains(index));
            windows.islands.push((island.ok_or(first_wanted.unwrap_or(span.start))?, index));
        }
        Ok(windows)
    }

    /// A window for the first of `wanted`, which takes in the next few only if it must.
    fn next(&self, body: &Body, wanted: &[usize], size: u64) -> Option<Window> {
        let floor = self.all.last().map_or(0, |window| window.span.end);
        (0..wanted.len().min(JUMP as usize)).find_map(|last| {
            let ceiling = wanted.get(last + 1).copied().unwrap_or(body.len());
            smallest(body, wanted[0]..wanted[last] + 1, floor..ceiling, size)
        })
    }

    /// Takes back the last window, and gives one that also holds the first of `wanted`.
    fn widen_last(&mut self, body: &Body, wanted: &[usize]) -> Option<Window> {
        let start = self.all.last()?.span.start;
        let ceiling = wanted.get(1).copied().unwrap_or(body.len());
        let window = smallest(body, start..wanted[0] + 1, start..ceiling, JUMP)?;
        self.all.pop();
        Some(window)
    }

    /// Five free bytes of padding, or of a window behind its jump.
    fn find_island(&self, body: &Body, reach: &Range<u64>) -> Option<u64> {
        let padding = body.around(reach).map(|index| body.padding_after(index));
        let jumps = self.all.iter().filter(|window| window.link == Link::Jump);
        // Right behind it, so that no instruction that is left whole runs on into an island.
        let vacated =
            jumps.map(|window| window.bytes.start + JUMP..window.bytes.end.min(window.bytes.start + 2 * JUMP));
        let is_free = |start: u64| {
            let is_apart = |taken: Range<u64>| taken.end <= start || start + JUMP <= taken.start;
            self.all.iter().all(|window| is_apart(window.edited()))
                && self.islands.iter().all(|(island, _)| is_apart(*island..island + JUMP))
        };
        let mut starts = padding.chain(vacated).flat_map(|spare| spare.start..spare.end.saturating_sub(JUMP - 1));
        starts.find(|start| reach.contains(start) && is_free(*start))
    }

    /// Displaces ten bytes that no probe needs, to use the second five.
    fn make_island(&mut self, body: &Body, reach: &Range<u64>) -> Option<u64> {
        let is_free = |index: &usize| self.all.iter().all(|window| !window.span.contains(index));
        let can_host = |start: &usize| reach.contains(&(body.at(*start).ip() + JUMP)) && body.is_reachable(*start);
        let host = body.around(reach).filter(can_host).find_map(|start| {
            let is_enough = |last: &usize| body.at(*last).next_ip() - body.at(start).ip() >= 2 * JUMP;
            let last = (start..body.len()).take_while(is_free).find(is_enough)?;
            Window::of(body, start..last + 1, JUMP).filter(|window| window.link == Link::Jump)
        })?;
        let island = host.bytes.start + JUMP;
        self.all.push(host);
        Some(island)
    }
}

/// The window of fewest instructions that holds `core` and lies in `limits`. It displaces a call only if it must.
fn smallest(body: &Body, core: Range<usize>, limits: Range<usize>, size: u64) -> Option<Window> {
    let growth = size as usize - 1;
    let starts = core.start.saturating_sub(growth).max(limits.start)..=core.start;
    let spans = starts.flat_map(|start| (core.end..=limits.end.min(core.end + growth)).map(move |end| start..end));
    let windows = spans.filter_map(|span| Window::of(body, span, size));
    windows.min_by_key(|window| (window.link == Link::Call, window.span.len()))
}

impl Window {
    fn of(body: &Body, span: Range<usize>, size: u64) -> Option<Self> {
        if !(span.start + 1..span.end).all(|index| body.only_follows(index)) {
            return None;
        }
        let instructions = &body.flow.instructions[span.clone()];
        let (last, before) = instructions.split_last()?;
        let (start, end) = (instructions[0].ip(), last.next_ip());
        if !instructions.iter().all(is_movable)
            || !body.owns(span.start)
            || span.clone().any(|index| body.is_restartable(index))
        {
            return None;
        }
        if is_call(last) {
            let fits = (JUMP..=LONGEST_INSTRUCTION).contains(&(end - start));
            let is_safe = before.iter().all(|instruction| can_precede_call(instruction, start == body.entry));
            // A loop back to the entry goes straight to the trampoline, and would skip the link's call.
            let is_safe = is_safe && !(start == body.entry && body.loops_to_entry());
            return (fits && is_safe).then_some(Self { span, bytes: start..end, link: Link::Call });
        }
        let link = if size == JUMP { Link::Jump } else { Link::Short };
        let has_room = start + size <= end || start + size <= body.padding_after(span.end - 1).end;
        has_room.then_some(Self { span, bytes: start..end.max(start + size), link })
    }

    /// The bytes that the link overwrites.
    pub(crate) fn edited(&self) -> Range<u64> {
        match self.link {
            Link::Jump => self.bytes.start..self.bytes.start + JUMP,
            Link::Short => self.bytes.start..self.bytes.start + SHORT_JUMP,
            Link::Call => self.bytes.clone(),
        }
    }
}

/// Why no window holds the instruction at `index`.
pub(crate) fn explain(body: &Body, index: usize) -> Refusal {
    let address = body.at(index).ip();
    if !body.owns(index) {
        return Refusal::Shared(address);
    }
    for next in (index..body.len()).take_while(|next| body.at(*next).ip() < address + JUMP) {
        let instruction = body.at(next);
        if body.is_restartable(next) {
            return Refusal::Restartable(instruction.ip());
        } else if next > index && !body.only_follows(next) {
            return if body.may_be_jumped_to(next) { Refusal::UnresolvedJump } else { Refusal::BranchInto(address) };
        } else if !is_movable(instruction) {
            return Refusal::Immovable(instruction.ip());
        } else if !falls_through(instruction) || is_call(instruction) {
            break;
        }
    }
    Refusal::TooShort(address)
}

/// Whether it does the same at another address, and nothing is known to look at where it is.
fn is_movable(instruction: &Instruction) -> bool {
    let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
    match instruction.flow_control() {
        // An indirect branch must find `endbr64` where it lands.
        FlowControl::Next => instruction.mnemonic() != Mnemonic::Endbr64,
        FlowControl::Return => instruction.mnemonic() == Mnemonic::Ret,
        FlowControl::ConditionalBranch => instruction.is_jcc_short_or_near() && is_direct,
        // Not `syscall`: the kernel restarts it by its address, and glibc cancels threads by that.
        FlowControl::UnconditionalBranch | FlowControl::Call => is_direct,
        FlowControl::IndirectBranch => instruction.is_jmp_near_indirect(),
        FlowControl::IndirectCall => {
            instruction.is_call_near_indirect()
                && instruction.op0_register() != Register::RSP
                && !is_below_stack(instruction)
        }
        FlowControl::Interrupt | FlowControl::XbeginXabortXend | FlowControl::Exception => false,
    }
}

/// [`Link::Call`] pushes its return address before these run. So they must reach the call, and the word below the
/// stack pointer must be dead: as it is at the entry, or if the call itself is about to overwrite it.
fn can_precede_call(instruction: &Instruction, is_at_entry: bool) -> bool {
    let moves_stack = instruction.is_stack_instruction() || instruction.op0_register().full_register() == Register::RSP;
    instruction.flow_control() == FlowControl::Next && (is_at_entry || !(moves_stack || is_below_stack(instruction)))
}

fn is_below_stack(instruction: &Instruction) -> bool {
    instruction.memory_base() == Register::RSP && (instruction.memory_displacement64() as i64) < 0
}
