//! The crate's only unsafe code: thin wrappers of system calls, each block with its reason.
#![allow(unsafe_code)]

pub(crate) mod passing;
pub mod process;
pub(crate) mod tracing;
