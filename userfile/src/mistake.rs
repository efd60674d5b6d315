//! What is wrong with a file, and where.

use std::ops::Range;
use std::path::{Path, PathBuf};

/// Words that are less alike than this are not taken for slips of one another.
const LEAST_LIKENESS: f64 = 0.5;

/// Why a file was refused.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct Error {
    path: PathBuf,
    line: Option<usize>,
    cause: String,
}

#[derive(Debug)]
pub struct Mistake {
    /// In bytes from the start of the file.
    offset: Option<usize>,
    cause: String,
}

impl Mistake {
    pub fn at(span: Range<usize>, cause: impl Into<String>) -> Self {
        Self { offset: Some(span.start), cause: cause.into() }
    }

    pub fn of_file(cause: impl Into<String>) -> Self {
        Self { offset: None, cause: cause.into() }
    }

    /// Text pasted from a page or a word processor has characters that only look like spaces and quotes.
    pub(crate) fn of_syntax(error: toml::de::Error, source: &str) -> Self {
        let mut mistake = Self::from(error);
        let (before, after) = mistake.offset.and_then(|offset| source.split_at_checked(offset)).unwrap_or_default();
        let mut line = before.chars().rev().take_while(|c| *c != '\n').chain(after.chars().take_while(|c| *c != '\n'));
        let hint = line.find_map(|c| match c {
            '‘' | '’' | '“' | '”' => Some("; the line has curly quotes, so type straight ones"),
            _ if c.is_whitespace() && !c.is_ascii() => Some("; the line has a no-break space, so type a plain one"),
            _ => None,
        });
        mistake.cause.extend(hint);
        mistake
    }

    pub fn in_file(self, path: &Path, contents: &[u8]) -> Error {
        let line = |offset| 1 + contents.iter().take(offset).filter(|byte| **byte == b'\n').count();
        Error { path: path.to_owned(), line: self.offset.map(line), cause: self.cause }
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        let cause = reworded("key", error.message()).replace("missing field", "this entry needs a");
        Self { offset: error.span().map(|span| span.start), cause }
    }
}

pub fn nearest<'a>(word: &str, valid: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |valid: &str| {
        let is_part = word.len() >= 3 && valid.contains(&word);
        strsim::normalized_damerau_levenshtein(&word, &valid.to_lowercase()) + if is_part { 0.5 } else { 0.0 }
    };
    let likely = valid.iter().rev().map(|valid| (*valid, likeness(valid))).filter(|(_, like)| *like >= LEAST_LIKENESS);
    likely.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(valid, _)| valid)
}

/// Says that `word` is no `kind`, and what would be.
pub fn unknown(kind: &str, word: &str, valid: &[&str]) -> String {
    let remedy = match nearest(word, valid) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if valid.is_empty() => format!("define it under [[{kind}]]"),
        None => format!("use one of {}", valid.join(", ")),
    };
    format!("unknown {kind} `{}`; {remedy}", word.escape_debug())
}

/// Serde's message for an unknown name is the one place where it lists the valid ones. Others pass unchanged.
pub(crate) fn reworded(kind: &str, message: &str) -> String {
    let rest = message.strip_prefix("unknown field `").or(message.strip_prefix("unknown variant `"));
    match rest.and_then(|rest| rest.rsplit_once("`, expected ")) {
        Some((word, valid)) => unknown(kind, word, &valid.split('`').skip(1).step_by(2).collect::<Vec<_>>()),
        None => message.to_owned(),
    }
}
