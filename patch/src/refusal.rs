//! Why a probe cannot be placed.

use whyslow_structure::Undecodable;

/// Each reads as a clause about the function. Addresses are the ELF file's own.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("patching is unavailable on this processor: it needs x86-64")]
    Unavailable,
    #[error("it is in a Go program, whose runtime must recognise every address that it runs")]
    Go,
    #[error("its code cannot be followed: {0}")]
    Undecodable(#[from] Undecodable),
    #[error("it shares the code at {0:#x} with another function")]
    Shared(u64),
    #[error("it has an indirect jump whose targets are unknown")]
    UnresolvedJump,
    #[error("there is no room for a jump at {0:#x}, and no padding nearby")]
    TooShort(u64),
    #[error("a branch lands in the bytes that a jump at {0:#x} would replace")]
    BranchInto(u64),
    #[error("the instruction at {0:#x} cannot be moved")]
    Immovable(u64),
    #[error("the code at {0:#x} is part of a restartable sequence, which the kernel knows by its address")]
    Restartable(u64),
    #[error("it loops back to its entry by a jump that cannot be told from a call")]
    LoopsToEntry,
    #[error("it never returns")]
    NoExit,
    #[error("it has no such call or loop at {0:#x}")]
    NoSuchPlace(u64),
    #[error("{0}")]
    BadAction(&'static str),
    #[error("its trampoline cannot be assembled: {0}")]
    Unassemblable(String),
}

impl Refusal {
    /// A few words without addresses, to group refusals by.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Unavailable => "not x86-64",
            Self::Go => "Go",
            Self::Undecodable(_) => "undecodable code",
            Self::Shared(_) => "code shared with another function",
            Self::UnresolvedJump => "unresolved indirect jump",
            Self::TooShort(_) => "no room for a jump",
            Self::BranchInto(_) => "branch into the patched bytes",
            Self::Immovable(_) => "immovable instruction",
            Self::Restartable(_) => "restartable sequence",
            Self::LoopsToEntry => "loop to the entry",
            Self::NoExit => "never returns",
            Self::NoSuchPlace(_) => "no such place",
            Self::BadAction(_) => "impossible action",
            Self::Unassemblable(_) => "cannot be assembled",
        }
    }
}

impl From<iced_x86::IcedError> for Refusal {
    fn from(error: iced_x86::IcedError) -> Self {
        Self::Unassemblable(error.to_string())
    }
}
