//! Putting sites into processes, and taking them out.

use std::sync::Arc;

use whyslow_metrics::Limit;
use whyslow_probe::{Error, Process};
use whyslow_structure::Program;

use super::{Lineage, Patches, Placed, Site, SiteId};
use crate::agent::clock;
use crate::probing::family::{Family, Member};

/// For a change that a thread stands in the way of.
const MOST_TRIES: usize = 3;

impl Patches {
    /// Brings every process in line. Gives the files that got new patches in a process which was not being followed.
    pub(crate) fn reconcile(&mut self, family: &Family) -> Vec<Arc<Program>> {
        self.take_out_unwanted();
        self.forget_stale_coverage(family);
        let mut late = Vec::new();
        for (&pid, member) in &family.members {
            let was_followed = self.is_followed(pid);
            let patched = self.cover(pid, member);
            late.extend(patched.into_iter().filter(|_| !was_followed));
        }
        late
    }

    fn take_out_unwanted(&mut self) {
        for id in self.lineages.keys().copied().collect::<Vec<_>>() {
            let _ = self.take_out(id, |_, site, _| !site.is_wanted);
        }
    }

    fn take_out(&mut self, id: u64, is_chosen: impl Fn(SiteId, &Site, &Placed) -> bool) -> Result<(), Error> {
        let Some(Lineage { process, .. }) = self.lineages.get_mut(&id) else { return Ok(()) };
        let copies = self.sites.iter().flat_map(|(&key, site)| site.copies.iter().map(move |copy| (key, site, copy)));
        let chosen = copies.filter(|&(key, site, copy)| copy.lineage == id && is_chosen(key, site, copy));
        let (sites, probes): (Vec<_>, Vec<_>) = chosen.map(|(key, _, copy)| (key, copy.probe)).unzip();
        if probes.is_empty() {
            return Ok(());
        }
        let outcome = persist(|| process.remove_all(&probes));
        self.bill.pauses += process.last_pause();
        self.trampolines.add(process.trampolines());
        outcome.or_else(|error| if error == Error::Gone { Ok(()) } else { Err(error) })?;
        for (key, probe) in sites.into_iter().zip(probes) {
            let is_over = |copy: &Placed| (copy.lineage, copy.probe) == (id, probe);
            self.sites.entry(key).and_modify(|site| site.harvest(process, is_over));
        }
        Ok(())
    }

    /// Gives the process every site that it lacks, and returns the files of those that went in.
    pub(super) fn cover(&mut self, pid: u32, member: &Member) -> Vec<Arc<Program>> {
        let lacking = self.update_coverage(pid, member);
        if !lacking.is_empty() {
            match self.insert(pid, &lacking) {
                Ok(()) | Err(Error::Gone) => {}
                Err(error) => lacking.iter().for_each(|&(id, _)| self.fail(id, pid, &error)),
            }
        }
        if !member.loaded.is_empty() {
            self.follow(pid);
        }
        let own = self.coverage.get(&pid).and_then(|coverage| coverage.own);
        let sites = lacking.iter().map(|(id, _)| &self.sites[id]);
        let placed = sites.filter(|site| site.copies.iter().any(|copy| Some(copy.lineage) == own));
        placed.map(|site| site.program.clone()).collect()
    }

    fn insert(&mut self, pid: u32, lacking: &[(SiteId, u64)]) -> Result<(), Error> {
        let lineage = self.own_lineage(pid)?;
        // These were in a library that has since been unloaded, and loaded again at the same address.
        self.take_out(lineage, |id, _, copy| lacking.contains(&(id, copy.bias)))?;
        let process = &mut self.lineages.get_mut(&lineage).ok_or(Error::Gone)?.process;
        let (modules, mut is_first_reading) = (process.modules()?, false);
        let located = lacking.iter().filter_map(|&(id, bias)| {
            let site = &self.sites[&id];
            let path = site.program.module().path();
            let module = modules.iter().find(|it| it.bias() == bias && it.program().module().path() == path)?;
            is_first_reading |= self.analysed.insert(path.to_owned());
            Some(((id, bias), (module.point(site.function, site.place), site.action.clone())))
        });
        let (keys, probes): (Vec<_>, Vec<_>) = located.unzip();
        let before = clock::thread_cpu_time();
        let outcomes = persist(|| process.insert_all(&probes));
        if is_first_reading {
            self.bill.first_reading += clock::thread_cpu_time().saturating_sub(before);
        }
        self.bill.pauses += process.last_pause();
        let retry = |(outcome, (point, action)): (Result<_, _>, (_, whyslow_probe::Action))| match outcome {
            Err(Error::Busy) => persist(|| process.insert(&point, action.clone())),
            outcome => outcome,
        };
        let outcomes: Vec<_> = outcomes?.into_iter().zip(probes).map(retry).collect();
        self.trampolines.add(process.trampolines());
        if keys.len() < lacking.len() && process.is_running() {
            let unread = Error::System("its file has been unloaded or replaced".into());
            lacking.iter().filter(|key| !keys.contains(key)).for_each(|&(id, _)| self.fail(id, pid, &unread));
        }
        for ((id, bias), outcome) in keys.into_iter().zip(outcomes) {
            match outcome {
                Ok(probe) => self.note_placed(id, Placed { lineage, bias, probe }),
                Err(Error::Gone) => {}
                Err(error) => self.fail(id, pid, &error),
            }
        }
        Ok(())
    }

