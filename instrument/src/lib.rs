//! Internal to whyslow: starting, following and measuring a live job.

mod acting;
mod agent;
mod doctor;
mod launch;
mod pauser;
mod probing;
mod selection;
pub mod stand_in;
mod sys;

pub use acting::{Actuator, Rewriting, start_command};
pub use agent::{Agent, AgentError, Event, EventError, Options, Survey, Target, survey};
pub use doctor::{Check, Obstacle, examine_machine};
pub use launch::{Attendant, EndRequests, HeldJob, Job, allow_background_writes, job_writes_to_terminal};
pub use pauser::Pauser;
pub use probing::check_patching;
pub use selection::{Selection, SelectionError};
pub use whyslow_tracer::{Interrupted, StopError, Stopper};
