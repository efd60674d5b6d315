//! Where indirect jumps go: the tables of `switch` and of computed `goto`, or out through a function pointer.

use std::ops::Range;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashSet;

use super::listing::{Listing, is_call};
use crate::Program;

const MOST_ENTRIES: u64 = 1 << 16;
/// How many copies from register to register to follow.
const MOST_COPIES: usize = 6;
/// How many instructions before a table's jump its check of the index can be.
const FURTHEST_CHECK: usize = 16;
const CALLEE_SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Indirect {
    Table {
        targets: Vec<u64>,
        extent: Extent,
    },
    /// To an address that is loaded whole, passed in or returned: a function's, or a label's that has been taken.
    Pointer,
    Unknown,
}

/// How well the destinations of a jump through a table are known, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extent {
    /// On some path the destination comes from elsewhere.
    Partial,
    /// The table was read for as long as it made sense.
    Scanned,
    /// The code checks the index.
    Checked,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Entries {
    /// 32 bits each, from the table's own address.
    Offsets,
    Addresses,
}

pub(super) struct Resolver<'a> {
    pub(super) program: &'a Program,
    pub(super) listing: &'a Listing,
    /// For each instruction, by the edges that are known so far.
    pub(super) predecessors: &'a [Vec<usize>],
    /// The sorted addresses that the function refers to. A table ends before the next.
    pub(super) referenced: &'a [u64],
}

