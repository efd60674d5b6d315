//! Sets up and reads a contract's gauges.

use super::Consultant;
use crate::gauges::{Gauge, Reading, Subject};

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
        if self.has_finished {
            self.gauges.note_findings(&self.view().findings, self.search.now_s);
        }
        self.gauges.read(self.search.now_s, self.has_finished)
    }

    /// Whether any time has been seen in the focus of this gauge.
    pub fn has_gauge_matched(&self, index: usize) -> bool {
        self.gauges.has_matched(index)
    }
}
