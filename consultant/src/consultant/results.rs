//! What the search has to show, at any moment.

use whyslow_metrics::{Lane, Measurement};

use super::{Consultant, TIME_TO_REFINE_S};
use crate::findings::findings;
use crate::ledger::Ledger;
use crate::view::{Decision, ExperimentView, Finding, Summary, View};
use crate::{efficiency, summary};

const MOST_PROFILE_ROWS: usize = 4096;

impl Consultant {
    /// The entries of the log since it was last asked.
    pub fn poll_decisions(&mut self) -> Vec<Decision> {
        self.search.log.take_news()
    }

    /// As in the view, which costs far more.
    pub fn experiments(&self) -> (Vec<ExperimentView>, &[Lane]) {
        (self.search.views(&self.budget.request.rates), &self.observer.roster.lanes)
    }

    pub fn elapsed_s(&self) -> f64 {
        self.search.now_s
    }

    pub fn view(&self) -> View {
        let mut current = self.phases.since(0.0);
        current.rows.limit(MOST_PROFILE_ROWS, &mut self.random.clone());
        let ledger = Ledger::new(&self.observer, &self.phases, &current);
        let findings = findings(&self.search, &ledger);
        View {
            summary: self.summary(&ledger, &findings),
            limits: self.limits(&ledger),
            findings,
            experiments: self.search.views(&self.budget.request.rates),
            decisions: self.search.log.decisions().to_vec(),
            lanes: self.observer.roster.lanes.clone(),
            grid: self.search.grid.clone(),
            usage: self.usage.grid(),
            profile: ledger.profile_rows(),
            probes: self.probes.view(),
            events: self.events.view(),
            messages: self.messages.view(self.has_finished),
            phases: ledger.phases,
        }
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        findings(&self.search, &Ledger::new(&self.observer, &self.phases, &self.phases.since(0.0)))
    }

    fn summary(&self, ledger: &Ledger, findings: &[Finding]) -> Summary {
        let (ruled_out, not_tested) = summary::clearances(&self.search, ledger, findings);
        let decided =
            self.search.experiments().any(|experiment| experiment.confirmed_at_s.is_some() || experiment.was_rejected);
        Summary {
            elapsed_s: self.search.now_s,
            threshold: self.search.threshold,
            overhead: self.budget.overhead(),
            threads: self.observer.roster.threads_seen,
            processes: self.observer.roster.processes_seen,
            processors_used: efficiency::processors_used(ledger),
            efficiency: efficiency::of_threads(ledger),
            ranks: efficiency::of_ranks(ledger),
            breakdown: summary::breakdown(&self.search.catalogue, ledger),
            too_short: !decided || (findings.is_empty() && self.search.now_s < TIME_TO_REFINE_S),
            ruled_out,
            not_tested,
            paused: self.orders.is_paused(),
            hosts: self.hosts.view(),
        }
    }

    fn limits(&self, ledger: &Ledger) -> Vec<String> {
        let samples: f64 = ledger.table.rows.iter().map(|row| row.amount.samples).sum();
        let say = |holds: bool, sentence: &str| holds.then(|| sentence.to_owned());
        let lost = format!("{} samples were lost, so the shares are less precise.", self.lost_samples);
        let own = [
            self.search.groups.limit(),
            self.search.pruning_limit(&ledger.table),
            self.orders.limit(),
            self.probes.limit(),
            self.messages.limit(!self.search.refusals.contains_key(&Measurement::Messages)),
            say(self.lost_samples as f64 > 0.05 * samples, &lost),
            say(
                self.observer.roster.ran_out_of_lanes,
                "There were too many threads to follow singly, so the later ones are counted together by command name, \
                 and gains may be too high.",
            ),
            say(
                self.search.dropped_a_confirmation,
                "There were too many bottlenecks to remember, so some from earlier phases are missing.",
            ),
        ];
        let reported = self.hosts.limits().chain(self.limits.iter().map(|limit| limit.sentence.clone()));
        reported.chain(summary::blind_spots(&self.search, ledger)).chain(own.into_iter().flatten()).collect()
    }
}
