//! Sentences with gaps, such as "Contention on {object}", and the facts that fill them.

use std::collections::BTreeMap;

use serde::Deserialize;

use whyslow_userfile::choose;

/// Something known about a finding. A template names it in braces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// The function that holds the cost.
    Function,
    /// The caller, module or process that holds a cost which is spread thin.
    Region,
    /// The function or else the region. Every finding has it.
    Place,
    /// The name of the user's group of functions that holds the cost.
    Group,
    /// The file and line.
    Line,
    /// The runtime function that holds the cost.
    Call,
    /// The native library that does most of a Python function's computing.
    Library,
    /// The part of that computing that the interpreter does, if that is most of it.
    Interpreted,
    /// The function, if a JIT made it and gave it a name.
    Generated,
    /// Code that a JIT made, and gave no name.
    Nameless,
    Object,
    /// The process at the other end of the object.
    Peer,
    /// The code that made the focus wait.
    Cause,
    /// The MPI ranks that bear the cost, as in "ranks 1-63".
    Ranks,
    /// Those that they wait for.
    LateRanks,
    Share,
    Gain,
    WaitsPerS,
    MeanWait,
    CallsPerS,
    BytesPerCall,
    FaultsPerS,
    RunnableThreads,
    Processors,
}

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub values: BTreeMap<Fact, String>,
    pub harmless: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(String),
    Gap(Fact),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Template(Vec<Piece>);

impl Template {
    pub(crate) fn literal(text: String) -> Self {
        Self(vec![Piece::Text(text)])
    }

    /// Absent if a fact that it needs is unknown.
    pub(crate) fn fill(&self, facts: &Facts) -> Option<String> {
        self.texts(facts).collect()
    }

    pub(crate) fn fill_anyway(&self, facts: &Facts) -> String {
        self.texts(facts).map(|text| text.unwrap_or("(unknown)")).collect()
    }

    fn texts<'a>(&'a self, facts: &'a Facts) -> impl Iterator<Item = Option<&'a str>> {
        self.0.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Gap(fact) => facts.values.get(fact).map(String::as_str),
        })
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let plain = |text: &str| Piece::Text(text.replace("}}", "}"));
        let mut pieces = Vec::new();
        let mut rest = source.trim();
        while let Some((text, opened)) = rest.split_once('{') {
            pieces.push(plain(text));
            if let Some(after) = opened.strip_prefix('{') {
                pieces.push(plain("{"));
                rest = after;
                continue;
            }
            let (name, after) =
                opened.split_once('}').ok_or("a `{` is never closed; add its `}`, or write `{{` for a plain brace")?;
            pieces.push(Piece::Gap(choose("fact", name.trim())?));
            rest = after;
        }
        pieces.push(plain(rest));
        Ok(Self(pieces))
    }
}
