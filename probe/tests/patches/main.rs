//! Patches in real processes: awkward code, machine state, calls that never return, and whole libraries.
#![cfg(target_arch = "x86_64")]

mod escapes;
mod interruptions;
mod job;
mod libraries;
mod probes;
mod shapes;
mod values;
