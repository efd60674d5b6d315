//! Whose time is the job's time? Blame starts at the root thread and flows along the waits seen at each moment.

mod causes;
mod chains;
mod deadlock;
mod holders;
mod standing;
mod wait_graph;

pub(crate) use causes::{Causes, Culprit, Link};
pub(crate) use chains::{Chains, LaneSet, Snapshot};
pub(crate) use deadlock::{Cycle, Deadlocks, Waiter};
pub(crate) use holders::Holders;
pub(crate) use standing::{Role, Standing};
pub(crate) use wait_graph::WaitGraph;
