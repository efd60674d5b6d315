//! A module for each command, with its arguments and its `main`.

pub(crate) mod agent;
pub(crate) mod attach;
pub(crate) mod compare;
pub(crate) mod completions;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod export;
mod form;
pub(crate) mod inspect;
pub(crate) mod manual;
pub(crate) mod query;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod steer;
pub(crate) mod watch;
