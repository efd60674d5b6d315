//! What is wrong with the user's probes, told once each time that it changes.

use std::collections::BTreeMap;

use whyslow_metrics::{ProbeId, ProbeProblem};

const MOST_PROBLEMS: usize = 4096;

#[derive(Default)]
pub(super) struct Problems {
    standing: BTreeMap<(ProbeId, Option<String>), String>,
    fresh: Vec<ProbeProblem>,
}

impl Problems {
    /// `name` is a function's, or none for the probe as a whole.
    pub(super) fn set(&mut self, probe: ProbeId, name: Option<&str>, sentence: Option<String>) {
        let subject = (probe, name.map(str::to_owned));
        if self.standing.get(&subject) == sentence.as_ref() {
            return;
        }
        self.standing.remove(&subject);
        if self.standing.len() < MOST_PROBLEMS {
            self.standing.extend(sentence.clone().map(|sentence| (subject.clone(), sentence)));
            self.fresh.push(ProbeProblem { probe, name: subject.1, sentence });
        }
    }

    pub(super) fn forget(&mut self, probe: ProbeId) {
        self.standing.retain(|(id, _), _| *id != probe);
    }

    pub(super) fn take_fresh(&mut self) -> Vec<ProbeProblem> {
        std::mem::take(&mut self.fresh)
    }
}
