//! The lines of a loop. Its instructions come from every function that is inlined into it, and the optimiser lends
//! some of them the lines of declarations outside it, so the extremes of their lines would often be false.

use std::sync::Arc;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use whyslow_metrics::Function;
use whyslow_symbols::{Lines, Position};

use crate::{Flow, Loop, is_padding};

const MOST_INSTRUCTIONS: usize = 20_000;
/// Of a loop's instructions, for an inlined call to be taken as holding the whole loop.
const LEAST_SHARE: f64 = 0.9;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLoop {
    /// The innermost function outside the system runtimes that holds the whole loop.
    pub function: Arc<Function>,
    pub file: Arc<str>,
    pub lines: whyslow_metrics::Loop,
}

pub(super) fn locate(flow: &Flow, of: &Loop, lines: &mut Lines) -> Option<SourceLoop> {
    let blocks = || of.body.iter().filter_map(|&block| flow.blocks.get(block));
    if !lines.are_known() || blocks().map(|block| block.instructions.len()).sum::<usize>() > MOST_INSTRUCTIONS {
        return None;
    }
    // The chain of inlined calls at each instruction, and whether it decides if the loop goes on.
    let mut chains = Vec::new();
    for block in blocks() {
        let is_end = |next: &usize| of.body.binary_search(next).is_err() || flow.blocks[*next].range.start == of.head;
        let ends_an_iteration = block.successors.iter().any(is_end);
        for each in flow.instructions_of(block).iter().filter(|each| does_work(each)) {
            let decides = ends_an_iteration && each.flow_control() == FlowControl::ConditionalBranch;
            let chain = lines.at(each.ip());
            if chain.first().is_some_and(|real| real.frame.line.is_some()) {
                chains.push((chain, decides));
            }
        }
    }
    let (model, _) = chains.iter().find(|(_, decides)| *decides).or(chains.first())?;
    let holds_loop = |depth: &usize| {
        let inside = || chains.iter().map(|(chain, decides)| (is_same_call(chain, model, *depth), *decides));
        inside().all(|(is_inside, decides)| is_inside || !decides)
            && inside().filter(|(is_inside, _)| *is_inside).count() as f64 >= LEAST_SHARE * chains.len() as f64
    };
    let depth = (0..model.len()).take_while(holds_loop).filter(|&depth| !model[depth].frame.function.runtime).last()?;

    let Position { frame: owner, declared_at } = &model[depth];
    let frames = chains.iter().filter(|(chain, _)| is_same_call(chain, model, depth));
    let numbers = frames.map(|(chain, _)| &chain[depth].frame).filter(|frame| frame.file == owner.file);
    // Debug information loses track of some inlined code, which then has its own lines in the caller's frame.
    let numbers = numbers.filter_map(|frame| frame.line).filter(|&line| Some(line) >= *declared_at);
    let lines = whyslow_metrics::Loop { first_line: numbers.clone().min()?, last_line: numbers.max()? };
    Some(SourceLoop { function: owner.function.clone(), file: owner.file.clone()?, lines })
}

/// Whether two chains are in the same call of the same function at `depth`.
fn is_same_call(one: &[Position], other: &[Position], depth: usize) -> bool {
    let (Some(one), Some(other)) = (one.get(..=depth), other.get(..=depth)) else { return false };
    one[depth].frame.function == other[depth].frame.function
        && one.iter().zip(other).take(depth).all(|(one, other)| one.frame == other.frame)
}

/// False of what compilers add wherever it suits them: copies, constants, spills, comparisons, jumps and padding.
fn does_work(instruction: &Instruction) -> bool {
    use Mnemonic::{Cmp, Comisd, Comiss, Test, Ucomisd, Ucomiss, Vcomisd, Vcomiss, Vucomisd, Vucomiss};
    use Mnemonic::{Jmp, Lea, Mov, Movapd, Movaps, Movd, Movdqa, Movq, Movsd, Movss, Movsxd, Movzx};
    use Mnemonic::{Pxor, Vmovapd, Vmovaps, Vmovdqa, Vmovq, Vmovsd, Vmovss, Vpxor, Vxorpd, Vxorps, Xor, Xorpd, Xorps};
    let is_stored = instruction.op0_kind() == OpKind::Memory;
    match instruction.mnemonic() {
        Mov | Movzx | Movsxd | Movd | Movq | Movss | Movsd | Movaps | Movapd | Movdqa | Vmovq | Vmovss | Vmovsd
        | Vmovaps | Vmovapd | Vmovdqa => {
            let base = instruction.memory_base();
            instruction.memory_index() != Register::None
                || !(matches!(base, Register::None | Register::RSP) || (base == Register::RIP && !is_stored))
        }
        Xor | Pxor | Xorps | Xorpd | Vpxor | Vxorps | Vxorpd => {
            is_stored || instruction.op0_register() != instruction.op1_register()
        }
        Lea => !matches!(instruction.memory_base(), Register::RIP | Register::RSP),
        // An earlier comparison is repeated beside its branch, with its own line. The branch has the right one.
        Cmp | Test | Comisd | Comiss | Ucomisd | Ucomiss | Vcomisd | Vcomiss | Vucomisd | Vucomiss => false,
        Jmp => false,
        _ => !is_padding(instruction),
    }
}
