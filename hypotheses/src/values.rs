//! The values in a file of hypotheses, in each form that people write them.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use whyslow_metrics::{Axis, Metric};
use whyslow_userfile::{FromText, List, Text, choose, percentage};

use crate::hypothesis::Advice;
use crate::template::Template;

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(FromText(Self::try_from))
    }
}

/// One of a fixed set of words.
pub(crate) struct Word<T>(pub(crate) T);

impl<'de> Deserialize<'de> for Word<Metric> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(FromText(|word| choose("metric", &word))).map(Self)
    }
}

impl<'de> Deserialize<'de> for Word<Axis> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(FromText(|word| choose("axis", &word))).map(Self)
    }
}

/// Bare text, or a table with its conditions.
impl<'de> Deserialize<'de> for Advice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AdviceForms)
    }
}

struct AdviceForms;

impl<'de> Visitor<'de> for AdviceForms {
    type Value = Advice;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text in quotes, or a table with `text`")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Advice, E> {
        Ok(Advice { calls: Vec::new(), harmless: None, text: Template::deserialize(text.into_deserializer())? })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Advice, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            #[serde(default)]
            calls: List<Text>,
            harmless: Option<bool>,
            text: Template,
        }
        let Table { calls, harmless, text } = Table::deserialize(MapAccessDeserializer::new(table))?;
        Ok(Advice { calls: calls.0.into_iter().map(|call| call.0).collect(), harmless, text })
    }
}

/// Written as 15, 15.0 or "15%", and kept as a fraction.
pub(crate) struct Threshold(pub(crate) f64);

impl<'de> Deserialize<'de> for Threshold {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        match percentage(&written).map_err(|predicate| D::Error::custom(format!("a threshold {predicate}")))? {
            Some(share) if share > 0.0 && share < 1.0 => Ok(Self(share)),
            _ => Err(D::Error::custom(format!(
                "the threshold `{}` is not a percentage above 0 and below 100, such as 15 or \"2.5%\"",
                written.escape_debug()
            ))),
        }
    }
}
