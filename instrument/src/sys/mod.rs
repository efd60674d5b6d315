//! The crate's only unsafe code: thin wrappers of system calls, each block with its reason.
#![allow(unsafe_code)]

pub(crate) mod commands;
pub(crate) mod crash;
pub(crate) mod inheritance;
pub(crate) mod kinship;
pub(crate) mod niceness;
pub(crate) mod punctual;
pub(crate) mod ring;
pub(crate) mod signals;
pub(crate) mod ticks;
