//! Keeps the contract: readings go to the keeper, its deeds to the actuators, and their outcomes into the record.

use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, never};
use serde_json::json;
use whyslow_contract::{Deed, Keeper, Turn};
use whyslow_report::contract::{ActionJson, progress_line};

use super::Search;
use super::actuators::Ended;
use crate::console;

/// How long the report waits to learn whether the contract's commands went well. They are left running.
const COMMAND_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Enforcer {
    pub(super) keeper: Keeper,
    /// None once the last have been given.
    pub(super) deeds: Option<Sender<Deed>>,
    pub(super) outcomes: Receiver<Ended>,
}

impl Search {
    pub(super) fn outcomes(&self) -> Receiver<Ended> {
        self.enforcer.as_ref().map_or_else(never, |enforcer| enforcer.outcomes.clone())
    }

    /// Once the search is over, the job is left alone.
    pub(super) fn enforce(&mut self) {
        let Some(Enforcer { keeper, deeds: Some(sender), .. }) = &mut self.enforcer else { return };
        let now_s = self.consultant.elapsed_s();
        let deeds = keeper.judge(now_s, &self.consultant.read_gauges());
        for Turn { rule, is_violated, degree } in keeper.take_turns() {
            self.stream.tell("rule", now_s, || json!({ "rule": rule, "violated": is_violated, "degree": degree }));
        }
        let is_over = self.helm.is_over;
        deeds.into_iter().filter(|deed| !(is_over && deed.action.changes_job())).for_each(|deed| _ = sender.send(deed));
    }

    pub(super) fn take_outcome(&mut self, (deed, outcome): Ended) {
        let Some(record) = self.enforcer.as_mut().and_then(|it| it.keeper.record(deed, outcome)) else { return };
        self.stream.tell("action", record.at_s, || ActionJson::of(&record));
        self.recorder.hurry();
        self.viewer.hurry();
        if !(self.helm.is_over || self.quiet || self.viewer.is_watching()) {
            console::print_if_room(&[progress_line(&record)]);
        }
    }

    /// Call it once the consultant has finished.
    pub(super) fn close_contract(&mut self) {
        self.enforce();
        let Some(enforcer) = &mut self.enforcer else { return };
        enforcer.deeds = None;
        let (outcomes, deadline) = (self.outcomes(), Instant::now() + COMMAND_PATIENCE);
        while let Ok(outcome) = outcomes.recv_deadline(deadline) {
            self.take_outcome(outcome);
        }
        if let Some(Enforcer { keeper, .. }) = &mut self.enforcer {
            let (readings, consultant) = (self.consultant.read_gauges(), &self.consultant);
            keeper.close(consultant.elapsed_s(), &readings, |index| consultant.has_gauge_matched(index));
        }
    }

    /// The status that the contract wants in place of the job's.
    pub(crate) fn chosen_status(&self) -> Option<u8> {
        self.enforcer.as_ref()?.keeper.conduct().status
    }
}
