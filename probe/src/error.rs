//! Why a probe did not go in.

use std::io;

use whyslow_patch::Refusal;
use whyslow_tracer::editing::Fault;

/// Why something could not be done. The process runs on as it was. Each message reads as a clause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The point cannot be patched safely, or patching is unavailable on this processor.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// No loaded module has such a function.
    #[error("there is no function {name}{}", if nearest.is_empty() { String::new() } else { format!(" (nearest: {})", nearest.join(", ")) })]
    NotFound {
        /// What was asked for.
        name: String,
        /// Names like it.
        nearest: Vec<String>,
    },
    /// The process has ended, or has replaced its program.
    #[error("{}", Fault::Gone)]
    Gone,
    /// The process may not be traced by this user, or by one that is not its ancestor.
    #[error("{}", Fault::Denied)]
    Denied,
    /// This other process, such as a debugger, is tracing it.
    #[error("{}", Fault::Traced(*.0))]
    Traced(u32),
    /// A thread would not stop, or would not leave the bytes that were to change. A later try may succeed.
    #[error("{}", Fault::Busy)]
    Busy,
    /// The function's bytes are not its file's. It has been unloaded or patched, perhaps before a fork.
    #[error("{}", Fault::Changed)]
    Changed,
    /// Nothing in the process can be patched safely, for this reason.
    #[error("{0}")]
    Unsafe(String),
    /// The [`Helper`](crate::Helper) has been killed. Probes that are in place stay, and do no harm.
    #[error("{}", Fault::HelperGone)]
    HelperGone,
    /// Memory, descriptors or the like have run out.
    #[error("{0}")]
    System(String),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Gone => Self::Gone,
            Fault::Denied => Self::Denied,
            Fault::Traced(tracer) => Self::Traced(tracer),
            Fault::Busy => Self::Busy,
            Fault::Changed => Self::Changed,
            Fault::Unsafe(reason) => Self::Unsafe(reason),
            Fault::HelperGone => Self::HelperGone,
            Fault::System(_) => Self::System(format!("setting up probes failed: {fault}")),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Fault::from(error).into()
    }
}
