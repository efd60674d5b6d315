//! One entry of a list. TAU compares whole signatures, but a binary's functions are known by name alone.

use wildmatch::{WildMatch, WildMatchPattern};

type Name = WildMatchPattern<'#', '?'>;

const ANONYMOUS: &str = "(anonymous namespace)";
const FORTRAN_EXTENSIONS: [&str; 9] = ["f", "for", "ftn", "f77", "f90", "f95", "f03", "f08", "f18"];

#[derive(Debug)]
pub(super) enum Pattern {
    Routine {
        name: Name,
        lower_case: Name,
        is_in_capitals: bool,
    },
    BaseName(WildMatch),
    /// As it is given, and under any folder: paths in debug information are longer than those given to a compiler.
    Path([WildMatch; 2]),
}

/// A function, in each form that an entry may give it.
pub(super) struct Subject<'a> {
    names: [String; 2],
    fortran_names: [String; 2],
    file: Option<&'a str>,
    is_fortran: bool,
}

impl<'a> Subject<'a> {
    pub(super) fn new(function: &str, file: Option<&'a str>) -> Self {
        // A parallel region is part of the function that it is written in.
        let name = without_spaces(function.split("._omp_fn.").next().unwrap_or(function));
        let lower_case = name.to_lowercase();
        let member = lower_case.rsplit("::").next().unwrap_or_default().trim_end_matches('_').to_owned();
        let extension = file.and_then(|file| file.rsplit_once('.')).map(|(_, extension)| extension.to_lowercase());
        let is_fortran = extension.is_some_and(|extension| FORTRAN_EXTENSIONS.contains(&extension.as_str()));
        Self { names: [without_template_arguments(&name), name], fortran_names: [lower_case, member], file, is_fortran }
    }
}

impl Pattern {
    /// The error follows the entry in a sentence.
    pub(super) fn routine(entry: &str) -> Result<Self, &'static str> {
        let name = name_in(entry);
        let is_signature = entry.contains(|c: char| c == '(' || c.is_whitespace());
        if entry.starts_with('*') || (entry.contains('*') && !name.contains('*') && (name.is_empty() || !is_signature))
        {
            return Err("has a *, which is no wildcard in a list of routines; use #, in quotes if it comes first");
        }
        if outside_brackets(entry).any(|(at, c)| matches!(c, ',' | ';') && at + 1 < entry.len()) {
            return Err("is several entries; give each a line of its own");
        }
        if name.is_empty() || (name != entry && name.chars().all(|c| c == '#')) {
            return Err("has no name, and functions are not told apart by their types; give a name or a part of one");
        }
        let name = without_spaces(name.trim_end_matches([',', ';']));
        let is_in_capitals = !name.contains(char::is_lowercase);
        Ok(Self::Routine { name: Name::new(&name), lower_case: Name::new(&name.to_lowercase()), is_in_capitals })
    }

    pub(super) fn file(entry: &str) -> Result<Self, &'static str> {
        let path = entry.trim_start_matches("./");
        match entry {
            "" => Err("is empty; give a file's name, or remove the line"),
            _ if entry.ends_with('/') => Err("is a folder; add * for the files in it"),
            _ if entry.contains('/') => Ok(Self::Path([path, &format!("*/{path}")].map(WildMatch::new))),
            _ => Ok(Self::BaseName(WildMatch::new(entry))),
        }
    }

    pub(super) fn matches(&self, subject: &Subject) -> bool {
        match self {
            Self::Routine { name, lower_case, is_in_capitals } => {
                let may_be_fortran = subject.is_fortran || (*is_in_capitals && subject.file.is_none());
                subject.names.iter().any(|form| name.matches(form))
                    || (may_be_fortran && subject.fortran_names.iter().any(|form| lower_case.matches(form)))
            }
            Self::BaseName(name) => {
                subject.file.and_then(|file| file.rsplit('/').next()).is_some_and(|base| name.matches(base))
            }
            Self::Path(paths) => subject.file.is_some_and(|file| paths.iter().any(|path| path.matches(file))),
        }
    }
}

/// Without the return type, the parameters, the ` C` of C linkage, or the `[{file} {lines}]` of TAU's profiles.
fn name_in(signature: &str) -> &str {
    let signature = signature.split("[{").next().unwrap_or(signature).trim_end();
    let operator = signature.match_indices("operator").map(|(at, word)| (at, at + word.len())).find(|&(start, end)| {
        let is_letter = |c: char| c.is_alphanumeric() || matches!(c, '_' | '#' | '?');
        !signature[..start].ends_with(is_letter) && !signature[end..].starts_with(is_letter)
    });
    // An operator's own characters are neither brackets nor parts of a type.
    let parameters = match operator {
        Some((_, end)) => {
            let symbol = signature[end..].trim_start();
            let rest = symbol.strip_prefix("()").unwrap_or(symbol);
            rest.find('(').map(|at| signature.len() - rest.len() + at)
        }
        None => {
            let mut openings = outside_brackets(signature).filter(|(_, c)| *c == '(').map(|(at, _)| at);
            openings.find(|at| !signature[*at..].starts_with(ANONYMOUS))
        }
    };
    let head = parameters.map_or(signature, |at| &signature[..at]).trim_end();
    let head = head
        .strip_suffix('C')
        .filter(|rest| parameters.is_none() && rest.ends_with(char::is_whitespace))
        .unwrap_or(head)
        .trim_end();
    let before_operator = operator.and_then(|(start, _)| head.get(..start)).unwrap_or(head);
    let ends_of_types = outside_brackets(before_operator).filter(|(_, c)| c.is_whitespace() || matches!(c, '*' | '&'));
    &head[ends_of_types.last().map_or(0, |(at, c)| at + c.len_utf8())..]
}

/// With their offsets. An outermost opening bracket is included.
fn outside_brackets(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0_usize;
    text.char_indices().filter(move |(_, c)| {
        let is_outside = depth == 0;
        match c {
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outside
    })
}

fn without_template_arguments(name: &str) -> String {
    outside_brackets(name).map(|(_, c)| c).filter(|c| *c != '<').collect()
}

fn without_spaces(name: &str) -> String {
    name.split_whitespace().collect()
}
