//! The structure of what real compilers and linkers make of the programs in `tests/programs`.
#![cfg(target_arch = "x86_64")]

mod build;
mod damaged;
mod flow;
mod loops;
mod names;
