use std::sync::Arc;

use whyslow_metrics::Frame;

use crate::{Evaluator, Location, Script};

/// A stack as addresses within modules: cheap to make, and equal across processes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trace {
    /// Innermost first.
    pub(crate) sites: Vec<Site>,
    pub(crate) end: End,
    /// The interpreted code that called the outermost site.
    pub(crate) script: Option<Box<(Evaluator, Script)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    /// The instruction at which the thread was sampled, or interrupted by a signal.
    Running(Location),
    /// The last byte of a call, since the return address may belong to the next line or function.
    Calling(Location),
    Generated(Arc<Frame>),
    Anonymous,
}

impl Site {
    pub(crate) fn location(&self) -> Option<&Location> {
        match self {
            Self::Running(location) | Self::Calling(location) => Some(location),
            Self::Generated(_) | Self::Anonymous => None,
        }
    }
}

/// Why the unwinding stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum End {
    Outermost,
    OutOfStack,
    TooDeep,
    Unmapped,
    NoWayOn,
}

impl Trace {
    /// Innermost first, without anonymous code. That of a caller is the last byte of its call.
    pub fn locations(&self) -> impl DoubleEndedIterator<Item = &Location> + Clone {
        self.sites.iter().filter_map(Site::location)
    }

    /// Outer frames are missing.
    pub fn is_truncated(&self) -> bool {
        self.script.as_ref().map_or(self.end != End::Outermost, |hosted| hosted.1.is_truncated)
    }

    /// It has code that is in no file, named or not.
    pub fn has_generated_code(&self) -> bool {
        self.sites.iter().any(|site| site.location().is_none())
    }

    pub fn starts_in_nameless_code(&self) -> bool {
        self.sites.first() == Some(&Site::Anonymous)
    }

    /// A longer copy of the stack might have given more frames.
    pub fn needs_more_stack(&self) -> bool {
        self.end == End::OutOfStack
    }

    /// It led to an address that is not mapped, so the address space may be out of date.
    pub fn left_known_code(&self) -> bool {
        self.end == End::Unmapped
    }
}
