//! An earlier run's verdicts, which set the order of the first experiments. They are never evidence.

use std::collections::BTreeSet;

use whyslow_hypotheses::{Catalogue, HypothesisId};
use whyslow_metrics::{Focus, MachineFocus};

use super::Search;
use crate::view::{ExperimentView, Status, View};

const MOST_LEADS: usize = 16;
/// What was ruled out waits for the leads to be decided, but no longer than this.
const LONGEST_DELAY_S: f64 = 2.0;

#[derive(Default)]
pub(super) struct History {
    /// What was found, the greatest gain first.
    leads: Vec<(HypothesisId, Focus)>,
    /// What was ruled out, until its turn comes. Samples can still nominate it.
    deferred: BTreeSet<HypothesisId>,
}

impl History {
    /// Hypotheses that `catalogue` lacks are passed over.
    pub(super) fn of(earlier: &View, catalogue: &Catalogue) -> Self {
        let known = |experiment: &ExperimentView| catalogue.find(&experiment.hypothesis);
        let found = earlier.findings.iter().filter_map(|finding| {
            let experiment = earlier.experiments.iter().find(|experiment| experiment.id == finding.experiment)?;
            // What is proved is not tested, but its parent is.
            let id = catalogue.lineage(known(experiment)?).find(|id| !catalogue[*id].metric.is_proved())?;
            Some((id, if catalogue[id].scope.is_some() { catalogue[id].root() } else { lasting(&experiment.focus) }))
        });
        let leads: Vec<_> = found.take(MOST_LEADS).collect();
        let is_led_to =
            |id: HypothesisId| leads.iter().any(|(lead, _)| catalogue.lineage(*lead).any(|each| each == id));
        let ruled_out = earlier.experiments.iter().filter_map(|experiment| {
            let never_held = experiment.status == Status::False && experiment.confirmed_at_s.is_none();
            known(experiment).filter(|id| never_held && experiment.focus == catalogue[*id].root() && !is_led_to(*id))
        });
        // With no lead, nothing deserves to go first.
        let deferred = if leads.is_empty() { BTreeSet::new() } else { ruled_out.collect() };
        Self { leads, deferred }
    }
}

/// The part of a focus that means the same in another run: not a thread, nor a lock that has only an address.
fn lasting(focus: &Focus) -> Focus {
    let machine = Some(focus.machine.clone()).filter(|machine| !matches!(machine, MachineFocus::Thread(_)));
    let object = focus.object.clone().filter(|object| !object.name.starts_with("0x"));
    Focus { code: focus.code.clone(), machine: machine.unwrap_or_default(), object }
}

impl Search {
    pub(super) fn open_leads(&mut self) {
        let reason = || "an earlier run found it".to_owned();
        for (id, focus) in self.history.leads.clone() {
            let lineage: Vec<HypothesisId> = self.catalogue.lineage(id).collect();
            for ancestor in lineage.into_iter().rev() {
                self.open(ancestor, &self.catalogue[ancestor].root(), None, 1.0, &reason);
            }
            self.open(id, &focus, Some(&Focus::default()), 1.0, &reason);
        }
    }

    pub(crate) fn is_deferred(&self, id: HypothesisId) -> bool {
        self.catalogue.lineage(id).any(|ancestor| self.history.deferred.contains(&ancestor))
    }

    pub(super) fn open_deferred_if_due(&mut self) {
        let is_pending = |(id, focus): &(HypothesisId, Focus)| {
            self.experiment(*id, focus).is_some_and(|lead| matches!(lead.status, Status::Queued | Status::Undecided))
        };
        if self.history.deferred.is_empty()
            || (self.now_s < LONGEST_DELAY_S && self.history.leads.iter().any(is_pending))
        {
            return;
        }
        for id in std::mem::take(&mut self.history.deferred) {
            let holds = |id: HypothesisId| {
                self.experiment(id, &self.catalogue[id].root()).is_some_and(|root| root.status == Status::True)
            };
            if self.catalogue.parent(id).is_none_or(holds) {
                let reason = || "an earlier run ruled it out, so it comes last".to_owned();
                self.open(id, &self.catalogue[id].root(), None, 1.0, &reason);
            }
        }
    }
}
