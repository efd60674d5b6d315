//! The record of what the search decided, when and why.

use std::collections::BTreeMap;

use whyslow_metrics::Measurement;

use crate::view::{Decision, Event, ExperimentId};

const MOST_DECISIONS: usize = 1024;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Experiment(ExperimentId),
    Instrument(Measurement),
    Phases,
    Others,
}

fn subject(event: &Event) -> Subject {
    match event {
        Event::Experiment { id, .. } => Subject::Experiment(*id),
        Event::Instrument { measurement, .. } => Subject::Instrument(*measurement),
        Event::Phase { .. } => Subject::Phases,
        Event::Steer { .. } | Event::Folded => Subject::Others,
    }
}

pub(crate) struct Log {
    decisions: Vec<Decision>,
    /// How many at the end have not been told of.
    untold: usize,
}

impl Default for Log {
    fn default() -> Self {
        Self { decisions: Vec::with_capacity(MOST_DECISIONS), untold: 0 }
    }
}

impl Log {
    pub(crate) fn decisions(&self) -> &[Decision] {
        &self.decisions
    }

    pub(crate) fn record(&mut self, at_s: f64, event: Event, reason: impl Into<String>) {
        if self.decisions.len() == MOST_DECISIONS {
            self.fold();
        }
        self.decisions.push(Decision { at_s, event, reason: reason.into(), folded: 0 });
        self.untold = (self.untold + 1).min(MOST_DECISIONS / 2);
    }

    pub(crate) fn take_news(&mut self) -> Vec<Decision> {
        self.decisions[self.decisions.len() - std::mem::take(&mut self.untold)..].to_vec()
    }

    /// Keeps, of the older half, only the last word on each subject.
    fn fold(&mut self) {
        let mut latest = BTreeMap::<Subject, (usize, Decision)>::new();
        for (order, mut decision) in self.decisions.drain(..MOST_DECISIONS / 2).enumerate() {
            let subject = subject(&decision.event);
            decision.folded += latest.get(&subject).map_or(0, |(_, earlier)| earlier.folded + 1);
            latest.insert(subject, (order, decision));
        }
        let mut kept: Vec<(usize, Decision)> = latest.into_values().collect();
        kept.sort_by_key(|(order, _)| *order);
        let excess = kept.len().saturating_sub(MOST_DECISIONS / 4);
        let summary = kept.drain(..excess).map(|(_, decision)| decision).reduce(|earlier, later| Decision {
            at_s: later.at_s,
            event: Event::Folded,
            reason: "the log was full".to_owned(),
            folded: earlier.folded + later.folded + 1,
        });
        self.decisions.splice(..0, summary.into_iter().chain(kept.into_iter().map(|(_, decision)| decision)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::Status;

    #[test]
    fn a_full_log_stays_in_order_and_accounts_for_every_entry() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut log = Log::default();
        for step in 0..20_000 {
            let id = ExperimentId(random.u64(0..=step / 10));
            log.record(step as f64, Event::Experiment { id, status: Status::False }, "");
        }
        let decisions = log.decisions();
        assert!(decisions.len() <= MOST_DECISIONS);
        assert!(decisions.is_sorted_by_key(|decision| decision.at_s));
        assert_eq!(decisions.iter().map(|decision| decision.folded + 1).sum::<u64>(), 20_000);
    }
}
