//! Sentences with gaps, such as "Contention on {object}", and the facts that fill them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error as NameError;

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
    /// The file and line.
    Line,
    /// The runtime function that holds the cost.
    Call,
    Object,
    /// The process at the other end of the object.
    Peer,
    /// The code that made the focus wait.
    Cause,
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Template(Vec<Piece>);

impl Template {
    /// Absent if a fact that it needs is unknown.
    pub(crate) fn fill(&self, facts: &Facts) -> Option<String> {
        let texts = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Gap(fact) => facts.values.get(fact).map(String::as_str),
        });
        texts.collect()
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut rest = source.trim();
        while let Some((text, opened)) = rest.split_once('{') {
            let (name, after) = opened.split_once('}').ok_or("a `{` is never closed; add its `}`")?;
            let fact = Fact::deserialize(name.into_deserializer()).map_err(|error: NameError| error.to_string())?;
            pieces.extend([Piece::Text(text.to_owned()), Piece::Gap(fact)]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Ok(Self(pieces))
    }
}
