//! Internal to whyslow: starting, following and measuring a live job.

mod agent;
mod doctor;
mod launch;
mod stopper;
mod sys;

pub use agent::{Agent, AgentError, Survey, Target, survey};
pub use doctor::{Check, Obstacle, examine_machine};
pub use launch::{EndRequests, HeldJob, Job, allow_background_writes};
pub use stopper::{Interrupted, StopError, Stopper};
