use crate::Location;

/// A stack as addresses within modules: cheap to make, and equal across processes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trace {
    /// Innermost first.
    pub(crate) sites: Vec<Site>,
    pub(crate) end: End,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    /// The instruction at which the thread was sampled, or interrupted by a signal.
    Running(Location),
    /// The last byte of a call, since the return address may belong to the next line or function.
    Calling(Location),
    Anonymous,
}

impl Site {
    pub(crate) fn location(&self) -> Option<&Location> {
        match self {
            Self::Running(location) | Self::Calling(location) => Some(location),
            Self::Anonymous => None,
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
        self.end != End::Outermost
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
