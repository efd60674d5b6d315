//! A file of hypotheses, as it is written.

use serde::Deserialize;
use toml::Spanned;
use whyslow_metrics::{Axis, Metric, Pattern};
use whyslow_userfile::{List, Mistake, Text, from_toml};

use crate::hypothesis::Advice;
use crate::template::Template;
use crate::values::{Threshold, Word};

/// Of each kind. Every one is tested on every batch, and takes room in the search graph.
const MOST_ENTRIES: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    #[serde(default, rename = "hypothesis")]
    pub(crate) hypotheses: List<Entry>,
    #[serde(default, rename = "group")]
    pub(crate) groups: List<GroupEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table under [[hypothesis]]")]
pub(crate) struct Entry {
    pub(crate) name: Spanned<Text>,
    pub(crate) parent: Option<Spanned<Text>>,
    pub(crate) metric: Option<Spanned<Word<Metric>>>,
    pub(crate) group: Option<Spanned<Text>>,
    #[serde(default)]
    functions: List<Text>,
    #[serde(default)]
    modules: List<Text>,
    #[serde(default)]
    files: List<Text>,
    pub(crate) threshold: Option<Threshold>,
    pub(crate) refine: Option<List<Word<Axis>>>,
    pub(crate) topic: Option<Text>,
    pub(crate) activity: Option<Text>,
    #[serde(default, alias = "title")]
    pub(crate) titles: List<Template>,
    #[serde(default)]
    pub(crate) advice: List<Advice>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table under [[group]]")]
pub(crate) struct GroupEntry {
    pub(crate) name: Spanned<Text>,
    #[serde(default)]
    functions: List<Text>,
    #[serde(default)]
    modules: List<Text>,
    #[serde(default)]
    files: List<Text>,
}

impl File {
    pub(crate) fn parse(contents: &[u8]) -> Result<Self, Mistake> {
        let file: Self = from_toml(contents)?;
        if file.hypotheses.0.is_empty() && file.groups.0.is_empty() {
            return Err(Mistake::of_file("it is empty; add a [[hypothesis]] or a [[group]]"));
        }
        check_names("hypothesis", file.hypotheses.0.iter().map(|entry| &entry.name).collect())?;
        check_names("group", file.groups.0.iter().map(|entry| &entry.name).collect())?;
        Ok(file)
    }
}

impl Entry {
    pub(crate) fn patterns(&self) -> Vec<Pattern> {
        patterns(&self.functions, &self.modules, &self.files)
    }
}

impl GroupEntry {
    pub(crate) fn patterns(&self) -> Vec<Pattern> {
        patterns(&self.functions, &self.modules, &self.files)
    }
}

pub(crate) fn text(value: &Spanned<Text>) -> &str {
    &value.get_ref().0
}

fn patterns(functions: &List<Text>, modules: &List<Text>, files: &List<Text>) -> Vec<Pattern> {
    let each = |list: &List<Text>, kind: fn(String) -> Pattern| -> Vec<Pattern> {
        list.0.iter().map(|text| kind(text.0.clone())).collect()
    };
    [each(functions, Pattern::Function), each(modules, Pattern::Module), each(files, Pattern::File)].concat()
}

fn check_names(kind: &str, names: Vec<&Spanned<Text>>) -> Result<(), Mistake> {
    for (index, name) in names.iter().enumerate() {
        if index == MOST_ENTRIES {
            return Err(Mistake::at(name.span(), format!("a file may have at most {MOST_ENTRIES} of [[{kind}]]")));
        }
        if names[..index].iter().any(|earlier| text(earlier) == text(name)) {
            let cause = format!("an earlier {kind} is named `{}` too; merge them or rename one", text(name));
            return Err(Mistake::at(name.span(), cause));
        }
    }
    Ok(())
}
