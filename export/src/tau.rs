//! TAU's profile files, one for each thread.

use std::collections::{BTreeMap, HashSet};

use whyslow_analysis::sound_rows;
use whyslow_consultant::ProfileRow;
use whyslow_metrics::{Lane, LaneId};
use whyslow_report::names;
use whyslow_store::Run;

use crate::labels;
use crate::paths::{self, Step, microseconds};

const ROOT: &str = ".TAU application";

/// What TAU's readers take for syntax in a name, and what stands in for it.
const RESERVED: [(&str, &str); 5] = [("\"", "'"), ("=>", "= >"), ("[{", "[ {"), ("[@]", "[at]"), (" C ", " C\u{a0}")];

/// The name and the text of each file. A process is a node, and nodes and their threads count from 0.
pub fn tau(run: &Run) -> Vec<(String, String)> {
    let mut rows = BTreeMap::<LaneId, Vec<&ProfileRow>>::new();
    for row in sound_rows(&run.view) {
        rows.entry(row.lane).or_default().push(row);
    }
    let mut nodes: Vec<Vec<String>> = Vec::new();
    for lanes in labels::processes(&run.view) {
        nodes.push(lanes.iter().filter_map(|(id, lane)| Some(file(run, Some(lane), &rows.remove(id)?))).collect());
    }
    nodes.retain(|threads| !threads.is_empty());
    // A damaged run may have time in no known lane, and readers need at least one file.
    if nodes.is_empty() || !rows.is_empty() {
        nodes.push(vec![file(run, None, &rows.into_values().flatten().collect::<Vec<_>>())]);
    }
    let files = nodes.into_iter().enumerate().flat_map(|(node, threads)| {
        threads.into_iter().enumerate().map(move |(thread, text)| (format!("profile.{node}.0.{thread}"), text))
    });
    files.collect()
}

#[derive(Default)]
struct Timer {
    samples: u64,
    exclusive_s: f64,
    inclusive_s: f64,
}

impl Timer {
    fn include(&mut self, row: &ProfileRow) {
        self.samples = self.samples.saturating_add(row.samples);
        self.inclusive_s += row.time_s;
    }

    /// Calls are not counted. TAU's own sampler puts samples in that column, and ParaProf drops a row that has 0.
    fn line(&self, name: &str, group: &str) -> String {
        let (exclusive, inclusive) = (microseconds(self.exclusive_s), microseconds(self.inclusive_s));
        format!("\"{name}\" {} 0 {exclusive} {inclusive} 0 GROUP=\"{group}\"\n", self.samples.max(1))
    }
}

fn file(run: &Run, lane: Option<&Lane>, rows: &[&ProfileRow]) -> String {
    let mut root = Timer::default();
    let (mut functions, mut call_paths) = (BTreeMap::<String, Timer>::new(), BTreeMap::<String, Timer>::new());
    for row in rows {
        root.include(row);
        let names: Vec<String> = paths::calls_and_state(row).iter().map(timer_name).collect();
        let (mut path, mut met) = (ROOT.to_owned(), HashSet::new());
        for (depth, name) in (1..).zip(&names) {
            path.extend([" => ", name]);
            let (function, call_path) =
                (functions.entry(name.clone()).or_default(), call_paths.entry(path.clone()).or_default());
            call_path.include(row);
            // Recursion counts once.
            if met.insert(name) {
                function.include(row);
            }
            if depth == names.len() {
                function.exclusive_s += row.time_s;
                call_path.exclusive_s += row.time_s;
            }
        }
    }
    let mut text = format!("{} templated_functions_MULTI_TIME\n", 1 + functions.len() + call_paths.len());
    text += &format!("# Name Calls Subrs Excl Incl ProfileCalls # <metadata>{}</metadata>\n", metadata(run, lane));
    text += &root.line(ROOT, "TAU_DEFAULT");
    text.extend(functions.iter().map(|(name, timer)| timer.line(name, "TAU_DEFAULT")));
    text.extend(call_paths.iter().map(|(name, timer)| timer.line(name, "TAU_CALLPATH")));
    text + "0 aggregates\n"
}

fn timer_name(step: &Step) -> String {
    RESERVED.iter().fold(step.name(), |name, (syntax, stand_in)| name.replace(syntax, stand_in))
}

fn metadata(run: &Run, lane: Option<&Lane>) -> String {
    let attributes = [
        // Readers expect this one first.
        ("Metric Name", "TIME"),
        ("Command Line", &labels::command(run)),
        ("Process", labels::process(lane)),
        ("Thread", &labels::thread(lane)),
        ("Calls", "Not counted by whyslow. The column holds the number of samples, or 1 if there were none."),
    ];
    let attribute = |(name, value)| format!("<attribute><name>{name}</name><value>{}</value></attribute>", xml(value));
    attributes.map(attribute).concat()
}

/// A bare `#` would end the list of columns.
fn xml(text: &str) -> String {
    let escaped = |c: char| if "&<>#".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
    names::safe(text).chars().map(escaped).collect()
}