    fn note_placed(&mut self, id: SiteId, copy: Placed) {
        let hits = self.sites.get(&id).filter(|site| site.action.is_armed).map(|_| self.totals(id).hits);
        let (Some(site), Some(lineage)) = (self.sites.get_mut(&id), self.lineages.get(&copy.lineage)) else { return };
        if hits.is_some() && site.armed_at == hits {
            lineage.process.arm(copy.probe);
        }
        site.untimed = lineage.process.untimed(copy.probe).filter(|_| site.action.times).map(ToString::to_string);
        site.has_been_in = true;
        site.copies.push(copy);
    }

    fn fail(&mut self, id: SiteId, pid: u32, error: &Error) {
        let why =
            if matches!(error, Error::Refused(_)) { error.to_string() } else { format!("in process {pid}, {error}") };
        self.sites.entry(id).and_modify(|site| _ = site.failure.get_or_insert(why));
    }

    pub(super) fn own_lineage(&mut self, pid: u32) -> Result<u64, Error> {
        if let Some(own) = self.coverage.get(&pid).and_then(|coverage| coverage.own) {
            return Ok(own);
        }
        let helper = self.helper.as_ref().map_err(|why| Error::Unsafe(why.clone()))?;
        Ok(self.found_lineage(Process::attach_with(helper, pid)?))
    }

    pub(super) fn found_lineage(&mut self, process: Process) -> u64 {
        self.last_id += 1;
        self.coverage.entry(process.pid()).or_default().own = Some(self.last_id);
        self.lineages.insert(self.last_id, Lineage { process, gates: Vec::new(), seems_extinct: false });
        self.last_id
    }

    /// Lets go of lineages that no process has belonged to for two looks. One look can miss a fork.
    pub(crate) fn prune(&mut self, family: &Family) {
        let is_extinct = |_: &u64, Lineage { process, seems_extinct, .. }: &mut Lineage| {
            let is_gone = !process.is_running() && !family.members.keys().any(|&pid| process.is_shared_with(pid));
            std::mem::replace(seems_extinct, is_gone) && is_gone
        };
        let extinct: Vec<_> = self.lineages.extract_if(.., is_extinct).collect();
        if !extinct.is_empty() {
            self.trampolines.replace(self.lineages.values().flat_map(|lineage| lineage.process.trampolines()));
        }
        extinct.into_iter().for_each(|(id, lineage)| self.close(id, lineage));
    }

    fn close(&mut self, id: u64, mut lineage: Lineage) {
        self.sites.values_mut().for_each(|site| site.harvest(&mut lineage.process, |copy| copy.lineage == id));
    }

    /// Takes everything out of every process. Sites can still be read.
    pub(crate) fn end(&mut self) -> Option<Limit> {
        self.is_following = false;
        self.sites.values_mut().for_each(|site| site.is_wanted = false);
        let ids: Vec<_> = self.lineages.keys().copied().collect();
        let failures: Vec<_> = ids.into_iter().filter_map(|id| self.take_out(id, |_, _, _| true).err()).collect();
        std::mem::take(&mut self.lineages).into_iter().for_each(|(id, lineage)| self.close(id, lineage));
        let why = failures.first()?;
        let sentence = format!("Some probes may remain in the job, where they cost time but change no result: {why}.");
        Some(Limit { topic: "probes left in".into(), sentence })
    }
}

fn persist<T>(mut change: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    let mut outcomes = std::iter::repeat_with(&mut change).take(MOST_TRIES);
    outcomes.find(|outcome| !matches!(outcome, Err(Error::Busy))).unwrap_or(Err(Error::Busy))
}
