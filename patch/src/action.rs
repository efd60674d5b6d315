//! Where a probe goes, and what it does there.

use crate::Refusal;

/// A place in a function. Addresses are the ELF file's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// Passed once in each call. A loop back to the first instruction is no call.
    Entry,
    /// Every return and tail call.
    Exits,
    /// Just before the call instruction at this address.
    CallSite(u64),
    LoopHead(u64),
}

/// What a probe does besides counting, which each one does. The default only counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Action {
    /// Time each call, from [`Place::Entry`] to its return or tail call.
    pub times: bool,
    /// Fire once each time that it is armed (see [`Layout::ARMED`](crate::Layout::ARMED)), rather than always.
    pub is_armed: bool,
    /// At [`Place::Entry`], return values are logged by an entry of their own when the call returns.
    pub logs: Vec<Value>,
}

/// Eight bytes to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// From 0 to 5, among the arguments in integer registers. At a call site these are the callee's.
    Argument(u8),
    /// From 0 to 7: the low half of that vector register.
    FloatArgument(u8),
    Return,
    FloatReturn,
    /// At the ELF file's own address, in the function's module. Its 1, 2, 4 or 8 bytes are extended with zeros.
    Variable {
        address: u64,
        size: u8,
    },
}

impl Value {
    pub(crate) fn is_returned(self) -> bool {
        matches!(self, Self::Return | Self::FloatReturn)
    }
}

impl Action {
    const MAX_LOGS: usize = 16;

    /// Whether a probe at the entry has work to do when the call ends.
    pub(crate) fn follows_calls(&self) -> bool {
        self.times || self.logs.iter().any(|value| value.is_returned())
    }

    pub(crate) fn check(&self, place: Place) -> Result<(), Refusal> {
        let fault = |value: &Value| match (*value, place) {
            (Value::Argument(6..), _) => Some("only arguments 0 to 5 are in integer registers"),
            (Value::FloatArgument(8..), _) => Some("only arguments 0 to 7 are in vector registers"),
            (Value::Argument(_) | Value::FloatArgument(_), Place::Exits | Place::LoopHead(_)) => {
                Some("arguments can be logged only at an entry or a call site")
            }
            (Value::Return | Value::FloatReturn, Place::CallSite(_) | Place::LoopHead(_)) => {
                Some("a return value can be logged only for a function's calls or exits")
            }
            (Value::Variable { size, .. }, _) if ![1, 2, 4, 8].contains(&size) => {
                Some("only a variable of 1, 2, 4 or 8 bytes can be logged")
            }
            _ => None,
        };
        let fault = (self.logs.iter().find_map(fault))
            .or((self.logs.len() > Self::MAX_LOGS).then_some("a probe can log at most 16 values"))
            .or((self.times && place != Place::Entry).then_some("only whole calls can be timed"));
        fault.map_or(Ok(()), |fault| Err(Refusal::BadAction(fault)))
    }
}
