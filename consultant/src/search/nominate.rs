//! Lets samples that are already at hand suggest experiments, at any depth at once.

use whyslow_hypotheses::{Catalogue, HypothesisId};
use whyslow_metrics::{Focus, MachineFocus};

use crate::explain::{Judge, explain};
use crate::table::{Row, Shares, Table};

/// A share a little under the threshold may be a larger one with bad luck.
const WORTH_TESTING: f64 = 0.8;

pub(super) struct Nomination {
    pub(super) hypothesis: HypothesisId,
    pub(super) focus: Focus,
    pub(super) parent: Focus,
    pub(super) share: f64,
}

/// Each comes after its parent.
pub(super) fn nominate(table: &Table, catalogue: &Catalogue, threshold: f64) -> Vec<Nomination> {
    let mut nominator = Nominator { table, catalogue, threshold, nominations: Vec::new() };
    for (id, hypothesis) in catalogue.iter() {
        let root = hypothesis.root();
        nominator.admits(id, &root, &root, &table.select(hypothesis.metric, &root));
    }
    explain(table, catalogue, threshold, &mut nominator);
    nominator.nominations
}

struct Nominator<'a> {
    table: &'a Table<'a>,
    catalogue: &'a Catalogue,
    threshold: f64,
    nominations: Vec<Nomination>,
}

impl Judge for Nominator<'_> {
    /// Nominates whatever is plausible, but admits only what is likely, so that the broader foci which would stand in
    /// for a doubtful one are tested too.
    fn admits(&mut self, id: HypothesisId, focus: &Focus, parent: &Focus, rows: &[Row]) -> bool {
        let hypothesis = &self.catalogue[id];
        let threshold = hypothesis.threshold_or(self.threshold);
        let shares = Shares::total(&self.table.shares(rows, hypothesis.metric, focus));
        // Among many threads, some always look unusual by chance.
        let doubt = if matches!(focus.machine, MachineFocus::Thread(_)) { 2.5 } else { 1.0 };
        if shares.at_least(doubt) >= WORTH_TESTING * threshold {
            let (focus, parent) = (focus.clone(), parent.clone());
            self.nominations.push(Nomination { hypothesis: id, focus, parent, share: shares.value() });
        }
        shares.at_least(doubt + 1.0) > threshold
    }
}
