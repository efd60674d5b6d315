//! From a function's bytes to its [`Flow`]. Each part is decoded whole, so code with no known way in is seen too.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{FlowControl, Instruction, OpKind, Register};
use whyslow_symbols::Slot;

use super::indirect::{Extent, Indirect, Resolver};
use super::listing::{Listing, direct_target, falls_through, is_call, is_padding, jump_target};
use super::{Block, Call, Callee, Exit, ExitKind, Flow, LandingPad, Undecodable, landing_pads, loops, no_return};
use crate::Program;

const MOST_PARTS: usize = 64;
/// A table's address may be loaded in a case of another table.
const MOST_ROUNDS: usize = 12;

pub(crate) fn build(program: &Program, range: Range<u64>) -> Result<Flow, Undecodable> {
    if !cfg!(target_arch = "x86_64") {
        return Err(Undecodable::Unavailable);
    }
    let mut builder = Builder {
        program,
        listing: Listing::default(),
        pads: Vec::new(),
        calls: BTreeMap::new(),
        indirect: BTreeMap::new(),
    };
    builder.add_part(range)?;
    for _ in 0..MOST_ROUNDS {
        builder.add_cold_parts()?;
        if !builder.resolve_indirect_jumps() {
            return builder.finish();
        }
    }
    builder.indirect.values_mut().for_each(|jump| *jump = Indirect::Unknown);
    builder.finish()
}

struct Builder<'a> {
    program: &'a Program,
    listing: Listing,
    /// Sorted by what they cover.
    pads: Vec<LandingPad>,
    /// These two are by address.
    calls: BTreeMap<u64, Call>,
    indirect: BTreeMap<u64, Indirect>,
}

