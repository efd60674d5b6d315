//! A contract as it is written, and the checks that make it a [`Contract`].

mod rule;
mod sensor;

use serde::Deserialize;
use toml::{Spanned, Value};
use whyslow_hypotheses::Catalogue;
use whyslow_userfile::{List, Mistake, Text, from_toml};

use crate::Contract;

/// Of each kind. Every sensor is read at every batch.
const MOST_ENTRIES: usize = 64;

type Field = Option<Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    sensor: List<sensor::Entry>,
    #[serde(default)]
    rule: List<rule::Entry>,
}

pub(crate) fn parse(contents: &[u8], catalogue: &Catalogue) -> Result<Contract, Mistake> {
    let File { sensor: List(sensors), rule: List(rules) } = from_toml(contents)?;
    if rules.is_empty() {
        return Err(Mistake::of_file("it has no [[rule]], so nothing would come of it"));
    }
    check_names("sensor", sensors.iter().map(|entry| &entry.name).collect())?;
    check_names("rule", rules.iter().map(rule::Entry::name).collect())?;
    let sensors = sensors.iter().map(|entry| entry.check(catalogue)).collect::<Result<Vec<_>, _>>()?;
    let rules = rules.iter().map(|entry| entry.check(&sensors)).collect::<Result<_, _>>()?;
    Ok(Contract { sensors, rules })
}

fn check_names(kind: &str, names: Vec<&Spanned<Text>>) -> Result<(), Mistake> {
    for (index, name) in names.iter().enumerate() {
        if index == MOST_ENTRIES {
            return Err(Mistake::at(name.span(), format!("a contract may have at most {MOST_ENTRIES} of [[{kind}]]")));
        }
        if names[..index].iter().any(|earlier| text(earlier).eq_ignore_ascii_case(text(name))) {
            return Err(Mistake::at(
                name.span(),
                format!("an earlier {kind} is named `{}` too; rename one", text(name)),
            ));
        }
    }
    Ok(())
}

fn text(value: &Spanned<Text>) -> &str {
    &value.get_ref().0
}

/// Gives a mistake in a field the field's line.
fn read<V, T>(field: &Option<Spanned<V>>, how: impl FnOnce(&V) -> Result<T, String>) -> Result<Option<T>, Mistake> {
    field.as_ref().map(|field| how(field.get_ref()).map_err(|cause| Mistake::at(field.span(), cause))).transpose()
}
