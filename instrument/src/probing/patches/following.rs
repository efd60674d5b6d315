//! Catching new code before it runs: after an exec, and when a library is loaded.

use std::time::Duration;

use crossbeam::channel::Receiver;
use whyslow_probe::{Arrival, Error, Event, Process};

use super::Patches;
use crate::agent::proc;
use crate::probing::family::Family;

const EXEC_PATIENCE: Duration = Duration::from_secs(1);
/// The launched job is let go only after the rest of whyslow is ready.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(10);

/// A process that waits, with new code, for [`Patches::attend`].
pub(crate) struct Halt {
    pub pid: u32,
    /// Absent after an exec.
    _arrival: Option<Arrival>,
}

impl Patches {
    /// Rings when there may be a halt.
    pub(crate) fn bell(&self) -> Receiver<()> {
        self.bell.1.clone()
    }

    /// Only the user's probes need this. Once on, it stays on until [`Patches::end`].
    pub(crate) fn start_following(&mut self) {
        self.is_following = true;
    }

    /// For a launched job that is still held.
    pub(crate) fn catch_exec(&mut self, pid: u32) {
        match self.helper.as_ref().map(|helper| helper.catch_exec(pid)) {
            Ok(Ok(())) => {
                self.awaited_exec = Some(pid);
                let _ = self.bell.0.try_send(());
            }
            Ok(Err(error)) => self.note_escape(pid, &error),
            Err(_) => {}
        }
    }

    pub(crate) fn launch(&mut self) -> Option<Halt> {
        let pid = self.awaited_exec.take()?;
        let outcome = self.helper.as_ref().ok()?.await_exec(pid, LAUNCH_PATIENCE);
        self.after_exec(pid, outcome)
    }

    pub(crate) fn arrivals(&self) -> Vec<Arrival> {
        self.lineages.values().flat_map(|lineage| lineage.process.arrivals()).collect()
    }

    pub(crate) fn admit(&mut self, arrival: Arrival) -> Option<Halt> {
        let tid = arrival.tid;
        if arrival.event == Event::Exec {
            let outcome = arrival.follow_exec(self.helper.as_ref().ok()?, EXEC_PATIENCE);
            return self.after_exec(tid, outcome);
        }
        let pid = proc::field(&proc::read(format!("/proc/{tid}/status")).ok()?, "Tgid:")?;
        Some(Halt { pid: pid.try_into().ok()?, _arrival: Some(arrival) })
    }

    fn after_exec(&mut self, tid: u32, outcome: Result<Option<Process>, Error>) -> Option<Halt> {
        let process = outcome.inspect_err(|error| self.note_escape(tid, error)).ok()??;
        let pid = process.pid();
        self.coverage.remove(&pid);
        self.found_lineage(process);
        Some(Halt { pid, _arrival: None })
    }

    /// Puts in what the process lacks, and lets it go on.
    pub(crate) fn attend(&mut self, halt: Halt, family: &Family) {
        if let Some(member) = family.members.get(&halt.pid) {
            self.cover(halt.pid, member);
        }
        let own = self.coverage.get(&halt.pid).and_then(|coverage| self.lineages.get_mut(&coverage.own?));
        own.into_iter().for_each(|lineage| lineage.process.release());
    }

    pub(super) fn is_followed(&mut self, pid: u32) -> bool {
        self.has_gate(pid, Event::Libraries)
    }

    fn has_gate(&mut self, pid: u32, event: Event) -> bool {
        let coverage = self.coverage_of(pid);
        let ids: Vec<_> = coverage.own.iter().chain(&coverage.inherited).copied().collect();
        ids.iter().filter_map(|id| self.lineages.get(id)).any(|lineage| lineage.gates.contains(&event))
    }

    pub(super) fn follow(&mut self, pid: u32) {
        for event in [Event::Libraries, Event::Exec] {
            if self.is_following && self.helper.is_ok() && !self.has_gate(pid, event) {
                self.shut_gate(pid, event).unwrap_or_else(|error| self.note_escape(pid, &error));
            }
        }
    }

    fn shut_gate(&mut self, pid: u32, event: Event) -> Result<(), Error> {
        let id = self.own_lineage(pid)?;
        let (lineage, bell) = (self.lineages.get_mut(&id).ok_or(Error::Gone)?, self.bell.0.clone());
        let outcome = lineage.process.watch(event, move || _ = bell.try_send(()));
        // The C library may be yet to come, and a thread may move on. Anything else would only fail again.
        if !matches!(outcome, Err(Error::NotFound { .. } | Error::Busy)) {
            lineage.gates.push(event);
        }
        self.trampolines.add(lineage.process.trampolines());
        outcome
    }

    fn note_escape(&mut self, pid: u32, error: &Error) {
        if !matches!(error, Error::Gone | Error::NotFound { .. }) {
            let sentence = || format!("Counts may fall short, since process {pid} could not be followed: {error}.");
            self.shortfall.get_or_insert_with(sentence);
        }
    }
}
