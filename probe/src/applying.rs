//! From plans to patches in the process.

use whyslow_patch::{Addresses, Memory, Plan, Resume};
use whyslow_tracer::editing::{Edit, Marker, Patch};

use crate::arena::Needs;
use crate::function::{FunctionKey, Version};
use crate::process::Probe;
use crate::{Error, Point, ProbeId, Process, gate};

/// What one function is to have.
pub(crate) struct Draft {
    pub(crate) key: FunctionKey,
    pub(crate) point: Point,
    pub(crate) plan: Plan,
    /// In the order of the plan.
    pub(crate) probes: Vec<ProbeId>,
}

pub(crate) type Writes = Vec<(u64, Vec<u8>)>;

impl Process {
    pub(crate) fn has_version(&self, draft: &Draft) -> bool {
        self.functions[&draft.key].versions.contains_key(&draft.probes)
    }

    pub(crate) fn reserve(&mut self, needs: &Needs) -> Result<Marker, Error> {
        let (mut editor, mapped) = (self.helper.editor(), self.arena.mapped);
        let marker = self.arena.reserve(&mut editor, self.pid, needs)?;
        if self.arena.mapped != mapped {
            self.pause = self.pause.max(editor.last_pause());
        }
        Ok(marker)
    }

    /// Gives an outcome for each draft.
    pub(crate) fn apply(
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

pub(crate) fn code_size(plan: &Plan) -> u64 {
    (plan.trampoline_size() + gate::CODE_BYTES) as u64
}

pub(crate) fn out_of_memory() -> Error {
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
