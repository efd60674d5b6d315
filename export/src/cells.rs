//! The cells of both grids, flattened for formats that are tables.

use whyslow_analysis::probes;
use whyslow_consultant::{Span, View};
use whyslow_metrics::{Bucket, Cell, CodeFocus, Focus, Histogram, MachineFocus, Metric, ProbeSite};

use crate::labels;

/// What is measured, and where. A part of the focus is empty where it is not narrowed.
pub(crate) const HEADINGS: [&str; 8] = ["unit", "metric", "scope", "code", "module", "process", "thread", "object"];

/// More of the focus. These come last in a row, since earlier releases lacked them.
pub(crate) const RANK_HEADINGS: [&str; 2] = ["host", "ranks"];

/// Each cell with its text under [`HEADINGS`] and [`RANK_HEADINGS`].
pub(crate) fn cells(view: &View) -> impl Iterator<Item = ([String; HEADINGS.len()], [String; 2], &Cell)> {
    [("share", &view.grid), ("threads", &view.usage)].into_iter().flat_map(move |(unit, grid)| {
        grid.cells().map(move |(metric, focus, cell)| {
            let lane = if let MachineFocus::Thread(id) = focus.machine { labels::lane(view, id) } else { None };
            (describe(view, unit, metric, focus), [labels::host(view, lane).to_owned(), labels::ranks(lane)], cell)
        })
    })
}

/// The histories of probed places, in the same form. The scope is the probe's point.
pub(crate) fn probe_cells(view: &View) -> impl Iterator<Item = ([String; HEADINGS.len()], Cell)> {
    probes::sites(view).flat_map(|site| {
        let ProbeSite { name, module, detail, .. } = &site.seen.site;
        let own = if site.is_variable() { ("value", "probe-value") } else { ("per-second", "probe-hits") };
        let busy = site.seen.history.as_ref().filter(|_| site.timing().is_some()).map(|history| &history.busy);
        [(own, site.history(), site.value()), (("threads", "probe-time"), busy, None)].into_iter().filter_map(
            move |((unit, metric), histogram, current)| {
                let description = [unit, metric, site.point(), name, module, "", "", detail.as_deref().unwrap_or("")];
                Some((description.map(str::to_owned), Cell { current, histogram: histogram?.clone() }))
            },
        )
    })
}

fn describe(view: &View, unit: &str, metric: Metric, focus: &Focus) -> [String; HEADINGS.len()] {
    let (scope, code, module) = match &focus.code {
        CodeFocus::All => ("", String::new(), ""),
        CodeFocus::Module(module) => ("module", String::new(), module.as_str()),
        CodeFocus::Group(group) => ("group", group.name.clone().unwrap_or_else(|| group.to_string()), ""),
        CodeFocus::Under(function) => ("under", function.name.clone(), function.module.as_str()),
        CodeFocus::Function(function) => ("function", function.name.clone(), function.module.as_str()),
    };
    let (process, thread) = match &focus.machine {
        MachineFocus::All => ("", String::new()),
        MachineFocus::Process(name) => (name.as_str(), String::new()),
        MachineFocus::Thread(id) => (labels::process(labels::lane(view, *id)), labels::thread(view, *id)),
    };
    let object = focus.object.as_ref().map_or("", |object| &object.name);
    [unit, &labels::keyword(metric), scope, &code, module, process, &thread, object].map(str::to_owned)
}

/// Each bucket with its span, gaps too. The last one ends with the run.
pub(crate) fn buckets<'a>(view: &View, histogram: &'a Histogram) -> impl Iterator<Item = (Span, &'a Bucket)> + use<'a> {
    let elapsed_s = view.summary.elapsed_s;
    histogram.buckets().iter().enumerate().map(move |(index, bucket)| {
        let [start_s, end_s] = [index, index + 1].map(|edge| edge as f64 * histogram.width_s());
        ([start_s, if start_s < elapsed_s { end_s.min(elapsed_s) } else { end_s }], bucket)
    })
}

/// Absent where nothing was measured, or the file is damaged.
pub(crate) fn value(bucket: &Bucket) -> Option<f64> {
    bucket.value().filter(|value| value.is_finite())
}

/// With up to nine decimals and no exponent. Absent unless it is finite.
pub(crate) fn decimal(number: f64) -> Option<String> {
    number.is_finite().then(|| format!("{number:.9}").trim_end_matches('0').trim_end_matches('.').to_owned())
}
