//! From probes to plans. A function has one patch for all of its probes, so each change plans it again.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use whyslow_patch::{Action, Layout, LogCursor, Plan};

use crate::applying::{Draft, Writes, code_size, out_of_memory};
use crate::arena::{Block, Needs};
use crate::function::FunctionKey;
use crate::gate::{self, Gate};
use crate::process::Probe;
use crate::{Error, Point, ProbeId, Process};

impl Process {
    /// Where its probes' code is, or has been, for a profiler to tell from the process's own.
    pub fn trampolines(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let versions = self.functions.values().flat_map(|function| function.versions.values());
        versions.map(|version| version.patch.trampoline.clone())
    }

    /// With a `gate`, threads wait at each of the points.
    pub(crate) fn add(
        &mut self,
        wanted: &[(Point, Action)],
        gate: Option<&dyn Fn(Block) -> Gate>,
    ) -> Result<Vec<Result<ProbeId, Error>>, Error> {
        self.pause = Duration::ZERO;
        if !self.is_running() {
            return Err(Error::Gone);
        }
        let mut outcomes = vec![Err(Error::Gone); wanted.len()];
        let mut by_function: BTreeMap<FunctionKey, Vec<usize>> = BTreeMap::new();
        for (index, (point, _)) in wanted.iter().enumerate() {
            by_function.entry(FunctionKey::of(point)).or_default().push(index);
        }

        let (mut needs, mut drafts, mut members) = (Needs::default(), Vec::new(), Vec::new());
        for (key, mut indices) in by_function {
            let point = wanted[indices[0]].0.clone();
            let probes = self.functions.entry(key).or_default().in_place.clone();
            let plan_with = |indices: &[usize]| self.plan(&point, &probes, indices.iter().map(|&index| &wanted[index]));
            let Some(plan) = plan_what_fits(&mut indices, plan_with, |index, error| outcomes[index] = Err(error))
            else {
                continue;
            };
            let (mut draft, mut added) = (Draft { key, point, plan, probes }, Vec::new());
            for index in indices {
                let retired = self.retired(&draft, &wanted[index]).filter(|_| gate.is_none());
                let layout = Layout::of(&wanted[index].1);
                if retired.is_none() {
                    needs.shared += (layout.shared_size() + gate.map_or(0, |_| gate::SHARED_BYTES)) as u64;
                    needs.scratch += layout.scratch_size() as u64;
                }
                draft.probes.extend(retired);
                added.push((index, retired));
            }
            if added.iter().any(|(_, retired)| retired.is_none()) || !self.has_version(&draft) {
                needs.add_code(&draft.point.module.code, code_size(&draft.plan));
            }
            draft.probes.truncate(self.functions[&key].in_place.len());
            drafts.push(draft);
            members.push(added);
        }
        if drafts.is_empty() {
            return Ok(outcomes);
        }

        let marker = self.reserve(&needs)?;
        let mut writes = Writes::new();
        for (draft, added) in drafts.iter_mut().zip(&members) {
            for &(index, retired) in added {
                let id = match retired {
                    Some(id) => self.revive(id, &mut writes),
                    None => self.create(&wanted[index], gate).ok_or_else(out_of_memory)?,
                };
                draft.probes.push(id);
                outcomes[index] = Ok(id);
            }
        }
        for (outcome, added) in self.apply(marker, drafts, writes)?.into_iter().zip(members) {
            if let Err(error) = outcome {
                added.into_iter().for_each(|(index, _)| outcomes[index] = Err(error.clone()));
            }
        }
        Ok(outcomes)
    }

