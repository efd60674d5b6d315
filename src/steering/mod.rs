//! The ways to steer a search by text: commands, scripts of them, and a socket that takes them live.

mod command;
mod job;
mod script;
pub(crate) mod socket;

pub(crate) use command::{Command, USAGE};
pub(crate) use job::JobControl;
pub(crate) use script::{Script, transcript};
