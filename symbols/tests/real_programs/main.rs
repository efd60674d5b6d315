//! Unwinds and names programs that real compilers and linkers have just built.
#![cfg(target_arch = "x86_64")]

mod damage;
mod harness;
mod naming;
mod unwinding;
