//! Functions, control flow and loops of a binary.
//!
//! A [`Program`] lists a module's [`Routine`]s, and gives the [`Flow`] of each. Addresses are the file's own. What
//! cannot be established is reported, as an [`Undecodable`] or in [`Flow::has_unresolved_jumps`], and never guessed.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod entries;
mod flow;
mod lookup;
mod parts;
mod program;
mod restartable;
mod routine;
mod source;

pub use flow::{
    Block, Call, Callee, Exit, ExitKind, Flow, LandingPad, Loop, Undecodable, falls_through, is_call, is_padding,
    jump_target,
};
pub use lookup::Variable;
pub use program::Program;
pub use routine::Routine;
pub use source::{SampledLoops, SourceLine, SourceLoop, Sources};
