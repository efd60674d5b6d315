//! Sets up and reads a contract's gauges.

use super::Consultant;
use crate::gauges::{Gauge, Reading, Subject};
use crate::view::Summary;

impl Consultant {
    /// Gauges are known by the order in which they are added.
    pub fn add_gauge(&mut self, gauge: Gauge) {
        let probe = match &gauge.subject {
            Subject::Probe(probe) => self.probes.add(probe.clone(), self.search.now_s),
            _ => None,
        };
        self.request_changed |= probe.is_some();
        self.gauges.add(gauge, probe);
        self.plan();
    }

    /// Each is absent while too little has been measured. The last ones rest on the very findings of the report.
    pub fn read_gauges(&mut self) -> Vec<Option<Reading>> {
        let last = self.has_finished.then(|| self.view());
        last.iter().for_each(|view| self.gauges.note_findings(&view.findings, self.search.now_s));
        let (mut readings, search) = (self.gauges.read(self.search.now_s, self.has_finished), &self.search);
        self.gauges.doubt(&mut readings, |name| {
            let Some(id) = search.catalogue.find(name) else { return true };
            let is_listed =
                |summary: &Summary| summary.not_tested.iter().any(|it| it.topic == search.catalogue[id].topic);
            self.orders.is_paused()
                || search.is_pruned(id, &search.catalogue[id].root())
                || last.as_ref().is_some_and(|view| view.summary.too_short || is_listed(&view.summary))
        });
        readings
    }

    /// Whether any time has been seen in the focus of this gauge.
    pub fn has_gauge_matched(&self, index: usize) -> bool {
        self.gauges.has_matched(index)
    }
}
