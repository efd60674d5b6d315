//! Internal to whyslow: starting, following and measuring a live job.

mod agent;
mod doctor;
mod launch;
mod pauser;
mod stopper;
mod sys;

pub use agent::{Agent, AgentError, Options, Survey, Target, survey};
pub use doctor::{Check, Obstacle, examine_machine};
pub use launch::{Attendant, EndRequests, HeldJob, Job, allow_background_writes, job_writes_to_terminal};
pub use pauser::Pauser;
pub use stopper::{Interrupted, StopError, Stopper};
