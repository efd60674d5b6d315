//! Reading the files that users write, and saying what is wrong with one and on which line.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod entries;
mod mistake;
mod reading;
mod values;

pub use entries::{check_names, text};
pub use mistake::{Error, Mistake, nearest, unknown};
pub use reading::{decode, from_toml, read};
pub use values::{FromText, List, Text, choose, percentage};
