//! Values, in each form that people write them.
//!
//! Each is checked inside a visitor, since only then does its error carry its own line and not that of its list.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{Error as NameError, MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeOwned, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::mistake::reworded;

/// The variant of `T` that `word` names.
pub fn choose<T: DeserializeOwned>(kind: &str, word: &str) -> Result<T, String> {
    T::deserialize(word.into_deserializer()).map_err(|error: NameError| reworded(kind, &error.to_string()))
}

/// The fraction meant by 15, 15.0 or "15%", or `None` if it is no number. A bare 0.15 is refused, as it may mean either.
pub fn percentage(written: &str) -> Result<Option<f64>, String> {
    let marked = written.trim().strip_suffix('%');
    match marked.unwrap_or(written).trim().parse::<f64>() {
        Ok(percent) if marked.is_none() && percent > 0.0 && percent < 1.0 => {
            let meant = (percent * 1e8).round() / 1e6;
            Err(format!("is in percent: write {meant} for {meant}%, or \"{percent}%\" if so little is meant"))
        }
        parsed => Ok(parsed.ok().map(|percent| percent / 100.0)),
    }
}

/// Makes a value from text that is not blank, and has been put on one line.
pub struct FromText<T>(pub fn(String) -> Result<T, String>);

impl<T> Visitor<'_> for FromText<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text in quotes")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        match text.split_whitespace().collect::<Vec<_>>().join(" ") {
            text if text.is_empty() => Err(E::custom("this text is empty; fill it in or remove it")),
            text => self.0(text).map_err(E::custom),
        }
    }
}

pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(FromText(Ok)).map(Self)
    }
}

/// A list, or its only item.
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Items(PhantomData)).map(Self)
    }
}

struct Items<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text in quotes, or a list")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![T::deserialize(text.into_deserializer())?])
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(table))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}
