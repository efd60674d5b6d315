//! TAU's profile files, one for each thread.

use std::collections::{BTreeMap, HashSet};

use whyslow_analysis::ranks::{self, Cohort};
use whyslow_analysis::sound_rows;
use whyslow_consultant::ProfileRow;
use whyslow_metrics::{LaneId, Ranks};
use whyslow_report::names;
use whyslow_store::Run;

use crate::labels;
use crate::paths::{self, Step, microseconds};

const ROOT: &str = ".TAU application";

/// What TAU's readers take for syntax in a name, and what stands in for it.
const RESERVED: [(&str, &str); 5] = [("\"", "'"), ("=>", "= >"), ("[{", "[ {"), ("[@]", "[at]"), (" C ", " C\u{a0}")];

/// With more ranks than this, those that were folded into one share the first one's files.
const MOST_RANKS_APART: u32 = 1024;

/// A row, and the part of it that a file has.
type Share<'a> = (&'a ProfileRow, f64);

/// The name and the text of each file. A rank is the node of its number, and other processes follow.
pub fn tau(run: &Run) -> Vec<(String, String)> {
    let view = &run.view;
    let mut rows = BTreeMap::<LaneId, Vec<Share>>::new();
    for row in sound_rows(view) {
        rows.entry(row.lane).or_default().push((row, 1.0));
    }
    let mut files = rank_files(run, &rows);
    rows.retain(|id, _| labels::lane(view, *id).is_none_or(|lane| lane.ranks.is_empty()));
    let mut nodes: Vec<Vec<String>> = Vec::new();
    for lanes in labels::processes(view) {
        nodes.push(lanes.iter().filter_map(|(id, _)| Some(file(run, Some(*id), &rows.remove(id)?))).collect());
    }
    nodes.retain(|threads| !threads.is_empty());
    // A damaged run may have time in no known lane, and readers need at least one file.
    if (nodes.is_empty() && files.is_empty()) || !rows.is_empty() {
        nodes.push(vec![file(run, None, &rows.into_values().flatten().collect::<Vec<_>>())]);
    }
    let first_free = ranks::all(view).runs().last().map_or(0, |(_, last)| u64::from(*last) + 1);
    for (node, threads) in (first_free..).zip(nodes) {
        files.extend(threads.into_iter().enumerate().map(|(thread, text)| (file_name(node, thread), text)));
    }
    files
}

/// Each of the ranks that were folded into one gets their mean.
fn rank_files(run: &Run, rows: &BTreeMap<LaneId, Vec<Share>>) -> Vec<(String, String)> {
    let are_apart = ranks::all(&run.view).count() <= MOST_RANKS_APART;
    let mut files = Vec::new();
    for Cohort { ranks, thread, lanes } in ranks::cohorts(&run.view, rows.keys().copied()) {
        let Some(&(first, _)) = ranks.runs().first() else { continue };
        let copies = if are_apart { 1.0 } else { ranks.copies() };
        let shares = lanes.iter().flat_map(|(id, part)| rows[id].iter().map(move |(row, _)| (*row, part * copies)));
        let text = file(run, lanes.last().map(|(id, _)| *id), &shares.collect::<Vec<_>>());
        let nodes = if are_apart { ranks } else { Ranks::one(first) };
        let nodes = nodes.runs().iter().flat_map(|&(first, last)| first..=last);
        files.extend(nodes.map(|rank| (file_name(rank.into(), thread), text.clone())));
    }
    files
}

fn file_name(node: u64, thread: usize) -> String {
    format!("profile.{node}.0.{thread}")
}

#[derive(Default)]
struct Timer {
    samples: u64,
    exclusive_s: f64,
    inclusive_s: f64,
}

impl Timer {
    fn include(&mut self, (row, part): Share) {
        self.samples = self.samples.saturating_add((row.samples as f64 * part).round() as u64);
        self.inclusive_s += row.time_s * part;
    }

    /// Calls are not counted. TAU's own sampler puts samples in that column, and ParaProf drops a row that has 0.
    fn line(&self, name: &str, group: &str) -> String {
        let (exclusive, inclusive) = (microseconds(self.exclusive_s), microseconds(self.inclusive_s));
        format!("\"{name}\" {} 0 {exclusive} {inclusive} 0 GROUP=\"{group}\"\n", self.samples.max(1))
    }
}

fn file(run: &Run, lane: Option<LaneId>, rows: &[Share]) -> String {
    let mut root = Timer::default();
    let (mut functions, mut call_paths) = (BTreeMap::<String, Timer>::new(), BTreeMap::<String, Timer>::new());
    for &share @ (row, part) in rows {
        root.include(share);
        let names: Vec<String> = paths::calls_and_state(row).iter().map(timer_name).collect();
        let (mut path, mut met) = (ROOT.to_owned(), HashSet::new());
        for (depth, name) in (1..).zip(&names) {
            path.extend([" => ", name]);
            let (function, call_path) =
                (functions.entry(name.clone()).or_default(), call_paths.entry(path.clone()).or_default());
            call_path.include(share);
            // Recursion counts once.
            if met.insert(name) {
                function.include(share);
            }
            if depth == names.len() {
                function.exclusive_s += row.time_s * part;
                call_path.exclusive_s += row.time_s * part;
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

fn metadata(run: &Run, id: Option<LaneId>) -> String {
    let lane = id.and_then(|id| labels::lane(&run.view, id));
    let attributes = [
        // Readers expect this one first.
        ("Metric Name", "TIME"),
        ("Command Line", &labels::command(run)),
        ("Process", labels::process(lane)),
        ("Thread", &id.map_or("[unknown thread]".to_owned(), |id| labels::thread(&run.view, id))),
        ("Calls", "Not counted by whyslow. The column holds the number of samples, or 1 if there were none."),
    ];
    let attribute = |(name, value)| format!("<attribute><name>{name}</name><value>{}</value></attribute>", xml(value));
    let of_ranks = [("Hostname", labels::host(&run.view, lane)), ("Ranks", &labels::ranks(lane))];
    attributes.into_iter().chain(of_ranks.into_iter().filter(|(_, value)| !value.is_empty())).map(attribute).collect()
}

/// A bare `#` would end the list of columns.
fn xml(text: &str) -> String {
    let escaped = |c: char| if "&<>#".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
    names::safe(text).chars().map(escaped).collect()
}
