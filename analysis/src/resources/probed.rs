//! Probed places in the code hierarchy, each under its module.

use std::hash::{Hash, Hasher};

use whyslow_consultant::View;
use whyslow_metrics::ProbeSite;

use super::{Node, Resource, Times};
use crate::probes::{Site, sites};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probed(pub ProbeSite);

impl Hash for Probed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.probe, &self.0.name).hash(state);
    }
}

impl Probed {
    pub fn find<'a>(&self, view: &'a View) -> Option<Site<'a>> {
        let probe = view.probes.iter().find(|probe| probe.id == self.0.probe)?;
        probe.sites.iter().find(|seen| seen.site == self.0).map(|seen| Site { probe, seen })
    }
}

/// Only places with a history, of which there are few.
pub(super) fn add(view: &View, nodes: &mut Vec<Node>) {
    let mut enter = |parent: usize, resource: Resource| {
        nodes[parent].children.iter().copied().find(|child| nodes[*child].resource == resource).unwrap_or_else(|| {
            let index = nodes.len();
            nodes.push(Node { resource, children: Vec::new(), times: Times::default() });
            nodes[parent].children.push(index);
            index
        })
    };
    for site in sites(view).filter(|site| site.seen.history.is_some() && !site.is_variable()) {
        let module = enter(0, Resource::Module(site.seen.site.module.clone()));
        enter(module, Resource::Probed(Probed(site.seen.site.clone())));
    }
}