    pub(crate) fn subtract(&mut self, unwanted: &[ProbeId]) -> Result<(), Error> {
        self.pause = Duration::ZERO;
        let points = unwanted.iter().filter_map(|id| self.probes.get(id.0)).map(|probe| &probe.point);
        let points: BTreeMap<_, _> = points.map(|point| (FunctionKey::of(point), point.clone())).collect();
        let (mut needs, mut drafts, mut emptied) = (Needs::default(), Vec::new(), Vec::new());
        for (key, point) in points {
            let in_place = &self.functions[&key].in_place;
            let probes: Vec<_> = in_place.iter().copied().filter(|id| !unwanted.contains(id)).collect();
            if probes.is_empty() {
                emptied.push(key);
            } else if probes.len() < in_place.len() {
                let draft = Draft { plan: self.plan(&point, &probes, [].iter())?, key, point, probes };
                if !self.has_version(&draft) {
                    needs.add_code(&draft.point.module.code, code_size(&draft.plan));
                }
                drafts.push(draft);
            }
        }
        if let Some(marker) = self.arena.marker.filter(|_| !emptied.is_empty()) {
            let mut editor = self.helper.editor();
            editor.withdraw(marker, Some(emptied.iter().map(|key| key.address).collect()))?;
            self.pause = editor.last_pause();
            emptied.into_iter().for_each(|key| self.functions.entry(key).or_default().in_place.clear());
        }
        if !self.is_running() {
            // Its forks keep a function's patch until the last probe goes.
            drafts.drain(..).for_each(|draft| self.functions.entry(draft.key).or_default().in_place = draft.probes);
        }
        if drafts.is_empty() {
            return Ok(());
        }
        let marker = self.reserve(&needs)?;
        self.apply(marker, drafts, Writes::new())?.into_iter().collect()
    }

    fn plan<'a>(
        &self,
        point: &Point,
        kept: &[ProbeId],
        added: impl Iterator<Item = &'a (Point, Action)>,
    ) -> Result<Plan, Error> {
        let program = &point.module.program;
        let routine = program.at(point.function).filter(|routine| routine.range.start == point.function);
        let missing = || Error::NotFound { name: format!("at {:#x}", point.function), nearest: Vec::new() };
        let kept = kept.iter().map(|id| &self.probes[id.0]).map(|probe| (probe.point.place, probe.action.clone()));
        let probes: Vec<_> = kept.chain(added.map(|(point, action)| (point.place, action.clone()))).collect();
        Ok(Plan::new(program, routine.ok_or_else(missing)?, &probes)?)
    }

    /// The same probe, if it has been in before and is not now.
    fn retired(&self, draft: &Draft, (point, action): &(Point, Action)) -> Option<ProbeId> {
        self.functions[&draft.key].known.iter().copied().find(|id| {
            let probe = &self.probes[id.0];
            !draft.probes.contains(id)
                && probe.gate.is_none()
                && (probe.point.place, &probe.action) == (point.place, action)
        })
    }

    fn revive(&mut self, id: ProbeId, writes: &mut Writes) -> ProbeId {
        let probe = &mut self.probes[id.0];
        probe.shared.words().iter().for_each(|word| word.store(0, Relaxed));
        probe.cursor = LogCursor::default();
        writes.push((probe.scratch, vec![0; probe.layout().scratch_size()]));
        id
    }

    fn create(&mut self, (point, action): &(Point, Action), gate: Option<&dyn Fn(Block) -> Gate>) -> Option<ProbeId> {
        let (id, layout) = (ProbeId(self.probes.len()), Layout::of(action));
        self.probes.push(Probe {
            point: point.clone(),
            action: action.clone(),
            shared: self.arena.take_shared(layout.shared_size())?,
            scratch: self.arena.take_scratch(layout.scratch_size() as u64)?,
            cursor: LogCursor::default(),
            gate: gate.and_then(|make| self.arena.take_shared(gate::SHARED_BYTES).map(make)),
        });
        self.functions.entry(FunctionKey::of(point)).or_default().known.push(id);
        Some(id)
    }
}

/// Plans them all if it can. If not, it drops each one that spoils the plan of those before it.
fn plan_what_fits(
    indices: &mut Vec<usize>,
    plan: impl Fn(&[usize]) -> Result<Plan, Error>,
    mut refuse: impl FnMut(usize, Error),
) -> Option<Plan> {
    let mut best = Some(&indices).filter(|all| all.len() > 1).and_then(|all| plan(all).ok());
    if best.is_none() {
        for index in std::mem::take(indices) {
            indices.push(index);
            match plan(indices) {
                Ok(plan) => best = Some(plan),
                Err(error) => {
                    indices.pop();
                    refuse(index, error);
                }
            }
        }
    }
    best
}
