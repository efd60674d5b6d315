//! The symbols of the tree.

use whyslow_consultant::{ExperimentView, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mark {
    True,
    WasTrue,
    False,
    Undecided,
    Queued,
    Unmeasurable,
    Pruned,
    // These two stand beside one of the others.
    Measuring,
    Finding,
}

impl Mark {
    pub const ALL: [Self; 9] = [
        Self::True,
        Self::WasTrue,
        Self::False,
        Self::Undecided,
        Self::Queued,
        Self::Unmeasurable,
        Self::Pruned,
        Self::Measuring,
        Self::Finding,
    ];

    pub fn of(experiment: &ExperimentView) -> Self {
        match experiment.status {
            Status::False if experiment.confirmed_at_s.is_some() => Self::WasTrue,
            // A new phase reopens everything, and the run may end before a sample is taken in it.
            Status::Undecided if experiment.confirmed_at_s.is_some() && experiment.value.is_none() => Self::WasTrue,
            status => Self::of_status(status),
        }
    }

    pub fn of_status(status: Status) -> Self {
        match status {
            Status::True => Self::True,
            Status::False => Self::False,
            Status::Undecided => Self::Undecided,
            Status::Queued => Self::Queued,
            Status::Unmeasurable => Self::Unmeasurable,
            Status::Pruned => Self::Pruned,
        }
    }

    pub fn symbol(self) -> &'static str {
        self.wording().0
    }

    pub fn name(self) -> &'static str {
        self.wording().1
    }

    pub fn meaning(self) -> &'static str {
        self.wording().2
    }

    fn wording(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::True => ("●", "true", "true: its share of time is past the threshold, marked │"),
            Self::WasTrue => ("◐", "was true", "true earlier, and since then false or not measured"),
            Self::False => ("○", "false", "false: its share of time is below the threshold"),
            Self::Undecided => ("?", "undecided", "undecided: there are too few samples to tell"),
            Self::Queued => ("…", "queued", "queued: the budget cannot pay for its measurement yet"),
            Self::Unmeasurable => ("⊘", "unmeasurable", "unmeasurable on this machine"),
            Self::Pruned => ("×", "pruned", "pruned by you"),
            Self::Measuring => ("~", "measuring", "a measurement is on for its sake"),
            Self::Finding => ("★", "finding", "a finding, with the part of the run that a fix would save"),
        }
    }
}
