//! The plan for all the probes of one function.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use iced_x86::Instruction;
use whyslow_structure::{Flow, Program, Routine};

use crate::body::Body;
use crate::hooks::Hooks;
use crate::window::{JUMP, Window, Windows, explain};
use crate::{Action, Addresses, IS_AVAILABLE, Memory, Patch, Place, Refusal, trampoline};

/// It holds for every process that maps the function's file.
#[derive(Clone, Debug)]
pub struct Plan {
    flow: Arc<Flow>,
    pub(crate) actions: Vec<Action>,
    pub(crate) hooks: Hooks,
    pub(crate) windows: Windows,
    /// The file's bytes, by the address of each edit.
    originals: BTreeMap<u64, Vec<u8>>,
    untimed: Option<Refusal>,
    trampoline_size: usize,
}

impl Plan {
    /// Plans all of a function's probes together. To add or remove one, plan again.
    pub fn new(program: &Program, routine: &Routine, probes: &[(Place, Action)]) -> Result<Self, Refusal> {
        if !IS_AVAILABLE {
            return Err(Refusal::Unavailable);
        }
        if program.is_go() {
            return Err(Refusal::Go);
        }
        probes.iter().try_for_each(|(place, action)| action.check(*place))?;
        let body = Body::of(program, routine)?;
        let follows_calls = probes.iter().any(|(place, action)| *place == Place::Entry && action.follows_calls());
        let ((hooks, windows), untimed) = match arrange(&body, probes, follows_calls) {
            Err(refusal) if follows_calls => (arrange(&body, probes, false)?, Some(refusal)),
            arranged => (arranged?, None),
        };

        let islands = windows.islands.iter().map(|(island, _)| *island..island + JUMP);
        let edited = windows.all.iter().map(Window::edited).chain(islands);
        let originals = edited.map(|bytes| Ok((bytes.start, program.code(bytes)?))).collect::<Result<_, Refusal>>()?;
        let actions = probes.iter().map(|(_, action)| action.clone()).collect();
        let mut plan = Self { flow: body.flow, actions, hooks, windows, originals, untimed, trampoline_size: 0 };
        plan.trampoline_size = plan.rehearse()?.trampoline.len().next_multiple_of(16);
        Ok(plan)
    }

    /// Why probes at the entry only count, though they were to time calls or log return values.
    pub fn untimed(&self) -> Option<&Refusal> {
        self.untimed.as_ref()
    }

    /// An upper bound, and a multiple of 16.
    pub fn trampoline_size(&self) -> usize {
        self.trampoline_size
    }

    pub fn assemble(&self, addresses: &Addresses) -> Result<Patch, Refusal> {
        let patch = trampoline::assemble(self, addresses)?;
        // A branch out of reach is assembled as a longer one.
        if patch.trampoline.len() > self.trampoline_size {
            return Err(Refusal::Unassemblable("it is too far from the code".into()));
        }
        Ok(patch)
    }

    /// Assembles it too far from the function for any branch there to be short.
    fn rehearse(&self) -> Result<Patch, Refusal> {
        const BIAS: u64 = 1 << 40;
        const DISTANCE: u64 = 1 << 28;
        let probes = vec![Memory { shared: BIAS, scratch: BIAS }; self.actions.len()];
        let trampoline = self.flow.entry.wrapping_add(BIAS - DISTANCE);
        trampoline::assemble(self, &Addresses { bias: BIAS, trampoline, probes: &probes })
    }

    pub(crate) fn displaced(&self, window: &Window) -> &[Instruction] {
        &self.flow.instructions[window.span.clone()]
    }

    pub(crate) fn original(&self, bytes: &Range<u64>) -> Option<Vec<u8>> {
        self.originals.get(&bytes.start).filter(|original| original.len() as u64 == bytes.end - bytes.start).cloned()
    }
}

fn arrange(body: &Body, probes: &[(Place, Action)], follows_calls: bool) -> Result<(Hooks, Windows), Refusal> {
    let mut hooks = Hooks::of(body, probes, follows_calls)?;
    // Each round empties one instruction's hooks, which never come back.
    loop {
        match Windows::cover(body, &hooks.instructions(&body.flow)?) {
            Ok(windows) => return Ok((hooks, windows)),
            Err(index) if hooks.move_to_ways_in(body, index) => {}
            Err(index) => return Err(explain(body, index)),
        }
    }
}