impl Builder<'_> {
    fn add_part(&mut self, part: Range<u64>) -> Result<(), Undecodable> {
        if self.listing.parts.len() == MOST_PARTS {
            return Err(Undecodable::TooLarge);
        }
        self.listing.add(self.program.module(), part.clone())?;
        self.pads.extend(landing_pads::read(self.program.module(), part.start)?);
        self.pads.sort_by_key(|pad| pad.covers.start);
        for call in self.listing.instructions.iter().filter(|each| part.contains(&each.ip()) && is_call(each)) {
            let callee = self.callee(call);
            let returns = call.next_ip() != part.end && !no_return::never_returns(self.program, &callee);
            self.calls.insert(call.ip(), Call { address: call.ip(), callee, returns });
        }
        Ok(())
    }

    fn add_cold_parts(&mut self) -> Result<(), Undecodable> {
        loop {
            let targets = self.listing.instructions.iter().flat_map(|each| self.targets(each));
            let targets = targets.chain(self.pads.iter().map(|pad| pad.address));
            let mut outside = targets.filter(|&target| !self.listing.contains(target) && !self.listing.ends_at(target));
            let Some(part) = outside.find_map(|target| self.cold_part_at(target)) else { return Ok(()) };
            drop(outside);
            self.add_part(part)?;
        }
    }

    fn cold_part_at(&self, target: u64) -> Option<Range<u64>> {
        let (own, part) = (&self.listing.parts[0], self.program.part_at(target)?);
        let jumps_back = || {
            let listing = Listing::of(self.program.module(), part.clone()).unwrap_or_default();
            listing.instructions.iter().filter_map(jump_target).any(|back| back != own.start && own.contains(&back))
        };
        let is_case = |jump: &Indirect| matches!(jump, Indirect::Table { targets, .. } if targets.contains(&target));
        // Compilers do not make tail calls of functions that never return.
        let is_no_call = || {
            target != part.start
                || self.indirect.values().any(is_case)
                || jumps_back()
                || no_return::never_returns(self.program, &Callee::Local(target))
        };
        let is_cold = self.program.is_cold(&part) || (self.program.may_be_cold_part_of(&part, own) && is_no_call());
        is_cold.then_some(part)
    }

    /// Says whether anything changed.
    fn resolve_indirect_jumps(&mut self) -> bool {
        let instructions = &self.listing.instructions;
        let is_indirect = |index: &usize| instructions[*index].flow_control() == FlowControl::IndirectBranch;
        let jumps: Vec<_> = (0..instructions.len()).filter(is_indirect).collect();
        if jumps.is_empty() {
            return false;
        }
        let mut predecessors = vec![Vec::new(); instructions.len()];
        for index in 0..instructions.len() {
            self.successors(index).into_iter().for_each(|next| predecessors[next].push(index));
        }
        let mut referenced: Vec<_> = instructions.iter().filter_map(referenced_address).collect();
        referenced.sort_unstable();
        let (program, listing) = (self.program, &self.listing);
        let resolver = Resolver { program, listing, predecessors: &predecessors, referenced: &referenced };
        let resolved = jumps.into_iter().map(|jump| (instructions[jump].ip(), resolver.resolve(jump))).collect();
        std::mem::replace(&mut self.indirect, resolved) != self.indirect
    }

    fn callee(&self, branch: &Instruction) -> Callee {
        let (module, known) = (self.program.module(), &self.program.callees);
        let callee = |slot| match slot {
            Some(Slot::Local(address) | Slot::ChosenBy(address)) => Callee::Local(address),
            Some(Slot::Import(name)) => Callee::Import(name),
            None => Callee::Computed,
        };
        match (direct_target(branch), branch.is_ip_rel_memory_operand().then(|| branch.ip_rel_memory_address())) {
            (Some(stub), _) if module.is_stub(stub) => {
                known.get_or_insert_with(stub, || callee(module.target_at(stub)))
            }
            (Some(target), _) => Callee::Local(target),
            (None, Some(slot)) => known.get_or_insert_with(slot, || callee(module.target_in(slot))),
            (None, None) => Callee::Computed,
        }
    }

    /// Where a jump is known to go, inside the function or not.
    fn targets<'a>(&'a self, instruction: &Instruction) -> impl Iterator<Item = u64> + use<'a> {
        let table = match instruction.is_jmp_near_indirect().then(|| self.indirect.get(&instruction.ip())).flatten() {
            Some(Indirect::Table { targets, .. }) => &targets[..],
            _ => &[],
        };
        jump_target(instruction).into_iter().chain(table.iter().copied())
    }

    fn continues(&self, instruction: &Instruction) -> bool {
        if is_call(instruction) {
            return self.calls.get(&instruction.ip()).is_none_or(|call| call.returns);
        }
        falls_through(instruction)
    }

    fn pad_of(&self, call: &Instruction) -> Option<u64> {
        let pad = self.pads[..self.pads.partition_point(|pad| pad.covers.start <= call.ip())].last()?;
        (is_call(call) && pad.covers.contains(&call.ip())).then_some(pad.address)
    }

    fn successors(&self, index: usize) -> Vec<usize> {
        let each = &self.listing.instructions[index];
        let jumps = self.targets(each).chain(self.pad_of(each)).filter_map(|target| self.listing.index_of(target));
        self.listing.next(index).filter(|_| self.continues(each)).into_iter().chain(jumps).collect()
    }

    fn finish(self) -> Result<Flow, Undecodable> {
        let (instructions, entry) = (&self.listing.instructions, self.listing.parts[0].start);
        let targets = instructions.iter().flat_map(|each| self.targets(each).chain(direct_target(each)));
        let pads = self.pads.iter().map(|pad| pad.address);
        let mut entered: Vec<_> = targets.chain(pads).chain([entry]).filter(|&to| self.listing.contains(to)).collect();
        if let Some(&inside) = entered.iter().find(|&&address| self.listing.index_of(address).is_none()) {
            return Err(Undecodable::Overlapping(inside));
        }
        entered.sort_unstable();
        let mut blocks = self.blocks(&entered);
        let first = blocks.partition_point(|block| block.range.start < entry);
        mark_reachable(&mut blocks, first);

        let code_of = |block: &Block| instructions[block.instructions.clone()].iter().find(|each| !is_filler(each));
        let strays: Vec<_> = self.strays(&blocks).filter_map(code_of).map(Instruction::ip).collect();
        let (exits, has_unresolved_jumps) = self.exits(&blocks, !strays.is_empty());
        entered.extend(strays);
        let returning = instructions.iter().filter(|each| is_call(each) && self.continues(each));
        entered.extend(returning.map(Instruction::next_ip));
        entered.sort_unstable();
        entered.dedup();
        Ok(Flow {
            entry,
            loops: loops::find(&blocks, first),
            blocks,
            exits,
            has_unresolved_jumps,
            entered,
            calls: self.calls.into_values().collect(),
            landing_pads: self.pads,
            parts: self.listing.parts,
            instructions: self.listing.instructions,
        })
    }

    /// The blocks that neither the entry nor a landing pad is known to lead to.
    fn strays<'b>(&self, blocks: &'b [Block]) -> impl Iterator<Item = &'b Block> {
        let mut reached = blocks.to_vec();
        for pad in self.pads.iter().filter(|pad| self.listing.contains(pad.address)) {
            mark_reachable(&mut reached, blocks.partition_point(|block| block.range.start < pad.address));
        }
        // The compiler may not have known that a call never returns.
        let ends = self.listing.instructions.iter().filter(|each| is_call(each) && !self.continues(each));
        for after in ends.map(Instruction::next_ip).filter(|&after| !self.listing.ends_at(after)) {
            mark_reachable(&mut reached, blocks.partition_point(|block| block.range.start < after));
        }
        blocks.iter().zip(reached).filter(|(_, copy)| !copy.is_reachable).map(|(block, _)| block)
    }

    fn blocks(&self, targets: &[u64]) -> Vec<Block> {
        let instructions = &self.listing.instructions;
        let mut blocks: Vec<Block> = Vec::new();
        let mut start = 0;
        for (index, each) in instructions.iter().enumerate() {
            let goes_on = self.continues(each) && jump_target(each).is_none() && self.pad_of(each).is_none();
            if !goes_on || self.listing.next(index).is_none() || targets.binary_search(&each.next_ip()).is_ok() {
                let (range, successors) = (instructions[start].ip()..each.next_ip(), self.successors(index));
                blocks.push(Block { range, instructions: start..index + 1, successors, is_reachable: false });
                start = index + 1;
            }
        }
        let starts: Vec<_> = blocks.iter().map(|block| block.instructions.start).collect();
        for block in &mut blocks {
            block.successors.iter_mut().for_each(|next| *next = starts.partition_point(|start| start < next));
            block.successors.sort_unstable();
            block.successors.dedup();
        }
        blocks
    }

    /// With whether any jump is unresolved. Stray code shows that a jump has a destination that was not found.
    fn exits(&self, blocks: &[Block], has_strays: bool) -> (Vec<Exit>, bool) {
        let module = self.program.module();
        let mut exits = Vec::new();
        let is_label = |address: u64| self.listing.contains(address) && address != self.listing.parts[0].start;
        let takes_labels = self.listing.instructions.iter().filter_map(referenced_address).any(is_label);
        let mut is_unsure = self.pads.iter().any(|pad| !self.listing.contains(pad.address));
        for block in blocks {
            let last = &self.listing.instructions[block.instructions.end - 1];
            let mut exit = |kind| exits.push(Exit { address: last.ip(), kind });
            let is_outside = |target: u64| !self.listing.contains(target) && !self.listing.ends_at(target);
            match self.indirect.get(&last.ip()) {
                Some(Indirect::Table { targets, extent }) => {
                    let needed = if has_strays { Extent::Checked } else { Extent::Scanned };
                    is_unsure |= *extent < needed || targets.iter().copied().any(is_outside);
                }
                Some(Indirect::Pointer) if !module.has_frame_at(last.ip()) => {
                    let callee = self.callee(last);
                    is_unsure |= (has_strays || takes_labels) && callee == Callee::Computed;
                    exit(ExitKind::TailCall(callee));
                }
                Some(Indirect::Pointer | Indirect::Unknown) => is_unsure = true,
                None if last.flow_control() == FlowControl::Return => exit(ExitKind::Return),
                None => match jump_target(last).filter(|&target| !self.listing.contains(target)) {
                    Some(target) if module.has_frame_at(last.ip()) => is_unsure |= is_outside(target),
                    Some(_) => exit(ExitKind::TailCall(self.callee(last))),
                    None => {}
                },
            }
            // Assembly can run on into the next function.
            is_unsure |=
                block.is_reachable && self.listing.ends_at(last.next_ip()) && self.continues(last) && !is_filler(last);
        }
        (exits, is_unsure)
    }
}

fn is_filler(instruction: &Instruction) -> bool {
    is_padding(instruction) || instruction.flow_control() == FlowControl::Exception
}

fn referenced_address(instruction: &Instruction) -> Option<u64> {
    let is_fixed = instruction.is_ip_rel_memory_operand()
        || (instruction.memory_base() == Register::None && instruction.op_kinds().any(|kind| kind == OpKind::Memory));
    is_fixed.then(|| instruction.memory_displacement64())
}

fn mark_reachable(blocks: &mut [Block], from: usize) {
    let mut pending = vec![from];
    while let Some(index) = pending.pop() {
        if let Some(block) = blocks.get_mut(index).filter(|block| !block.is_reachable) {
            block.is_reachable = true;
            pending.extend(&block.successors);
        }
    }
}
