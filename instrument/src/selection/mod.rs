//! TAU's include and exclude lists, which limit what is probed and refined.

mod file;
mod pattern;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

pub use file::SelectionError;
use pattern::{Pattern, Subject};

/// How many entries or lines a sentence names.
const MOST_NAMED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum List {
    Exclude,
    Include,
    FileExclude,
    FileInclude,
}

#[derive(Debug)]
struct Entry {
    list: List,
    pattern: Pattern,
    text: String,
    line: usize,
    has_matched: AtomicBool,
}

/// The functions that the user cares about. It remembers which of its entries have matched.
#[derive(Debug, Default)]
pub struct Selection {
    path: PathBuf,
    entries: Vec<Entry>,
    has_instrument_section: bool,
    /// Those that are in no block, which TAU passes over.
    stray_lines: Vec<usize>,
}

impl Selection {
    /// `function` is named as in findings, and `file` is its source file. It tries every entry, so cache the answer.
    pub fn admits(&self, function: &str, file: Option<&str>) -> bool {
        let subject = Subject::new(function, file);
        let [excluded, included, file_excluded, file_included] =
            [List::Exclude, List::Include, List::FileExclude, List::FileInclude].map(|list| self.lists(list, &subject));
        excluded != Some(true) && file_excluded != Some(true) && included != Some(false) && file_included != Some(false)
    }

    /// `None` if the list is empty.
    fn lists(&self, list: List, subject: &Subject) -> Option<bool> {
        let matches = |entry: &Entry| {
            let matches = entry.pattern.matches(subject);
            entry.has_matched.fetch_or(matches, Ordering::Relaxed);
            matches
        };
        self.entries.iter().filter(|entry| entry.list == list).map(matches).reduce(|any, matches| any | matches)
    }

    /// What a report must say of it, as things stand.
    pub(crate) fn notice(&self) -> String {
        let mut notice = format!(
            "The selection in {} was in force, so what it leaves out is charged to the nearest caller that it includes.",
            self.path.display()
        );
        let unmatched: Vec<_> =
            self.entries.iter().filter(|entry| !entry.has_matched.load(Ordering::Relaxed)).collect();
        if !unmatched.is_empty() {
            let entries = some_of(&unmatched, |entry| format!("`{}` (line {})", entry.text, entry.line));
            notice += &format!(" No code that was seen matched {entries}.");
        }
        if self.has_instrument_section {
            notice += " Its INSTRUMENT_SECTION was ignored; --probe counts and times functions.";
        }
        if !self.stray_lines.is_empty() {
            let lines = some_of(&self.stray_lines, |line| format!("line {line}"));
            notice += &format!(" Text outside its lists was ignored: {lines}.");
        }
        notice
    }
}

fn some_of<T>(items: &[T], name: impl Fn(&T) -> String) -> String {
    let named = items.iter().take(MOST_NAMED).map(name).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(MOST_NAMED) {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}
