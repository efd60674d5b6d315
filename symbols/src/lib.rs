//! Unwinding and naming the code of ELF files.
//!
//! An [`Unwinder`] turns registers and a copy of a stack into a [`Trace`], given the [`Module`]s in the thread's
//! [`AddressSpace`]. A [`Namer`] turns that into functions, files and lines. Nothing here touches a process.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod cache;
mod calls;
mod contents;
mod debug_file;
mod elf;
mod error;
mod first_reading;
mod generated;
mod machine;
mod module;
mod naming;
mod script;
mod space;
mod unwind;

pub use contents::{Extent, Segment, Symbols};
pub use elf::Slot;
pub use error::Error;
pub use generated::{Generated, Listing};
pub use module::Module;
pub use naming::{Lines, LoopFinder, Namer, Position, is_mpi_interface, is_mpi_library, mpi_name};
pub use script::{Evaluator, Script};
pub use space::{AddressSpace, Location};
pub use unwind::{Registers, Trace, Unwinder};
