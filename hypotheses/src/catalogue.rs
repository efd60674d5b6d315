//! The tree of hypotheses.

use std::ops::Index;

use serde::Deserialize;

use crate::Hypothesis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HypothesisId(usize);

/// Every hypothesis comes after its parent.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalogue {
    #[serde(rename = "hypothesis")]
    hypotheses: Vec<Hypothesis>,
}

impl Catalogue {
    pub fn built_in() -> Self {
        toml::from_str(include_str!("../catalogue.toml")).expect("the tests parse the built-in catalogue")
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (HypothesisId, &Hypothesis)> {
        self.hypotheses.iter().enumerate().map(|(index, hypothesis)| (HypothesisId(index), hypothesis))
    }

    pub fn find(&self, name: &str) -> Option<HypothesisId> {
        self.hypotheses.iter().position(|hypothesis| hypothesis.name == name).map(HypothesisId)
    }

    pub fn parent(&self, id: HypothesisId) -> Option<HypothesisId> {
        self.find(self[id].parent.as_deref()?)
    }

    /// The top of the tree, for no parent.
    pub fn children(&self, parent: Option<HypothesisId>) -> Vec<HypothesisId> {
        self.iter().map(|(id, _)| id).filter(|&id| self.parent(id) == parent).collect()
    }
}

impl Index<HypothesisId> for Catalogue {
    type Output = Hypothesis;

    fn index(&self, id: HypothesisId) -> &Hypothesis {
        &self.hypotheses[id.0]
    }
}
