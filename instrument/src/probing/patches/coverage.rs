//! Which sites each process has, of its own or by inheritance, and which it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Patches, SiteId};
use crate::probing::family::{Family, Member};

/// What is known to hold in one process.
#[derive(Default)]
pub(super) struct Coverage {
    /// The lineage that it heads, and those that it was forked from.
    pub own: Option<u64>,
    pub inherited: Vec<u64>,
    /// With their modules' biases, and the addresses of their functions. Each is in place, or has failed.
    sites: BTreeMap<(SiteId, u64), u64>,
}

impl Patches {
    pub(super) fn coverage_of(&mut self, pid: u32) -> &mut Coverage {
        let own = self.coverage.get(&pid).and_then(|coverage| self.lineages.get(&coverage.own?));
        if own.is_some_and(|own| !own.process.is_running()) {
            self.coverage.remove(&pid);
        }
        self.coverage.entry(pid).or_insert_with(|| {
            let shared = self.lineages.iter().filter(|(_, lineage)| lineage.process.is_shared_with(pid));
            Coverage { inherited: shared.map(|(&id, _)| id).collect(), ..Coverage::default() }
        })
    }

    /// That of processes which have ended, and of forks that have exec'd without passing a gate.
    pub(super) fn forget_stale_coverage(&mut self, family: &Family) {
        self.coverage.retain(|&pid, coverage| {
            let is_shared = |id| self.lineages.get(id).is_some_and(|lineage| lineage.process.is_shared_with(pid));
            let is_fork = coverage.own.is_none() && !coverage.inherited.is_empty();
            family.members.contains_key(&pid) && (!is_fork || coverage.inherited.iter().any(is_shared))
        });
    }

    /// Gives the sites that must go in for the process to have all that are wanted, and takes it that they will.
    ///
    /// A function has one patch. So a fork that needs any change to an inherited one needs all of its sites anew.
    pub(super) fn update_coverage(&mut self, pid: u32, member: &Member) -> Vec<(SiteId, u64)> {
        let wanted = self.sites.iter().filter(|(_, site)| site.is_wanted).flat_map(|(&id, site)| {
            let loaded = member.loaded.iter().filter(|loaded| Arc::ptr_eq(&loaded.program, &site.program));
            loaded.map(move |loaded| ((id, loaded.bias), site.function.wrapping_add(loaded.bias)))
        });
        let wanted = wanted.collect();
        let known = std::mem::replace(&mut self.coverage_of(pid).sites, wanted);
        let Coverage { own, inherited, sites: wanted } = &self.coverage[&pid];
        let differing =
            known.iter().chain(wanted).filter(|(key, _)| known.contains_key(key) != wanted.contains_key(key));
        let changed: BTreeSet<_> = differing.map(|(_, function)| function).collect();

        let copies = |&(id, bias): &(SiteId, u64)| self.sites[&id].copies.iter().filter(move |copy| copy.bias == bias);
        let is_own = |key: &_| known.contains_key(key) && copies(key).any(|copy| Some(copy.lineage) == *own);
        let is_inherited = |key: &_| {
            let mut copies = copies(key).filter(|copy| inherited.contains(&copy.lineage));
            copies.any(|copy| self.lineages.get(&copy.lineage).is_some_and(|it| it.process.is_in(copy.probe, pid)))
        };
        let mut by_function: BTreeMap<u64, Vec<_>> = BTreeMap::new();
        for (key, function) in wanted.iter().filter(|(key, function)| changed.contains(function) && !is_own(key)) {
            by_function.entry(*function).or_default().push(*key);
        }
        let has_all = |keys: &Vec<(SiteId, u64)>| {
            let missing: Vec<_> = keys.iter().filter(|key| !is_inherited(key)).collect();
            missing.len() < keys.len() && missing.iter().all(|(id, _)| self.sites[id].failure.is_some())
        };
        by_function.into_values().filter(|keys| !has_all(keys)).flatten().collect()
    }
}
