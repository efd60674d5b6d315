//! The grids and the probes as one table: a row for each cell, and then one for each bucket of its histogram.

use std::io;

use whyslow_consultant::Span;
use whyslow_metrics::Bucket;
use whyslow_report::names;
use whyslow_store::Run;

use crate::cells::{self, HEADINGS, RANK_HEADINGS, decimal};

/// What was not measured is empty.
pub fn csv(run: &Run) -> io::Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    let figures = ["start_s", "end_s", "measured_s", "value", "minimum", "maximum", "latest"];
    table.write_record(["cell", "row"].iter().chain(&HEADINGS).chain(&figures).chain(&RANK_HEADINGS))?;
    let probed: Vec<_> = cells::probe_cells(&run.view).chain(crate::events::event_cells(&run.view)).collect();
    let probed = probed.iter().map(|(description, cell)| (description.clone(), Default::default(), cell));
    for (number, (description, ranks, cell)) in (1_u64..).zip(cells::cells(&run.view).chain(probed)) {
        let (number, description) = (number.to_string(), description.map(|name| names::spreadsheet_text(&name)));
        let ranks = ranks.map(|name| names::spreadsheet_text(&name));
        let mut write = |row: &str, [start_s, end_s]: Span, bucket: &Bucket, summary: [Option<f64>; 3]| {
            let figures = [Some(start_s), Some(end_s), Some(bucket.covered_s), cells::value(bucket)];
            [&number, row].into_iter().try_for_each(|field| table.write_field(field))?;
            description.iter().try_for_each(|field| table.write_field(field))?;
            let figures = figures.into_iter().chain(summary);
            table.write_record(figures.map(|figure| figure.and_then(decimal).unwrap_or_default()).chain(ranks.clone()))
        };
        let summary = [cell.minimum(), cell.maximum(), cell.current];
        write("whole", [0.0, run.view.summary.elapsed_s], &cell.histogram.over(0.0..f64::INFINITY), summary)?;
        for (span, bucket) in cells::buckets(&run.view, &cell.histogram) {
            write("bucket", span, bucket, [None; 3])?;
        }
    }
    table.into_inner().map_err(csv::IntoInnerError::into_error)
}
