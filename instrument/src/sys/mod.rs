//! The only unsafe code in whyslow: thin wrappers of system calls, each block with its reason.
#![allow(unsafe_code)]

pub(crate) mod crash;
pub(crate) mod inheritance;
pub(crate) mod process;
pub(crate) mod punctual;
pub(crate) mod ring;
pub(crate) mod signals;
pub(crate) mod tracing;
