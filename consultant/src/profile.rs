//! Where the job's time went over some stretch, from one batch to a whole phase.

use std::collections::BTreeMap;
use std::sync::Arc;

use whyslow_metrics::{Counts, Focus, Function, Lane, LaneId, Measurement, Metric, Object, Stack, State, Wait};

use crate::sketch::{Key, Sketch, Value};

/// The kernel keeps user and system time in steps of about this size.
const COUNTER_RESOLUTION_S: f64 = 0.01;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub(crate) lane: LaneId,
    pub(crate) state: State,
    /// An estimate of time stalled on memory. That time is also in the ordinary rows.
    pub(crate) stalled: bool,
    pub(crate) stack: Option<Arc<Stack>>,
    pub(crate) object: Option<Arc<Object>>,
}

impl Site {
    pub(crate) fn counts_towards(&self, metric: Metric) -> bool {
        if self.stalled { metric == Metric::StallTime } else { metric.includes(self.state) }
    }

    pub(crate) fn is_in(&self, focus: &Focus, lanes: &[Lane]) -> bool {
        focus.contains(self.lane, &lanes[usize::from(self.lane.0)], self.stack.as_deref(), self.object.as_ref())
    }

    pub(crate) fn function(&self) -> Option<&Arc<Function>> {
        self.stack.as_ref()?.own_function()
    }

    pub(crate) fn located_by(&self) -> Option<Measurement> {
        if self.stalled { Some(Measurement::CacheMisses) } else { self.state.located_by() }
    }

    /// System time that was looked at and could not be explained has a stack with none.
    pub(crate) fn has_frames(&self) -> bool {
        self.stack.as_ref().is_some_and(|stack| !stack.frames().is_empty())
    }

    /// Whether a measurement has looked at this time. A wait can be of a known kind though its stack is unreadable.
    pub(crate) fn is_examined(&self) -> bool {
        self.stack.is_some() || self.state.wait().is_some_and(|wait| wait != Wait::Unknown)
    }
}

impl Key for Site {
    type Family = (LaneId, State, bool, bool);

    fn family(&self) -> Self::Family {
        (self.lane, self.state, self.stalled, self.stack.is_some())
    }
}

/// Thread time, and the parts of it that matter in different ways.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amount {
    pub(crate) time_s: f64,
    /// The job's end waited for it, directly or through other waits.
    pub(crate) critical_s: f64,
    /// Critical with no other critical wait before it. This part adds up to the elapsed time.
    pub(crate) foremost_s: f64,
    /// A supervisor's wait, such as a join, which only hands the blame on.
    pub(crate) relayed_s: f64,
    /// The thread was doing work around then, and was not merely idle.
    pub(crate) working_s: f64,
    /// Waiting that the job's own threads caused.
    pub(crate) internal_s: f64,
    pub(crate) samples: f64,
}

impl Amount {
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self {
            time_s: self.time_s * factor,
            critical_s: self.critical_s * factor,
            foremost_s: self.foremost_s * factor,
            relayed_s: self.relayed_s * factor,
            working_s: self.working_s * factor,
            internal_s: self.internal_s * factor,
            samples: self.samples,
        }
    }

    pub(crate) fn internal_part(&self) -> f64 {
        ratio(self.internal_s, self.time_s)
    }

    /// The time that is worth a mention even where it delays nothing. Idling is not.
    pub(crate) fn burden_s(&self, state: State) -> f64 {
        match state.wait() {
            wait if wait.is_none_or(Wait::is_hindrance) => self.working_s,
            Some(Wait::Pipe) => self.working_s * self.internal_part(),
            _ => 0.0,
        }
    }
}

impl Value for Amount {
    fn weight(&self) -> f64 {
        self.time_s
    }

    fn add(&mut self, other: Self) {
        self.time_s += other.time_s;
        self.critical_s += other.critical_s;
        self.foremost_s += other.foremost_s;
        self.relayed_s += other.relayed_s;
        self.working_s += other.working_s;
        self.internal_s += other.internal_s;
        self.samples += other.samples;
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    pub(crate) duration_s: f64,
    pub(crate) rows: Sketch<Site, Amount>,
    pub(crate) counts: BTreeMap<LaneId, Counts>,
    /// How many times each measurement would have looked at a thread that lived throughout.
    pub(crate) looks: BTreeMap<Measurement, f64>,
    /// Those of the measurement that finds the time in MPI, which depends on whether the ranks poll or block.
    pub(crate) looks_at_mpi: f64,
    /// The processors that the job may use, times the duration.
    pub(crate) capacity_s: f64,
    /// Of one batch: some of its threads stand for several ranks.
    pub(crate) has_pools: bool,
}

impl Profile {
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.duration_s += other.duration_s;
        self.capacity_s += other.capacity_s;
        self.looks_at_mpi += other.looks_at_mpi;
        self.rows.absorb(&other.rows);
        for (lane, counts) in &other.counts {
            *self.counts.entry(*lane).or_default() += *counts;
        }
        for (measurement, looks) in &other.looks {
            *self.looks.entry(*measurement).or_default() += looks;
        }
    }

    /// By the counters, for no measurement.
    pub(crate) fn looks_by(&self, measurement: Option<Measurement>) -> f64 {
        match measurement {
            Some(measurement) => self.looks.get(&measurement).copied().unwrap_or(0.0),
            None => self.duration_s / COUNTER_RESOLUTION_S,
        }
    }
}

/// Zero where there is no whole.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
