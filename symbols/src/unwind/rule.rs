//! How to get from a frame to its caller's, boiled down from call frame information to three registers.

use gimli::{
    BaseAddresses, CfaRule, FrameDescriptionEntry, Operation, Reader, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection,
};

use super::{End, Registers, StackCopy};
use crate::elf::PagedReader;
use crate::machine::{self, FRAME_POINTER, STACK_POINTER, WORD};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Base {
    StackPointer,
    FramePointer,
    /// The canonical frame address: the caller's stack pointer.
    Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Place {
    base: Base,
    offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FrameAddress {
    Is(Place),
    /// In signal frames and in functions that realign the stack.
    StoredAt(Place, i32),
}

#[derive(Clone, Copy, Debug)]
enum FramePointer {
    Unchanged,
    SavedAt(Place),
    Lost,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    frame: FrameAddress,
    return_address: Place,
    frame_pointer: FramePointer,
    /// The frame above did not make a call: a signal interrupted it.
    pub(super) is_signal: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    Step(Step),
    Outermost,
    /// It needs a register that is not sampled.
    Unsupported,
    /// No table covers the address.
    Missing,
}

impl Rule {
    pub(super) fn step(self) -> Result<Step, End> {
        match self {
            Self::Step(step) => Ok(step),
            Self::Outermost => Err(End::Outermost),
            Self::Unsupported | Self::Missing => Err(End::NoWayOn),
        }
    }

    pub(super) fn from_entry(
        section: &impl UnwindSection<PagedReader>,
        bases: &BaseAddresses,
        entry: &FrameDescriptionEntry<PagedReader>,
        address: u64,
    ) -> gimli::Result<Self> {
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, bases, &mut context, address)?;
        let operations = |expression: &UnwindExpression<usize>| {
            let mut operations = expression.get(section).ok()?.operations(entry.cie().encoding());
            std::iter::from_fn(|| operations.next().transpose()).take(4).collect::<gimli::Result<Vec<_>>>().ok()
        };
        let saved_at = |rule: RegisterRule<usize>| match rule {
            RegisterRule::Offset(offset) => Some(Place { base: Base::Frame, offset: offset.try_into().ok()? }),
            RegisterRule::Expression(expression) => match &operations(&expression)?[..] {
                [only] => Place::from_operation(only),
                _ => None,
            },
            _ => None,
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Place::new(*register, *offset).map(FrameAddress::Is),
            CfaRule::Expression(expression) => {
                match machine::stub_frame_size(&expression.get(section)?.0.to_slice()?, address) {
                    Some(size) => Place::new(STACK_POINTER, size).map(FrameAddress::Is),
                    None => operations(expression).and_then(|operations| FrameAddress::from_operations(&operations)),
                }
            }
        };
        let return_address = match row.register(entry.cie().return_address_register()) {
            Some(RegisterRule::Undefined) => return Ok(Self::Outermost),
            rule => rule.and_then(saved_at),
        };
        let frame_pointer = match row.register(FRAME_POINTER) {
            None | Some(RegisterRule::SameValue) => FramePointer::Unchanged,
            Some(rule) => saved_at(rule).map_or(FramePointer::Lost, FramePointer::SavedAt),
        };
        let is_signal = entry.is_signal_trampoline();
        Ok(frame.zip(return_address).map_or(Self::Unsupported, |(frame, return_address)| {
            Self::Step(Step { frame, return_address, frame_pointer, is_signal })
        }))
    }
}

impl Place {
    fn new(register: Register, offset: i64) -> Option<Self> {
        let base = match register {
            STACK_POINTER => Base::StackPointer,
            FRAME_POINTER => Base::FramePointer,
            _ => return None,
        };
        Some(Self { base, offset: offset.try_into().ok()? })
    }

    fn from_operation(operation: &Operation<PagedReader>) -> Option<Self> {
        match operation {
            Operation::RegisterOffset { register, offset, .. } => Self::new(*register, *offset),
            _ => None,
        }
    }

    fn address(self, registers: Registers, frame: u64) -> Result<u64, End> {
        let base = match self.base {
            Base::StackPointer => registers.sp,
            Base::FramePointer => registers.bp.ok_or(End::NoWayOn)?,
            Base::Frame => frame,
        };
        Ok(base.wrapping_add_signed(self.offset.into()))
    }
}

impl FrameAddress {
    fn from_operations(operations: &[Operation<PagedReader>]) -> Option<Self> {
        let (first, rest) = operations.split_first()?;
        let place = Place::from_operation(first)?;
        match rest {
            [] => Some(Self::Is(place)),
            [Operation::Deref { .. }] => Some(Self::StoredAt(place, 0)),
            [Operation::Deref { .. }, Operation::PlusConstant { value }] => {
                Some(Self::StoredAt(place, (*value).try_into().ok()?))
            }
            _ => None,
        }
    }
}

impl Step {
    /// For code that has pushed nothing since it was called.
    pub(super) const FRAMELESS: Self = Self {
        frame: FrameAddress::Is(Place { base: Base::StackPointer, offset: WORD as i32 }),
        return_address: Place { base: Base::StackPointer, offset: 0 },
        frame_pointer: FramePointer::Unchanged,
        is_signal: false,
    };

    pub(super) fn is_frameless(&self) -> bool {
        self.frame == Self::FRAMELESS.frame
    }

    pub(super) fn needs_frame_pointer(&self) -> bool {
        let (FrameAddress::Is(place) | FrameAddress::StoredAt(place, _)) = self.frame;
        place.base == Base::FramePointer
    }

    /// The caller's registers.
    pub(super) fn apply(&self, registers: Registers, stack: StackCopy) -> Result<Registers, End> {
        let frame = match self.frame {
            FrameAddress::Is(place) => place.address(registers, 0)?,
            FrameAddress::StoredAt(place, more) => {
                stack.word(place.address(registers, 0)?)?.wrapping_add_signed(more.into())
            }
        };
        // A signal handler may run on a stack of its own, at any address.
        if frame <= registers.sp && !self.is_signal {
            return Err(End::NoWayOn);
        }
        let ip = stack.word(self.return_address.address(registers, frame)?)?;
        let bp = match self.frame_pointer {
            FramePointer::Unchanged => registers.bp,
            FramePointer::SavedAt(place) => match place.address(registers, frame) {
                // Compilers go on describing the slot after an epilogue has popped it back into the register.
                Ok(slot) if slot < registers.sp => registers.bp,
                slot => slot.and_then(|slot| stack.word(slot)).ok(),
            },
            FramePointer::Lost => None,
        };
        Ok(Registers { ip, sp: frame, bp })
    }
}
