//! One hypothesis, tested at one focus.

use whyslow_hypotheses::HypothesisId;
use whyslow_metrics::{Focus, Measurement, Metric};

use crate::table::Shares;
use crate::view::{ExperimentId, Status};

/// However many samples agree, a verdict needs this much time: one long call is not yet a bottleneck.
const SHORTEST_TEST_S: f64 = 0.29;
/// For how long an undecided experiment is worth the full sampling rate.
const PATIENCE_S: f64 = 3.0;
const SHORTEST_SURGE_S: f64 = 0.19;
const FIRST_RETRY_DELAY_S: f64 = 0.5;
const LONGEST_RETRY_DELAY_S: f64 = 30.0;

pub(crate) struct Experiment {
    pub(crate) id: ExperimentId,
    pub(crate) hypothesis: HypothesisId,
    pub(crate) metric: Metric,
    pub(crate) focus: Focus,
    pub(crate) threshold: f64,
    pub(crate) status: Status,
    pub(crate) created_at_s: f64,
    pub(crate) confirmed_at_s: Option<f64>,
    pub(crate) was_rejected: bool,
    /// Since it was last opened. The samples that nominated it are no part of this.
    pub(crate) fresh: Shares,
    /// The share that it was suspected of when it was last opened.
    suspicion: f64,
    /// Over every time that it was open, for a cost that brief phases never give time to confirm.
    overall: Shares,
    fresh_s: f64,
    /// For how long, since it was rejected, every batch has contradicted that.
    surge_s: f64,
    retry_delay_s: f64,
    retry_at_s: f64,
}

impl Experiment {
    pub(super) fn new(
        id: ExperimentId,
        hypothesis: HypothesisId,
        metric: Metric,
        focus: Focus,
        threshold: f64,
        now_s: f64,
    ) -> Self {
        Self {
            id,
            hypothesis,
            metric,
            focus,
            threshold,
            status: Status::Undecided,
            created_at_s: now_s,
            confirmed_at_s: None,
            was_rejected: false,
            fresh: Shares::default(),
            suspicion: 1.0,
            overall: Shares::default(),
            fresh_s: 0.0,
            surge_s: 0.0,
            retry_delay_s: FIRST_RETRY_DELAY_S,
            retry_at_s: 0.0,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.status, Status::Queued | Status::Undecided | Status::True)
    }

    pub(super) fn may_retry(&self, now_s: f64) -> bool {
        self.status == Status::False && now_s >= self.retry_at_s
    }

    pub(super) fn open(&mut self, suspicion: f64) {
        (self.status, self.suspicion, self.fresh, self.fresh_s) =
            (Status::Undecided, suspicion, Shares::default(), 0.0);
    }

    /// What was rejected in an old phase deserves a prompt hearing in a new one.
    pub(super) fn forgive(&mut self) {
        (self.retry_delay_s, self.retry_at_s) = (FIRST_RETRY_DELAY_S, 0.0);
    }

    pub(crate) fn source(&self) -> Option<Measurement> {
        self.metric.source(&self.focus)
    }

    pub(crate) fn wants(&self) -> Option<Measurement> {
        self.metric.wanted(&self.focus, self.status == Status::True).filter(|_| self.is_open())
    }

    pub(super) fn also_wants(&self) -> &'static [Measurement] {
        match self.metric {
            // It needs the stacks of waiting threads as well as those of running ones.
            Metric::TotalTime if self.is_open() => &[Measurement::WaitStacks],
            // Only the calls' arguments tell what is sent, and what a wait for a request is a wait for.
            Metric::MpiTime if self.status == Status::True => &[Measurement::MpiCalls, Measurement::Messages],
            _ => &[],
        }
    }

    pub(super) fn expected_share(&self) -> f64 {
        if self.fresh_s > 0.0 { self.fresh.value() } else { self.suspicion }
    }

    /// A share near the threshold would take long to decide at any rate, and matters least.
    pub(super) fn is_urgent(&self) -> bool {
        self.status != Status::True && self.fresh_s < PATIENCE_S && self.expected_share() >= 1.5 * self.threshold
    }

    /// Whether a rejected cost has come back so strongly that a retry should not wait for a nomination.
    pub(super) fn surges(&mut self, shares: Shares, duration_s: f64) -> bool {
        self.surge_s = if shares.value() >= 3.0 * self.threshold { self.surge_s + duration_s } else { 0.0 };
        self.surge_s >= SHORTEST_SURGE_S
    }

    /// Returns the verdict, if these shares changed it.
    pub(super) fn weigh(&mut self, shares: Shares, duration_s: f64, now_s: f64) -> Option<Status> {
        self.fresh.add(shares);
        self.overall.add(shares);
        self.fresh_s += duration_s;
        let verdict = if self.fresh_s < SHORTEST_TEST_S {
            return None;
        } else if self.fresh.is_below(self.threshold) {
            Status::False
        } else if self.fresh.is_above(self.threshold)
            || (self.confirmed_at_s.is_none() && self.overall.is_above(self.threshold))
        {
            Status::True
        } else {
            return None;
        };
        if verdict == self.status {
            return None;
        }
        self.status = verdict;
        if verdict == Status::True {
            self.confirmed_at_s.get_or_insert(now_s);
        } else {
            self.was_rejected = true;
            self.retry_at_s = now_s + self.retry_delay_s;
            self.retry_delay_s = (2.0 * self.retry_delay_s).min(LONGEST_RETRY_DELAY_S);
        }
        Some(verdict)
    }
}
