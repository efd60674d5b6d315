//! The ways into a module's code that one pass over all of it shows.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind};
use whyslow_symbols::{Error, Module};

use crate::Program;
use crate::flow::{decoder, direct_target};

const CHUNK: u64 = 1 << 20;
const LONGEST_INSTRUCTION: u64 = 15;
const MOST_CODE: u64 = 2 << 30;

pub(crate) struct Entries {
    /// With symbols and the starts of unwind entries.
    branched_to: AddressSet,
    /// What an instruction or a word of data may hold the address of.
    taken: AddressSet,
    /// The starts of two parts of which one jumps to the other, each way round, sorted.
    partners: Vec<(u64, u64)>,
}

impl Entries {
    pub(crate) fn scan(program: &Program) -> Result<Self, Error> {
        let module = program.module();
        let code = module.code_ranges();
        let span = code.iter().cloned().reduce(|all, next| all.start.min(next.start)..all.end.max(next.end));
        let span = Some(span.unwrap_or_default()).filter(|span| span.end - span.start <= MOST_CODE);
        let span = span.ok_or(Error::TooLarge("code"))?;
        let mut entries =
            Self { branched_to: AddressSet::new(&span), taken: AddressSet::new(&span), partners: Vec::new() };

        let symbols = program.symbols().extents().map(|symbol| symbol.range.start);
        let mut starts: Vec<_> = symbols.chain(module.unwound_starts()).chain([module.entry_point()]).collect();
        starts.iter().copied().chain(module.exported_addresses()).for_each(|start| entries.branched_to.insert(start));
        starts.extend(code.iter().map(|range| range.start));
        starts.sort_unstable();
        starts.dedup();
        for range in code {
            entries.scan_code(module, range, &starts)?;
        }
        entries.partners.sort_unstable();
        entries.partners.dedup();

        module.for_each_pointer(|_, address| entries.taken.insert(address))?;
        if module.is_fixed() {
            entries.scan_data(module)?;
        }
        Ok(entries)
    }

    /// Decoding begins afresh at each of `starts`, so that data among the code misleads it no further.
    fn scan_code(&mut self, module: &Module, range: Range<u64>, starts: &[u64]) -> Result<(), Error> {
        let (mut at, mut instruction) = (range.start, Instruction::default());
        while at < range.end {
            let (first, last) = (at, range.end.min(at.saturating_add(CHUNK)));
            let bytes = module.bytes(first..last.saturating_add(LONGEST_INSTRUCTION))?;
            if (bytes.len() as u64) < last - first {
                return Err(Error::Damaged("code past the end of its segment".to_owned()));
            }
            while at < last {
                let next = starts.partition_point(|&start| start <= at);
                let part = starts[next - 1]..starts.get(next).copied().unwrap_or(u64::MAX);
                let mut decoder = decoder(&bytes[(at - first) as usize..], at);
                while decoder.can_decode() && (at..part.end.min(last)).contains(&decoder.ip()) {
                    decoder.decode_out(&mut instruction);
                    self.note(&instruction, &part, starts, module.is_fixed());
                }
                at = if decoder.ip() > at { decoder.ip().min(part.end) } else { u64::MAX };
            }
        }
        Ok(())
    }

    fn note(&mut self, instruction: &Instruction, part: &Range<u64>, starts: &[u64], is_fixed: bool) {
        if let Some(target) = direct_target(instruction) {
            self.branched_to.insert(target);
            if instruction.mnemonic() != Mnemonic::Call
                && !part.contains(&target)
                && let Some(&other) = starts[..starts.partition_point(|&start| start <= target)].last()
            {
                self.partners.extend([(part.start, other), (other, part.start)]);
            }
        } else if instruction.mnemonic() == Mnemonic::Lea && (is_fixed || instruction.is_ip_rel_memory_operand()) {
            self.taken.insert(instruction.memory_displacement64());
        } else if is_fixed && matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Push) {
            let last = instruction.op_count().saturating_sub(1);
            if matches!(instruction.op_kind(last), OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64)
            {
                self.taken.insert(instruction.immediate(last));
            }
        }
    }

    /// With no relocations to say which words are addresses, any may be.
    fn scan_data(&mut self, module: &Module) -> Result<(), Error> {
        for segment in module.segments() {
            let start = segment.addresses.start;
            let (first, end) =
                (start.saturating_add(start.wrapping_neg() % 8), start.saturating_add(segment.file_size));
            for chunk in (first..end).step_by(CHUNK as usize) {
                let bytes = module.bytes(chunk..end.min(chunk.saturating_add(CHUNK)))?;
                bytes.as_chunks().0.iter().for_each(|word| self.taken.insert(u64::from_le_bytes(*word)));
            }
        }
        Ok(())
    }

    pub(crate) fn is_branched_to(&self, address: u64) -> bool {
        self.branched_to.contains(address)
    }

    pub(crate) fn is_taken(&self, address: u64) -> bool {
        self.taken.contains(address)
    }

    /// The starts of the parts that jump to the one at `start`, or that it jumps to.
    pub(crate) fn partners(&self, start: u64) -> impl Iterator<Item = u64> {
        let from = &self.partners[self.partners.partition_point(|pair| pair.0 < start)..];
        from.iter().take_while(move |pair| pair.0 == start).map(|pair| pair.1)
    }
}

/// A bit for each byte of code. Other addresses are ignored.
struct AddressSet {
    start: u64,
    words: Vec<u64>,
}

impl AddressSet {
    fn new(span: &Range<u64>) -> Self {
        Self { start: span.start, words: vec![0; (span.end - span.start).div_ceil(64) as usize] }
    }

    fn insert(&mut self, address: u64) {
        let offset = address.wrapping_sub(self.start);
        if let Some(word) = self.words.get_mut((offset / 64) as usize) {
            *word |= 1 << (offset % 64);
        }
    }

    fn contains(&self, address: u64) -> bool {
        let offset = address.wrapping_sub(self.start);
        self.words.get((offset / 64) as usize).is_some_and(|word| word >> (offset % 64) & 1 == 1)
    }
}
