//! The tree of hypotheses.

use std::ops::Index;
use std::path::Path;
use std::sync::Arc;

use whyslow_metrics::Group;
use whyslow_userfile::Error;

use crate::Hypothesis;
use crate::file::File;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HypothesisId(usize);

/// Every hypothesis comes after its parent, and the user's come after the built-in ones.
#[derive(Clone, Debug)]
pub struct Catalogue {
    pub(crate) hypotheses: Vec<Hypothesis>,
    pub(crate) groups: Vec<Arc<Group>>,
}

impl Catalogue {
    pub fn built_in() -> Self {
        let empty = Self { hypotheses: Vec::new(), groups: Vec::new() };
        let catalogue = empty.with(Path::new("catalogue.toml"), include_bytes!("../catalogue.toml"), true);
        catalogue.expect("the tests parse the built-in catalogue")
    }

    /// The built-in catalogue, with what the user's file adds and overrides.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::parse(path, &whyslow_userfile::read(path, "hypotheses")?)
    }

    /// As [`Self::load`], for a file that has been read.
    pub fn parse(path: &Path, contents: &[u8]) -> Result<Self, Error> {
        Self::built_in().with(path, contents, false)
    }

    fn with(mut self, path: &Path, contents: &[u8], built_in: bool) -> Result<Self, Error> {
        let merged = File::parse(contents).and_then(|file| self.merge(file, built_in));
        merged.map(|()| self).map_err(|mistake| mistake.in_file(path, contents))
    }

    /// The groups of functions that have names.
    pub fn groups(&self) -> &[Arc<Group>] {
        &self.groups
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

    /// `id`, and then its ancestors.
    pub fn lineage(&self, id: HypothesisId) -> impl Iterator<Item = HypothesisId> {
        std::iter::successors(Some(id), |child| self.parent(*child))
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
