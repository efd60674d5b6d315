//! Folded stacks, which flame-graph tools read.

use std::collections::BTreeMap;

use whyslow_analysis::sound_rows;
use whyslow_report::names;
use whyslow_store::Run;

use crate::labels;
use crate::paths::{self, Step, microseconds};

/// A line for each path, from the process's name inwards, with its thread time in microseconds.
pub fn folded(run: &Run) -> String {
    let mut times_s = BTreeMap::<String, f64>::new();
    for row in sound_rows(&run.view) {
        let mut path = root(labels::process(labels::lane(&run.view, row.lane)));
        for name in paths::calls_and_state(row).iter().map(Step::name) {
            path.push(';');
            path += &name.replace(';', ":");
        }
        // Readers take a line that ends in two numbers for the difference of two profiles.
        if path.rsplit_once(' ').is_some_and(|(_, word)| word.parse::<f64>().is_ok()) {
            path.push('_');
        }
        *times_s.entry(path).or_default() += row.time_s;
    }
    let lines = times_s.into_iter().map(|(path, time_s)| (path, microseconds(time_s)));
    lines.filter(|(_, time)| *time > 0).map(|(path, time)| format!("{path} {time}\n")).collect()
}

/// A line that starts with `#` would be a comment.
fn root(process: &str) -> String {
    let name = names::safe(process.trim()).replace(';', ":");
    if name.is_empty() || name.starts_with('#') { format!("_{name}") } else { name }
}
