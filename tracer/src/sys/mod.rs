//! The crate's only unsafe code: thin wrappers of system calls, each block with its reason.
#![allow(unsafe_code)]

pub mod process;
pub(crate) mod tracing;
