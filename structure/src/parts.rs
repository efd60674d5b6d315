//! Parts: the stretches of code that one symbol or one unwind entry bounds. A function has one, and one more if the
//! compiler has moved its unlikely paths away.

use std::ops::Range;

use crate::Program;

const NOP: u8 = 0x90;
const FUNCTION_ALIGNMENT: u64 = 16;

impl Program {
    pub(crate) fn part_at(&self, address: u64) -> Option<Range<u64>> {
        if self.module().is_stub(address) {
            return None;
        }
        self.symbols().covering(address).or_else(|| self.module().function_at(address))
    }

    /// Whether `part` is certainly not a function of its own.
    pub(crate) fn is_cold(&self, part: &Range<u64>) -> bool {
        self.is_cold_given(part, &self.symbols().names_at(part.start))
    }

    pub(crate) fn is_cold_given(&self, part: &Range<u64>, symbols: &[String]) -> bool {
        // `.cold.1` can also be a function that clang has outlined, and calls.
        symbols.iter().any(|symbol| symbol.ends_with(".cold"))
            || (symbols.iter().all(|symbol| symbol.contains(".cold.") || symbol.contains(".__part."))
                && self.starts_in_a_frame(part))
    }

    /// A function starts with only its return address on the stack.
    fn starts_in_a_frame(&self, part: &Range<u64>) -> bool {
        let (module, second) = (self.module(), part.start.saturating_add(1));
        // A landing pad cannot be at offset 0, so a `nop` may come first.
        module.has_frame_at(part.start)
            || (part.contains(&second)
                && self.code(part.start..second).is_ok_and(|first| first == [NOP])
                && module.has_frame_at(second))
    }

    /// Stripped of its name, the cold part of a function with no frame looks like a function. If one of two parts
    /// jumps into the middle of the other, the cold one is the unaligned one, or else the first.
    pub(crate) fn may_be_cold_part_of(&self, part: &Range<u64>, function: &Range<u64>) -> bool {
        let is_named = |part: &Range<u64>| !self.symbols().names_at(part.start).is_empty();
        let rank = |part: &Range<u64>| (part.start.is_multiple_of(FUNCTION_ALIGNMENT), part.start);
        !is_named(part) && (is_named(function) || rank(part) < rank(function))
    }
}
