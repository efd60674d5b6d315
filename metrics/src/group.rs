//! Groups of functions that the user chooses by pattern, such as a solver or an I/O layer.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{Frame, Stack};

const MOST_VERDICTS: usize = 8192;

/// In a pattern `*` stands for any text, and `?` for any one character.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    /// Matches a function's whole name.
    Function(String),
    /// Matches the path of an executable or library, or its last components.
    Module(String),
    /// Matches the path of a source file, or its last components.
    File(String),
}

impl Pattern {
    pub fn matches(&self, frame: &Frame) -> bool {
        match self {
            Self::Function(_) => self.matches_name(&frame.function.name),
            Self::Module(_) => self.matches_name(&frame.function.module),
            Self::File(_) => frame.file.as_deref().is_some_and(|file| self.matches_name(file)),
        }
    }

    /// `name` is of the pattern's own kind.
    pub fn matches_name(&self, name: &str) -> bool {
        match self {
            Self::Function(pattern) => WildMatch::new(pattern).matches(name),
            Self::Module(pattern) | Self::File(pattern) => ends_path(pattern, name),
        }
    }
}

/// Whether the pattern matches the path, or its last components.
pub fn ends_path(pattern: &str, path: &str) -> bool {
    let pattern = WildMatch::new(pattern);
    pattern.matches(path) || path.match_indices('/').any(|(slash, _)| pattern.matches(&path[slash + 1..]))
}

/// Follows "functions": "matching *solve*", "in libblas*".
impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Function(pattern) => write!(formatter, "matching {pattern}"),
            Self::Module(pattern) | Self::File(pattern) => write!(formatter, "in {pattern}"),
        }
    }
}

/// The functions that match any of some patterns.
#[derive(Serialize, Deserialize)]
pub struct Group {
    /// Absent where the patterns are only the scope of one hypothesis.
    pub name: Option<String>,
    patterns: Vec<Pattern>,
    /// Whether each frame is a member, by its address. Holding the frame keeps that address from being used again.
    #[serde(skip)]
    verdicts: Mutex<FxHashMap<usize, (Arc<Frame>, bool)>>,
}

impl Group {
    pub fn new(name: Option<String>, patterns: Vec<Pattern>) -> Self {
        Self { name, patterns, verdicts: Mutex::default() }
    }

    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    /// The index of the member that the stack's time is charged to: the innermost one of the job's own or, among
    /// runtime functions, the one that the job called.
    pub fn depth_in(&self, stack: &Stack) -> Option<usize> {
        let mut verdicts = self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        if verdicts.len() >= MOST_VERDICTS {
            verdicts.clear();
        }
        let mut in_runtime = None;
        for (depth, frame) in stack.frames().iter().enumerate().rev() {
            let judge = || (Arc::clone(frame), self.patterns.iter().any(|pattern| pattern.matches(frame)));
            match verdicts.entry(Arc::as_ptr(frame).addr()).or_insert_with(judge) {
                (_, false) => {}
                _ if frame.function.runtime => in_runtime = Some(depth),
                _ => return Some(depth),
            }
        }
        in_runtime
    }

    fn definition(&self) -> (&Option<String>, &[Pattern]) {
        (&self.name, &self.patterns)
    }
}

/// Such as "the solver group" or "functions matching *solve*".
impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.definition() {
            (Some(name), _) => write!(formatter, "the {name} group"),
            (None, [only]) => write!(formatter, "functions {only}"),
            (None, [first, second]) => write!(formatter, "functions {first} or {second}"),
            (None, [first, ..]) => write!(formatter, "functions {first} or other patterns"),
            (None, []) => write!(formatter, "no function"),
        }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.definition().fmt(formatter)
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.definition() == other.definition()
    }
}

impl Eq for Group {}

impl PartialOrd for Group {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Group {
    fn cmp(&self, other: &Self) -> Ordering {
        self.definition().cmp(&other.definition())
    }
}

impl Hash for Group {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.definition().hash(state);
    }
}
