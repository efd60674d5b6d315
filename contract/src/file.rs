//! A contract as it is written, and the checks that make it a [`Contract`].

mod rule;
mod sensor;

use serde::Deserialize;
use toml::{Spanned, Value};
use whyslow_hypotheses::Catalogue;
use whyslow_userfile::{List, Mistake, check_names, from_toml, text};

use crate::Contract;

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
    check_names("sensor", &Vec::from_iter(sensors.iter().map(|entry| &entry.name)), str::eq_ignore_ascii_case)?;
    check_names("rule", &Vec::from_iter(rules.iter().map(rule::Entry::name)), str::eq_ignore_ascii_case)?;
    let sensors = sensors.iter().map(|entry| entry.check(catalogue)).collect::<Result<Vec<_>, _>>()?;
    let rules = rules.iter().map(|entry| entry.check(&sensors)).collect::<Result<_, _>>()?;
    Ok(Contract { sensors, rules })
}

/// Gives a mistake in a field the field's line.
fn read<V, T>(field: &Option<Spanned<V>>, how: impl FnOnce(&V) -> Result<T, String>) -> Result<Option<T>, Mistake> {
    field.as_ref().map(|field| how(field.get_ref()).map_err(|cause| Mistake::at(field.span(), cause))).transpose()
}
