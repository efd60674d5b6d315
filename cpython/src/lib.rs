//! Reading the frames of a running Python interpreter from outside, with no pause.
//!
//! The memory changes as it is read, so every object is checked, and a stack is whole or is not given at all.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod build;
mod code;
mod interpreter;
mod layout;
mod lines;
mod memory;
mod ownership;

pub use build::Build;
pub use interpreter::Interpreter;
pub use memory::Memory;
