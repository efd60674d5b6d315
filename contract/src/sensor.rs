//! A sensor: something measured, and the range over which it turns from fine to violated.

use whyslow_consultant::{Gauge, Reading, Subject};
use whyslow_hypotheses::Catalogue;
use whyslow_store::Unit;
use whyslow_userfile::unknown;

use crate::condition::{Degree, UNKNOWN};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sensor {
    pub(crate) name: String,
    pub(crate) gauge: Gauge,
    pub(crate) range: Range,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Range {
    /// They differ, and either may be the larger.
    Between { fine: f64, violated: f64 },
    /// Violated by any value above zero.
    AnyAtAll,
}

impl Sensor {
    pub(crate) fn degree(&self, reading: Option<Reading>) -> Degree {
        match (reading, self.range) {
            (None, _) => UNKNOWN,
            (Some(reading), Range::AnyAtAll) => [f64::from(reading.value > 0.0); 2],
            (Some(reading), Range::Between { fine, violated }) => {
                let [a, b] = reading.interval.map(|value| ((value - fine) / (violated - fine)).clamp(0.0, 1.0));
                [a.min(b), a.max(b)]
            }
        }
    }
}

pub(crate) fn unit_of(subject: &Subject) -> Unit {
    match subject {
        Subject::Metric(..) | Subject::Finding(..) => Unit::Share,
        Subject::Probe(probe) if probe.reads_variable() => Unit::Number,
        Subject::Probe(_) => Unit::PerSecond,
    }
}

/// The names of a hypothesis and of all under it, whether by the tree or by their names.
pub(crate) fn family_of(name: &str, catalogue: &Catalogue) -> Result<Vec<String>, String> {
    let wanted = format!("{}/", name.trim_end_matches('/').to_lowercase());
    let is_under = |id| format!("{}/", catalogue[id].name.to_lowercase()).starts_with(&wanted);
    let members = catalogue.iter().filter(|(id, _)| catalogue.lineage(*id).any(is_under));
    let names: Vec<String> = members.map(|(_, hypothesis)| hypothesis.name.clone()).collect();
    let all = || Vec::from_iter(catalogue.iter().map(|(_, hypothesis)| hypothesis.name.as_str()));
    if names.is_empty() { Err(unknown("hypothesis", name, &all())) } else { Ok(names) }
}
