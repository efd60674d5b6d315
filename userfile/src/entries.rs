//! The named entries of a file, such as its `[[rule]]` tables.

use toml::Spanned;

use crate::{Mistake, Text};

/// Of each kind. Every one is worked on at every batch.
const MOST_ENTRIES: usize = 64;

pub fn text(value: &Spanned<Text>) -> &str {
    &value.get_ref().0
}

/// Refuses too many entries of a kind, and two whose names are the `same`.
pub fn check_names(kind: &str, names: &[&Spanned<Text>], same: fn(&str, &str) -> bool) -> Result<(), Mistake> {
    for (index, name) in names.iter().enumerate() {
        if index == MOST_ENTRIES {
            return Err(Mistake::at(name.span(), format!("a file may have at most {MOST_ENTRIES} of [[{kind}]]")));
        }
        if names[..index].iter().any(|earlier| same(text(earlier), text(name))) {
            let cause = format!("an earlier {kind} is named `{}` too; merge them or rename one", text(name));
            return Err(Mistake::at(name.span(), cause));
        }
    }
    Ok(())
}
