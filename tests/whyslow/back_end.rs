//! The two ways in which running code is sampled.

use crate::sandbox::{Sandbox, skip};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BackEnd {
    Perf,
    Stops,
}

impl BackEnd {
    /// Asking takes a sandbox, so it must come before the test makes its own.
    pub(crate) fn available() -> Vec<Self> {
        if Sandbox::out_of_turn(&[]).check("whyslow doctor").stdout.contains("ok  perf events") {
            return vec![Self::Perf, Self::Stops];
        }
        skip("in part: this machine refuses perf events to ordinary users", false);
        vec![Self::Stops]
    }

    /// Goes before `whyslow`, in a sandbox that has the program `refuse`.
    pub(crate) fn wrapper(self) -> &'static str {
        if self == Self::Stops { "./refuse perf" } else { "" }
    }
}
