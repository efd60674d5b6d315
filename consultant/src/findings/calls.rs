//! What probes add to findings: how many calls make up a cost, and how large they are.

use whyslow_metrics::{CodeFocus, Metric, State};

use crate::calls::Calls;
use crate::explain::Explanation;
use crate::search::Search;
use crate::sketch::dominant;
use crate::table::{Row, Table, weight};
use crate::view::Finding;

/// Fewer calls than this may not be typical.
const FEWEST_SIZES: f64 = 10.0;

/// The library's wrapper runs in user mode, and goes with the small calls that it makes: one fix, so one finding.
pub(super) fn add_wrappers<'a>(table: &Table<'a>, explanations: &mut Vec<Explanation<'a>>) {
    let call_of = |row: &Row<'a>| Some((row.site.function()?, row.site.stack.as_ref()?.runtime_call()?));
    let mut absorbed = Vec::new();
    for found in explanations.iter_mut().filter(|found| found.rows.iter().all(|row| row.site.state == State::SmallIo)) {
        let call = dominant(found.rows.iter().map(|row| (call_of(row), row.weight())), 0.5);
        if call.is_some() && !absorbed.contains(&call) {
            found.rows.extend(table.times().filter(|row| row.site.state == State::User && call_of(row) == call));
            absorbed.push(call);
        }
    }
    for found in explanations.iter_mut().filter(|found| found.rows.iter().all(|row| row.site.state == State::User)) {
        let before = weight(&found.rows);
        found.rows.retain(|row| !absorbed.contains(&call_of(row)));
        if weight(&found.rows) < before / 2.0 {
            found.rows.clear();
        }
    }
    explanations.retain(|found| !found.rows.is_empty());
}

/// Returns the finding with its figures, under `cpu/small-calls` if that was proved.
pub(super) fn complete(mut finding: Finding, search: &Search, calls: &Calls, explanation: &Explanation) -> Finding {
    let (hypothesis, focus) = (&search.catalogue[explanation.hypothesis], &explanation.narrowed);
    let mut note = |name: &str, figure: Option<f64>| finding.evidence.extend(figure.map(|it| (name.to_owned(), it)));
    match (hypothesis.metric, &focus.code) {
        (Metric::UserTime, CodeFocus::Function(function)) if hypothesis.built_in => {
            if let Some(count) = calls.count(function) {
                note("calls_per_s", count.calls_per_s());
                note("mean_call_s", count.mean_call_s());
            }
            if let Some(proof) = search.proof_of_small_calls(function) {
                finding.experiment = proof.id;
                finding.hypothesis.clone_from(&search.catalogue[proof.hypothesis].name);
            }
        }
        (metric, CodeFocus::All | CodeFocus::Function(_))
            if matches!(
                metric,
                Metric::SmallIoTime | Metric::AllocatorTime | Metric::SmallMessageTime | Metric::TransferTime
            ) =>
        {
            // Transfers are told from waits for a rank only after their calls were measured.
            let sized = if metric == Metric::TransferTime { Metric::MpiTime } else { metric };
            let sizes = calls.sizes(|state| sized.includes(state), focus);
            if sizes.seen >= FEWEST_SIZES {
                note("bytes_per_call", Some(sizes.mean_bytes()));
                note("calls_per_s", sizes.calls_per_s());
            }
        }
        _ => {}
    }
    finding
}