impl Resolver<'_> {
    pub(super) fn resolve(&self, jump: usize) -> Indirect {
        let instruction = &self.listing.instructions[jump];
        let origins = match instruction.op0_kind() {
            OpKind::Register => self.origins(jump, instruction.op0_register()),
            _ if instruction.is_jmp_near_indirect() => vec![jump],
            _ => return Indirect::Unknown,
        };
        let (mut all, mut least, mut is_unknown) = (Vec::new(), Extent::Checked, false);
        for origin in origins {
            match self.computed_by(origin) {
                Indirect::Table { targets, extent } => {
                    all.extend(targets);
                    least = least.min(extent);
                }
                other => (least, is_unknown) = (Extent::Partial, is_unknown || other == Indirect::Unknown),
            }
        }
        all.sort_unstable();
        all.dedup();
        match (all.is_empty(), is_unknown) {
            (true, true) => Indirect::Unknown,
            (true, false) => Indirect::Pointer,
            (false, _) => Indirect::Table { targets: all, extent: least },
        }
    }

    /// What the instruction at `index` makes a jump's destination.
    fn computed_by(&self, index: usize) -> Indirect {
        let each = &self.listing.instructions[index];
        let (first, second) = match each.mnemonic() {
            Mnemonic::Add if each.op1_kind() == OpKind::Register => (each.op0_register(), each.op1_register()),
            Mnemonic::Lea if each.is_ip_rel_memory_operand() => return Indirect::Pointer,
            Mnemonic::Lea if each.memory_index_scale() == 1 && each.memory_displacement64() == 0 => {
                (each.memory_base(), each.memory_index())
            }
            Mnemonic::Jmp | Mnemonic::Mov if each.op_kinds().any(|kind| kind == OpKind::Memory) => {
                return self.loaded_by(index);
            }
            Mnemonic::Jmp | Mnemonic::Mov | Mnemonic::Movq | Mnemonic::Pop | Mnemonic::Call => {
                return Indirect::Pointer;
            }
            Mnemonic::Cmove | Mnemonic::Cmovne => return Indirect::Pointer,
            _ => return Indirect::Unknown,
        };
        let table = [(first, second), (second, first)].into_iter().find_map(|(offset, base)| {
            let loads = self.origins(index, offset);
            let is_load = |&load: &usize| self.loads_offset(load);
            let load = *loads.first().filter(|_| loads.iter().all(is_load))?;
            self.table(self.constant(index, base)?, Entries::Offsets, (loads.len() == 1).then_some(load))
        });
        table.unwrap_or(Indirect::Unknown)
    }

    fn loads_offset(&self, index: usize) -> bool {
        let each = &self.listing.instructions[index];
        // Unoptimised, gcc loads and extends in two steps.
        each.mnemonic() == Mnemonic::Cdqe || (each.mnemonic() == Mnemonic::Movsxd && each.op1_kind() == OpKind::Memory)
    }

    /// An array of addresses holds either labels of this function or other functions.
    fn loaded_by(&self, index: usize) -> Indirect {
        let load = &self.listing.instructions[index];
        let base = match (load.memory_base(), load.memory_index_scale()) {
            (base, _) if load.memory_index() == Register::None => self.added_to(index, base),
            (Register::None, _) => Some(0),
            // Unoptimised, gcc scales the index first, and either register may hold it.
            (base, 1) => self.constant(index, base).or_else(|| self.constant(index, load.memory_index())),
            (base, _) => self.constant(index, base),
        };
        let start = base.map(|base| base.wrapping_add(load.memory_displacement64()));
        let table = start.and_then(|start| self.table(start, Entries::Addresses, Some(index)));
        let is_label = |target: &u64| self.listing.contains(*target) && *target != self.listing.parts[0].start;
        let has_label =
            |table: &Indirect| matches!(table, Indirect::Table { targets, .. } if targets.iter().any(is_label));
        table.filter(has_label).unwrap_or(Indirect::Pointer)
    }

    fn table(&self, start: u64, entries: Entries, load: Option<usize>) -> Option<Indirect> {
        let size = if entries == Entries::Offsets { 4 } else { 8 };
        let next = self.referenced.get(self.referenced.partition_point(|&address| address <= start));
        let room = next.map_or(MOST_ENTRIES, |next| ((next - start) / size).min(MOST_ENTRIES));
        let bound = load.and_then(|load| self.bound(load)).filter(|&bound| bound <= room);
        let (count, mut targets) = (bound.unwrap_or(room), Vec::new());
        while (targets.len() as u64) < count {
            let from = start.checked_add(targets.len() as u64 * size)?;
            let wanted = (count - targets.len() as u64).min(256);
            let bytes = self.program.code(from..from.checked_add(wanted * size)?).unwrap_or_default();
            let read: Vec<u64> = match entries {
                Entries::Offsets => {
                    let offsets = bytes.as_chunks().0.iter().map(|offset| i32::from_le_bytes(*offset));
                    offsets.map(|offset| start.wrapping_add_signed(offset.into())).collect()
                }
                Entries::Addresses => {
                    let places = (from..).step_by(8).zip(bytes.as_chunks().0);
                    places.map(|(place, value)| self.program.pointer_at(place, u64::from_le_bytes(*value))).collect()
                }
            };
            let before = targets.len();
            targets.extend(read.into_iter().take_while(|&target| self.is_destination(target, bound.is_some())));
            if ((targets.len() - before) as u64) < wanted {
                break;
            }
        }
        let is_whole = if bound.is_some() { targets.len() as u64 == count } else { !targets.is_empty() };
        let extent = if bound.is_some() { Extent::Checked } else { Extent::Scanned };
        is_whole.then_some(Indirect::Table { targets, extent })
    }

    fn is_destination(&self, target: u64, is_bounded: bool) -> bool {
        if self.listing.contains(target) {
            return self.listing.index_of(target).is_some();
        }
        let is_cold = |part: Range<u64>| {
            self.program.is_cold(&part)
                || (target == part.start && self.program.may_be_cold_part_of(&part, &self.listing.parts[0]))
        };
        self.listing.ends_at(target) || self.program.part_at(target).is_some_and(|part| is_bounded || is_cold(part))
    }

    /// The number of entries, if the only way to `load` compares its index with a constant.
    fn bound(&self, load: usize) -> Option<u64> {
        let instructions = &self.listing.instructions;
        let is_scaled = instructions[load].memory_index_scale() > 1;
        let mut index = is_scaled.then(|| instructions[load].memory_index().full_register())?;
        let (mut at, mut branch) = (load, None);
        for _ in 0..FURTHEST_CHECK {
            let [before] = self.predecessors[at][..] else { return None };
            let each = &instructions[before];
            if branch.is_some() && each.rflags_modified() != 0 {
                let checks = each.mnemonic() == Mnemonic::Cmp && each.op0_register().full_register() == index;
                let last = each.try_immediate(1).ok().filter(|_| checks)?;
                // A byte's constant is sign-extended.
                return if each.op0_register().size() == 1 { last & 0xff } else { last }.checked_add(1);
            }
            let passes = if each.next_ip() == instructions[at].ip() { Mnemonic::Ja } else { Mnemonic::Jbe };
            if each.mnemonic() == passes {
                branch = Some(before);
            } else if writes(&mut InstructionInfoFactory::new(), each, index) {
                let is_copy = matches!(each.mnemonic(), Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsxd);
                index = Some(each.op1_register().full_register()).filter(|&from| is_copy && from != Register::None)?;
            }
            at = before;
        }
        None
    }

    /// The one address that `register` is given on the ways to `index`. Other writes are on paths that cannot run,
    /// such as those after a call that is not known never to return, or they restore it from the stack.
    fn constant(&self, index: usize, register: Register) -> Option<u64> {
        let mut addresses = self.origins(index, register).into_iter().filter_map(|origin| {
            let each = &self.listing.instructions[origin];
            (each.mnemonic() == Mnemonic::Lea && each.is_ip_rel_memory_operand()).then(|| each.ip_rel_memory_address())
        });
        let first = addresses.next()?;
        addresses.all(|other| other == first).then_some(first)
    }

    /// The constant that was last added to `register`: unoptimised, that is how gcc indexes a table at a fixed address.
    fn added_to(&self, index: usize, register: Register) -> Option<u64> {
        let origins =
            (self.program.module().is_fixed() && register.is_gpr64()).then(|| self.origins(index, register))?;
        let [origin] = origins[..] else { return None };
        let each = &self.listing.instructions[origin];
        each.try_immediate(1).ok().filter(|_| each.mnemonic() == Mnemonic::Add)
    }

    /// The instructions that may have made the value that `register` has at `index`, looking through copies.
    fn origins(&self, index: usize, register: Register) -> Vec<usize> {
        let (mut origins, mut seen, mut info) = (Vec::new(), FxHashSet::default(), InstructionInfoFactory::new());
        let mut pending = vec![(index, register.full_register(), 0)];
        while let Some((at, register, copies)) = pending.pop() {
            for &before in self.predecessors[at].iter().filter(|&&before| seen.insert((before, register))) {
                let each = &self.listing.instructions[before];
                if !writes(&mut info, each, register) {
                    pending.push((before, register, copies));
                } else if each.mnemonic() == Mnemonic::Mov && each.op1_register().is_gpr64() && copies < MOST_COPIES {
                    pending.push((before, each.op1_register(), copies + 1));
                } else {
                    origins.push(before);
                }
            }
        }
        origins
    }
}

fn writes(info: &mut InstructionInfoFactory, instruction: &Instruction, register: Register) -> bool {
    if is_call(instruction) {
        return !CALLEE_SAVED.contains(&register);
    }
    let used = info.info(instruction).used_registers();
    used.iter().any(|used| {
        used.register().full_register() == register && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    })
}
