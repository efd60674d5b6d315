//! The user's probes in words, for every format and for the terminal UI.

pub(crate) mod json;
pub(crate) mod section;
mod wording;

use whyslow_consultant::ProbeView;

pub use self::section::{latest_entries, span};
pub use self::wording::{HEADINGS, cells, entry, figures, level, origin, title};
use crate::words::count;

const NEVER_PLACED: &str = "It was not in place at any time that was seen.";

/// Each one's function, if it has one, and its sentence. Those of the whole probe come first.
pub fn problems(probe: &ProbeView) -> impl Iterator<Item = (Option<&str>, &str)> {
    let stated =
        probe.problems.iter().filter_map(|problem| Some((problem.name.as_deref(), problem.sentence.as_deref()?)));
    let mut problems: Vec<_> = stated.collect();
    problems.sort_by_key(|(function, _)| function.is_some());
    if problems.is_empty() && probe.sites.is_empty() {
        problems.push((None, NEVER_PLACED));
    }
    problems.into_iter()
}

/// One sentence for a probe's problems, however many it has.
pub(crate) fn limit(probe: &ProbeView) -> Option<String> {
    let mut problems = problems(probe);
    let first = format!("Probe {}: {}", probe.probe.text, problems.next()?.1);
    Some(match problems.count() {
        0 => first,
        more => format!("{first} It has {} in probe_problems.", count(more as u64, "more problem")),
    })
}
