//! Reading a selection file. Its blocks are those of TAU's `tau_selective.cpp`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::pattern::Pattern;
use super::{Entry, List, Selection};

const MOST_BYTES: u64 = 1 << 20;
/// What follows `BEGIN_` and `END_`.
const BLOCKS: [(&str, Option<List>); 5] = [
    ("EXCLUDE_LIST", Some(List::Exclude)),
    ("INCLUDE_LIST", Some(List::Include)),
    ("FILE_EXCLUDE_LIST", Some(List::FileExclude)),
    ("FILE_INCLUDE_LIST", Some(List::FileInclude)),
    ("INSTRUMENT_SECTION", None),
];
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("cannot read the selection {}: {reason}", path.display())]
    Unreadable { path: PathBuf, reason: io::Error },
    #[error("the selection {} is larger than 1 MiB; cover many names with the wildcard #", .0.display())]
    TooLarge(PathBuf),
    #[error("the selection {} has no list; put names between the lines BEGIN_EXCLUDE_LIST and END_EXCLUDE_LIST, or \
             BEGIN_INCLUDE_LIST and END_INCLUDE_LIST, and save it as UTF-8", .0.display())]
    NoList(PathBuf),
    #[error("{}, line {line}: {cause}", path.display())]
    Mistake { path: PathBuf, line: usize, cause: String },
}

#[derive(Clone, Copy)]
struct Block {
    name: &'static str,
    list: Option<List>,
    line: usize,
}

impl Selection {
    pub fn load(path: &Path) -> Result<Self, SelectionError> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|reason| SelectionError::Unreadable { path: path.into(), reason })? as u64 > MOST_BYTES {
            return Err(SelectionError::TooLarge(path.into()));
        }
        // A byte order mark overrides the encoding.
        Self::parse(path, &encoding_rs::UTF_8.decode(&bytes).0)
    }

    pub(super) fn parse(path: &Path, text: &str) -> Result<Self, SelectionError> {
        let mistake = |line, cause| SelectionError::Mistake { path: path.into(), line, cause };
        let mut selection = Self { path: path.into(), ..Self::default() };
        let (mut open, mut has_block) = (None, false);
        for (line, text) in (1..).zip(text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'))) {
            let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}'));
            if !text.is_empty() && !text.starts_with('#') {
                open = selection.take(text, line, open).map_err(|cause| mistake(line, cause))?;
                has_block |= open.is_some();
            }
        }
        match open {
            Some(Block { name, line, .. }) => {
                Err(mistake(line, format!("this block is never closed; put END_{name} after its last entry")))
            }
            None if has_block => Ok(selection),
            None => Err(SelectionError::NoList(path.into())),
        }
    }

    /// Returns the block that is open after this line.
    fn take(&mut self, text: &str, line: usize, open: Option<Block>) -> Result<Option<Block>, String> {
        let word = without_comment(text).to_uppercase();
        let keyword = |prefix| BLOCKS.into_iter().find(|(name, _)| word.strip_prefix(prefix) == Some(*name));
        match (open, keyword("BEGIN_"), keyword("END_")) {
            (None, Some((name, list)), _) => {
                self.has_instrument_section |= list.is_none();
                return Ok(Some(Block { name, list, line }));
            }
            (None, _, Some((name, _))) => {
                return Err(format!("{word} closes nothing; put BEGIN_{name} above its entries"));
            }
            (None, ..) if word.starts_with("BEGIN") || word.starts_with("END") => {
                let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&word, &format!("BEGIN_{name}"));
                let nearest =
                    BLOCKS.map(|(name, _)| name).into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
                let nearest = nearest.unwrap_or_default();
                return Err(format!(
                    "`{}` starts no block; did you mean BEGIN_{nearest}, on a line of its own?",
                    shown(text)
                ));
            }
            (None, ..) => self.stray_lines.push(line),
            (Some(block), _, Some((name, _))) if name == block.name => return Ok(None),
            (Some(Block { list: Some(list), .. }), None, None) => {
                let text = unquoted(text)?;
                let pattern = match list {
                    List::Exclude | List::Include => Pattern::routine(text),
                    List::FileExclude | List::FileInclude => Pattern::file(text),
                };
                let pattern = pattern.map_err(|cause| format!("`{}` {cause}", shown(text)))?;
                self.entries.push(Entry { list, pattern, text: shown(text), line, has_matched: false.into() });
            }
            (Some(_), None, None) => {}
            (Some(Block { name, line, .. }), ..) => {
                return Err(format!("the block from line {line} is still open; close it with END_{name} first"));
            }
        }
        Ok(open)
    }
}

/// A `#` is a wildcard unless it stands alone.
fn without_comment(text: &str) -> &str {
    let stands_alone =
        |at: &usize| text[..*at].ends_with(char::is_whitespace) && text[at + 1..].starts_with(char::is_whitespace);
    text.match_indices('#').map(|(at, _)| at).find(stands_alone).map_or(text, |at| text[..at].trim_end())
}

fn unquoted(text: &str) -> Result<&str, String> {
    let Some((rest, closing)) = QUOTES.iter().find_map(|(open, close)| Some((text.strip_prefix(*open)?, *close)))
    else {
        return Ok(without_comment(text));
    };
    let (inside, after) =
        rest.split_once(closing).ok_or(format!("the quote is never closed; end it with {closing}"))?;
    if after.contains(closing) && !after.trim_start().starts_with('#') {
        return Err("there are several entries here; give each a line of its own".into());
    }
    Ok(inside.trim())
}

/// Short, and safe for a terminal.
fn shown(text: &str) -> String {
    const MOST_CHARACTERS: usize = 80;
    let printable = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    printable.take(MOST_CHARACTERS).chain(text.chars().nth(MOST_CHARACTERS).map(|_| '…')).collect()
}
