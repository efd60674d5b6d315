//! The control flow of one function.

mod build;
mod indirect;
mod landing_pads;
mod listing;
mod loops;
mod no_return;

use std::ops::Range;

use iced_x86::Instruction;

pub(crate) use self::build::build;
pub(crate) use self::listing::{decoder, direct_target};
pub use self::listing::{falls_through, is_call, is_padding, jump_target};

/// Why a function's control flow is unknown. Reads as the end of a sentence about that function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecodable {
    #[error("machine code is analysed on x86-64 only")]
    Unavailable,
    #[error("neither a symbol nor an unwind table says where it ends")]
    NoBounds,
    #[error("it is too large to analyse")]
    TooLarge,
    #[error("its file could not be read: {0}")]
    Unreadable(String),
    #[error("the bytes at {0:#x} are not an instruction")]
    Invalid(u64),
    #[error("it jumps into the middle of an instruction, at {0:#x}")]
    Overlapping(u64),
    #[error("its exception table could not be understood")]
    ExceptionTable,
}

impl From<whyslow_symbols::Error> for Undecodable {
    fn from(error: whyslow_symbols::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

#[derive(Debug)]
pub struct Flow {
    pub entry: u64,
    /// The function's own range, then those of its cold parts.
    pub parts: Vec<Range<u64>>,
    /// Every instruction of every part, padding too, in order of address.
    pub instructions: Vec<Instruction>,
    /// In order of address. Each instruction is in one.
    pub blocks: Vec<Block>,
    pub exits: Vec<Exit>,
    /// Tail calls are among the exits.
    pub calls: Vec<Call>,
    /// Each comes before those inside it.
    pub loops: Vec<Loop>,
    pub landing_pads: Vec<LandingPad>,
    /// A jump has unknown destinations, so any instruction may be entered, and exits and loops may be missing.
    pub has_unresolved_jumps: bool,
    /// Sorted.
    entered: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub range: Range<u64>,
    /// Indices into [`Flow::instructions`].
    pub instructions: Range<usize>,
    /// Indices into [`Flow::blocks`], with the landing pad of a final call.
    pub successors: Vec<usize>,
    /// A known path leads here from the entry.
    pub is_reachable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub address: u64,
    pub kind: ExitKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExitKind {
    Return,
    /// The jump may be conditional.
    TailCall(Callee),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub address: u64,
    pub callee: Callee,
    /// False if the callee is known never to return.
    pub returns: bool,
}

/// [`Program::name_of`](crate::Program::name_of) names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Callee {
    /// At this address of the same module. For an IFUNC, that is its resolver's.
    Local(u64),
    /// The symbol that the loader looks for, which the same module may export.
    Import(String),
    /// Through a pointer.
    Computed,
}

/// A natural loop: its head dominates its body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The address that every iteration passes.
    pub head: u64,
    /// 1 for an outermost loop.
    pub depth: usize,
    /// Sorted indices into [`Flow::blocks`], with those of inner loops.
    pub body: Vec<usize>,
}

/// Where an exception that is thrown in a stretch of code resumes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LandingPad {
    pub covers: Range<u64>,
    pub address: u64,
}

impl Flow {
    pub fn contains(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.contains(&address))
    }

    /// The index of the instruction that starts at `address`.
    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }

    /// The index of the block that holds `address`.
    pub fn block_at(&self, address: u64) -> Option<usize> {
        let index = self.blocks.partition_point(|block| block.range.end <= address);
        self.blocks.get(index).filter(|block| block.range.start <= address).map(|_| index)
    }

    pub fn instructions_of(&self, block: &Block) -> &[Instruction] {
        &self.instructions[block.instructions.clone()]
    }

    /// Whether the function itself is known to reach `address` other than from the instruction before: as its entry,
    /// by a branch or a table, as a landing pad, or on return from a call. So is code with no known way in.
    pub fn is_entered_at(&self, address: u64) -> bool {
        self.entered.binary_search(&address).is_ok()
    }

    /// What it calls, by tail calls too, each once: its edges in the static call graph.
    pub fn callees(&self) -> Vec<&Callee> {
        let tail_calls = self.exits.iter().filter_map(|exit| match &exit.kind {
            ExitKind::TailCall(callee) => Some(callee),
            ExitKind::Return => None,
        });
        let mut callees: Vec<_> = self.calls.iter().map(|call| &call.callee).chain(tail_calls).collect();
        callees.sort();
        callees.dedup();
        callees
    }
}
