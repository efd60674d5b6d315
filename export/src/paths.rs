//! The call path of each row of the profile, with named stand-ins for what is not code.

use std::borrow::Cow;

use whyslow_consultant::ProfileRow;
use whyslow_metrics::{Frame, State};
use whyslow_report::names;

use crate::labels;

/// TAU spells out every prefix of a path, so its size goes with the square of the depth.
const MOST_FRAMES: usize = 512;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step<'a> {
    Code(&'a Frame),
    /// Shown in square brackets.
    Note(Cow<'static, str>),
}

impl Step<'_> {
    /// Never blank, and without control characters.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Code(frame) if frame.function.name.trim().is_empty() => "[unnamed]".to_owned(),
            Self::Code(frame) => names::safe(frame.function.name.trim_matches(' ')),
            Self::Note(note) => format!("[{note}]"),
        }
    }
}

/// Outermost first, and never empty.
pub(crate) fn calls(row: &ProfileRow) -> Vec<Step<'_>> {
    let Some(stack) = row.stack.as_ref().filter(|stack| !stack.frames().is_empty()) else {
        return vec![Step::Note("no stack".into())];
    };
    let cut = stack.frames().len().saturating_sub(MOST_FRAMES);
    let missing = (cut > 0 || stack.is_truncated()).then(|| Step::Note("outer frames missing".into()));
    missing.into_iter().chain(stack.frames()[cut..].iter().map(|frame| Step::Code(frame))).collect()
}

/// For formats that have no labels: any state but plain computing is one more step.
pub(crate) fn calls_and_state(row: &ProfileRow) -> Vec<Step<'_>> {
    let mut steps = calls(row);
    if !matches!(row.state, State::User | State::Allocating) {
        steps.push(Step::Note(labels::state(row.state).into()));
    }
    steps
}

pub(crate) fn microseconds(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64
}
