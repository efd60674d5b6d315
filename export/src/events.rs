//! The user's events, in the form of the grids' cells.

use whyslow_analysis::events::{self, FunctionPart};
use whyslow_consultant::View;
use whyslow_metrics::{Bucket, Cell, Histogram};

use crate::cells::HEADINGS;

/// Only the whole job has a history. A function or a line has one bucket, as long as the run.
pub(crate) fn event_cells(view: &View) -> Vec<([String; HEADINGS.len()], Cell)> {
    let elapsed_s = view.summary.elapsed_s;
    let even = |total_s| {
        let histogram = Histogram::from_parts(elapsed_s, vec![Bucket { total_s, covered_s: elapsed_s }]);
        Cell { current: None, histogram: histogram.unwrap_or_default() }
    };
    let mut cells = Vec::new();
    for event in &view.events {
        let unit = event.unit.as_ref().map_or("per-second".into(), |unit| format!("{unit}-per-second"));
        let metric = format!("event:{}", event.name);
        let mut add = |[scope, code, module, line]: [&str; 4], cell| {
            cells.push(([&unit, &metric, scope, code, module, "", "", line].map(str::to_owned), cell));
        };
        add([""; 4], event.per_s.clone());
        for FunctionPart { function, part, lines } in events::functions(event) {
            add(["function", &function.name, &function.module, ""], even(part.amount));
            for (file, line, part) in lines.iter().filter_map(|at| Some((at.file?, at.line?, at.part))) {
                add(["line", &function.name, &function.module, &format!("{file}:{line}")], even(part.amount));
            }
        }
    }
    cells
}
