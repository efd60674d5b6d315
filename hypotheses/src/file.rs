//! A file of hypotheses, as it is written.

use serde::Deserialize;
use toml::Spanned;
use whyslow_metrics::{Axis, Metric, Pattern};
use whyslow_userfile::{List, Mistake, Text, check_names, from_toml};

use crate::hypothesis::Advice;
use crate::template::Template;
use crate::values::{Threshold, Word};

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
        check_names("hypothesis", &Vec::from_iter(file.hypotheses.0.iter().map(|entry| &entry.name)), str::eq)?;
        check_names("group", &Vec::from_iter(file.groups.0.iter().map(|entry| &entry.name)), str::eq)?;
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

/// The code that an entry's three lists name.
pub fn patterns(functions: &List<Text>, modules: &List<Text>, files: &List<Text>) -> Vec<Pattern> {
    let each = |list: &List<Text>, kind: fn(String) -> Pattern| -> Vec<Pattern> {
        list.0.iter().map(|text| kind(text.0.clone())).collect()
    };
    [each(functions, Pattern::Function), each(modules, Pattern::Module), each(files, Pattern::File)].concat()
}
