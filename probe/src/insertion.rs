//! From probes to patches. A function has one patch for all of its probes, so each change plans it again.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use whyslow_patch::{Action, Addresses, Layout, LogCursor, Memory, Plan, Refusal, Resume};
use whyslow_tracer::editing::{Edit, Marker, Patch};
use whyslow_tracer::task;

use crate::arena::{Block, Needs};
use crate::gate::{self, Gate};
use crate::process::Probe;
use crate::{Error, Point, ProbeId, Process};

/// A module may be unloaded, and another loaded in its place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FunctionKey {
    address: u64,
    inode: u64,
}

impl FunctionKey {
    pub(crate) fn of(point: &Point) -> Self {
        Self { address: point.function.wrapping_add(point.module.bias), inode: point.module.inode }
    }
}

struct Version {
    patch: Patch,
    code: Vec<u8>,
    is_written: bool,
    untimed: Option<Refusal>,
}

#[derive(Default)]
pub(crate) struct Function {
    in_place: Vec<ProbeId>,
    /// Those in place too.
    known: Vec<ProbeId>,
    /// The patch for each set of probes that it has had. They are used again, so that cycles do not grow the process.
    versions: HashMap<Vec<ProbeId>, Version>,
}

impl Function {
    pub(crate) fn untimed(&self) -> Option<&Refusal> {
        self.versions.get(&self.in_place)?.untimed.as_ref()
    }

    pub(crate) fn has_in(&self, probe: ProbeId, pid: u32) -> bool {
        let Ok(memory) = task::folder(pid).and_then(|folder| File::open(folder.join("mem"))) else { return false };
        let is_made = |edit: &Edit| {
            let mut bytes = vec![0; edit.replacement.len()];
            memory.read_exact_at(&mut bytes, edit.address).is_ok() && bytes == edit.replacement
        };
        self.versions.iter().any(|(ids, version)| ids.contains(&probe) && version.patch.edits.iter().all(is_made))
    }
}

/// What one function is to have.
struct Draft {
    key: FunctionKey,
    point: Point,
    plan: Plan,
    /// In the order of the plan.
    probes: Vec<ProbeId>,
}

type Writes = Vec<(u64, Vec<u8>)>;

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

    fn has_version(&self, draft: &Draft) -> bool {
        self.functions[&draft.key].versions.contains_key(&draft.probes)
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

    fn reserve(&mut self, needs: &Needs) -> Result<Marker, Error> {
        let (mut editor, mapped) = (self.helper.editor(), self.arena.mapped);
        let marker = self.arena.reserve(&mut editor, self.pid, needs)?;
        if self.arena.mapped != mapped {
            self.pause = self.pause.max(editor.last_pause());
        }
        Ok(marker)
    }

    /// Gives an outcome for each draft.
    fn apply(
        &mut self,
        marker: Marker,
        drafts: Vec<Draft>,
        mut writes: Writes,
    ) -> Result<Vec<Result<(), Error>>, Error> {
        let mut outcomes: Vec<_> = drafts.iter().map(|draft| self.assemble(draft)).collect();
        let mut patches = Vec::new();
        for draft in drafts.iter().zip(&outcomes).filter_map(|(draft, outcome)| outcome.is_ok().then_some(draft)) {
            let version = &self.functions[&draft.key].versions[&draft.probes];
            writes.extend((!version.is_written).then(|| (version.patch.trampoline.start, version.code.clone())));
            patches.push(version.patch.clone());
        }
        let mut editor = self.helper.editor();
        let inserted = editor.insert(self.pid, marker, writes, patches)?;
        self.pause = self.pause.max(editor.last_pause());
        let sent = drafts.into_iter().zip(&mut outcomes).filter(|(_, outcome)| outcome.is_ok());
        for ((draft, outcome), inserted) in sent.zip(inserted) {
            let function = self.functions.entry(draft.key).or_default();
            function.versions.entry(draft.probes.clone()).and_modify(|version| version.is_written = true);
            *outcome = inserted.map(|()| function.in_place = draft.probes).map_err(Error::from);
        }
        Ok(outcomes)
    }

    /// Makes sure that the function has a version for the draft.
    fn assemble(&mut self, draft: &Draft) -> Result<(), Error> {
        if self.has_version(draft) {
            return Ok(());
        }
        let module = &draft.point.module;
        let trampoline = self.arena.take_code(&module.code, code_size(&draft.plan)).ok_or_else(out_of_memory)?;
        let probes = draft.probes.iter().map(|id| &self.probes[id.0]);
        let memory = |probe: &Probe| Memory { shared: probe.shared.address, scratch: probe.scratch };
        let memories: Vec<_> = probes.clone().map(memory).collect();
        let assembled = draft.plan.assemble(&Addresses { bias: module.bias, trampoline, probes: &memories })?;
        let (mut patch, mut code) = (describe(draft.key.address, &assembled), assembled.trampoline);
        if let Some(gate) = probes.filter_map(|probe| probe.gate.as_ref()).next_back() {
            gate.put_before(&mut patch, &mut code)?;
        }
        let version = Version { patch, code, is_written: false, untimed: draft.plan.untimed().cloned() };
        self.functions.entry(draft.key).or_default().versions.insert(draft.probes.clone(), version);
        Ok(())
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

fn code_size(plan: &Plan) -> u64 {
    (plan.trampoline_size() + gate::CODE_BYTES) as u64
}

fn out_of_memory() -> Error {
    Error::System("the memory for its probes has run out".into())
}

/// The patch in the helper's terms.
fn describe(function: u64, patch: &whyslow_patch::Patch) -> Patch {
    let edit = |edit: &whyslow_patch::Edit| Edit {
        address: edit.address,
        original: edit.original.clone(),
        replacement: edit.replacement.clone(),
    };
    let edits: Vec<_> = patch.edits.iter().map(edit).collect();
    let moves = |resume: fn(&whyslow_patch::Patch, u64) -> Resume| {
        let moved = |from| if let Resume::At(to) = resume(patch, from) { Some((from, to)) } else { None };
        edits.iter().flat_map(Edit::range).filter_map(moved).collect()
    };
    Patch {
        function,
        trampoline: patch.trampoline_range(),
        on_insertion: moves(whyslow_patch::Patch::resume_on_insertion),
        on_removal: moves(whyslow_patch::Patch::resume_on_removal),
        rejoins: patch.rejoins.clone(),
        edits,
    }
}
