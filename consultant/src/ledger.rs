//! The whole run so far, phase by phase, as findings and the summary read it.

use whyslow_metrics::Focus;
use whyslow_metrics::Metric;

use crate::blame::{Causes, Chains, Cycle, Snapshot};
use crate::calls::Calls;
use crate::observer::Observer;
use crate::phases::Phases;
use crate::profile::Profile;
use crate::roster::Roster;
use crate::table::{Shares, Table};
use crate::view::{Phase, ProfileRow};

pub(crate) struct Ledger<'a> {
    /// One stretch for each of `phases`.
    pub(crate) table: Table<'a>,
    pub(crate) phases: Vec<Phase>,
    pub(crate) roster: &'a Roster,
    pub(crate) causes: &'a Causes,
    pub(crate) deadlock: Option<&'a Cycle>,
    pub(crate) calls: &'a Calls,
    chains: &'a Chains,
}

impl<'a> Ledger<'a> {
    /// `current` is the profile of the phase that is still going on.
    pub(crate) fn new(observer: &'a Observer, phases: &'a Phases, current: &'a Profile) -> Self {
        let profiles = phases.past.iter().map(|phase| phase.profile()).chain([current]).collect();
        let past = phases.past.iter().map(|phase| Phase { id: phase.id, spans: phase.spans.clone() });
        let latest = Phase { id: phases.current_id, spans: phases.current_span().into_iter().collect() };
        Self {
            table: Table::new(profiles, &observer.roster.lanes),
            phases: past.chain([latest]).collect(),
            roster: &observer.roster,
            causes: &observer.causes,
            deadlock: observer.deadlocks.proved(),
            calls: &observer.calls,
            chains: &observer.chains,
        }
    }

    /// The whole job's shares in each phase.
    pub(crate) fn shares(&self, metric: Metric) -> Vec<Shares> {
        let whole = Focus::default();
        self.table.shares(&self.table.select(metric, &whole), metric, &whole)
    }

    /// `chosen` has a flag for each phase.
    pub(crate) fn spans<'b>(&'b self, chosen: &'b [bool]) -> impl Iterator<Item = [f64; 2]> + 'b {
        self.phases.iter().zip(chosen).filter(|(_, chosen)| **chosen).flat_map(|(phase, _)| phase.spans.iter().copied())
    }

    pub(crate) fn snapshots(&self) -> &'a [Snapshot] {
        self.chains.snapshots()
    }

    pub(crate) fn snapshots_in(&self, chosen: &[bool]) -> Vec<&'a Snapshot> {
        let spans = crate::phases::joined(self.spans(chosen));
        let is_inside =
            |snapshot: &&Snapshot| spans.iter().any(|[start, end]| (*start..=*end).contains(&snapshot.at_s));
        self.chains.snapshots().iter().filter(is_inside).collect()
    }

    pub(crate) fn profile_rows(&self) -> Vec<ProfileRow> {
        let rows = self.table.times().map(|row| ProfileRow {
            phase: self.phases[row.stretch].id,
            lane: row.site.lane,
            state: row.site.state,
            stack: row.site.stack.clone(),
            object: row.site.object.clone(),
            time_s: row.amount.time_s,
            critical_s: row.amount.critical_s,
            samples: row.amount.samples as u64,
        });
        rows.collect()
    }
}
