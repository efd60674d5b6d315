//! From places to the instructions at which each probe's code runs.

use std::collections::BTreeMap;

use iced_x86::{FlowControl, Instruction};
use whyslow_structure::{ExitKind, Flow, falls_through, is_call, is_padding, jump_target};

use crate::body::{Body, past_endbr};
use crate::{Action, Place, Refusal};

/// In relation to one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum When {
    Before,
    /// As a direct jump is taken.
    Taken,
    /// As it falls through to the next.
    After,
}

/// In the order that they run in at one instruction. Probes go by their index in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hook {
    Enter {
        probe: usize,
        starts_call: bool,
    },
    /// Marks where [`Hook::LoopToEntry`] leads.
    Entered,
    Pass {
        probe: usize,
    },
    Finish {
        probe: usize,
        is_return: bool,
    },
    Exit {
        probe: usize,
        is_return: bool,
    },
    /// Stands in for a jump to the entry, and skips the entry's probes.
    LoopToEntry,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Hooks(BTreeMap<(u64, When), Vec<Hook>>);

impl Hooks {
    /// Unless it `follows_calls`, probes at the entry get no hooks at the exits.
    pub(crate) fn of(body: &Body, probes: &[(Place, Action)], follows_calls: bool) -> Result<Self, Refusal> {
        let (flow, mut hooks) = (&*body.flow, Self::default());
        for (probe, (place, action)) in probes.iter().enumerate() {
            match *place {
                Place::Entry => {
                    let starts_call = follows_calls && action.follows_calls();
                    hooks.add(body.entry, When::Before, Hook::Enter { probe, starts_call });
                    if starts_call {
                        hooks.add_at_exits(flow, |is_return| Hook::Finish { probe, is_return })?;
                    }
                }
                Place::Exits => hooks.add_at_exits(flow, |is_return| Hook::Exit { probe, is_return })?,
                Place::CallSite(address) if flow.calls.iter().any(|call| call.address == address) => {
                    hooks.add(address, When::Before, Hook::Pass { probe });
                }
                Place::LoopHead(address) if flow.loops.iter().any(|each| each.head == address) => {
                    hooks.add(past_endbr(flow, address), When::Before, Hook::Pass { probe });
                }
                Place::CallSite(address) | Place::LoopHead(address) => return Err(Refusal::NoSuchPlace(address)),
            }
        }
        if probes.iter().any(|(place, _)| *place == Place::Entry) {
            hooks.divert_loops_to_entry(body)?;
        }
        hooks.0.values_mut().for_each(|hooks| hooks.sort_unstable());
        Ok(hooks)
    }

    pub(crate) fn at(&self, address: u64, when: When) -> &[Hook] {
        self.0.get(&(address, when)).map_or(&[], Vec::as_slice)
    }

    /// The sorted indices of the instructions that have hooks.
    pub(crate) fn instructions(&self, flow: &Flow) -> Result<Vec<usize>, Refusal> {
        let indices = self.0.keys().map(|&(address, _)| flow.index_of(address).ok_or(Refusal::TooShort(address)));
        let mut indices = indices.collect::<Result<Vec<_>, _>>()?;
        indices.dedup();
        Ok(indices)
    }

    /// Moves the hooks before an instruction that has no room, such as a lone `ret`, to every way that leads there.
    /// Says whether it could.
    pub(crate) fn move_to_ways_in(&mut self, body: &Body, index: usize) -> bool {
        let Some(ways) = ways_in(body, index) else { return false };
        let Some(moved) = self.0.remove(&(body.at(index).ip(), When::Before)) else { return false };
        for way in ways {
            self.0.entry(way).or_default().extend(&moved);
        }
        true
    }

    fn add(&mut self, address: u64, when: When, hook: Hook) {
        self.0.entry((address, when)).or_default().push(hook);
    }

    fn add_at_exits(&mut self, flow: &Flow, hook: impl Fn(bool) -> Hook) -> Result<(), Refusal> {
        if flow.has_unresolved_jumps {
            return Err(Refusal::UnresolvedJump);
        }
        for exit in &flow.exits {
            let is_conditional = (flow.index_of(exit.address))
                .is_some_and(|index| flow.instructions[index].flow_control() == FlowControl::ConditionalBranch);
            let when = if is_conditional { When::Taken } else { When::Before };
            self.add(exit.address, when, hook(exit.kind == ExitKind::Return));
        }
        if flow.exits.is_empty() { Err(Refusal::NoExit) } else { Ok(()) }
    }

    fn divert_loops_to_entry(&mut self, body: &Body) -> Result<(), Refusal> {
        let flow = &*body.flow;
        self.add(body.entry, When::Before, Hook::Entered);
        for start in [flow.entry].into_iter().chain((body.entry != flow.entry).then_some(body.entry)) {
            for last in predecessors(flow, start).filter(|last| last.ip() != flow.entry || last.next_ip() != start) {
                if jump_target(last) != Some(start) {
                    return Err(Refusal::LoopsToEntry);
                }
                self.add(last.ip(), When::Taken, Hook::LoopToEntry);
            }
        }
        Ok(())
    }
}

/// The last instruction of each block that leads to a block at `address`. Padding that never runs is left out.
fn predecessors(flow: &Flow, address: u64) -> impl Iterator<Item = &Instruction> {
    let target = flow.block_at(address).filter(|block| flow.blocks[*block].range.start == address);
    let leading = flow.blocks.iter().filter(move |block| target.is_some_and(|to| block.successors.contains(&to)));
    let running = leading.filter(|block| block.is_reachable || !flow.instructions_of(block).iter().all(is_padding));
    running.filter_map(|block| flow.instructions_of(block).last())
}

/// None unless every way to the instruction is a direct jump or a step from one that is no call.
fn ways_in(body: &Body, index: usize) -> Option<Vec<(u64, When)>> {
    let (flow, address) = (&*body.flow, body.at(index).ip());
    if address == body.entry || flow.has_unresolved_jumps || !body.is_reachable(index) || body.is_restartable(index) {
        return None;
    }
    if index > 0 && body.only_follows(index) {
        return Some(vec![(body.at(index - 1).ip(), When::After)]);
    }
    let mut ways = Vec::new();
    for last in predecessors(flow, address) {
        let jumps = jump_target(last) == Some(address);
        let steps = last.next_ip() == address && falls_through(last) && !is_call(last);
        if !jumps && !steps {
            return None;
        }
        ways.extend(jumps.then_some((last.ip(), When::Taken)));
        ways.extend(steps.then_some((last.ip(), When::After)));
    }
    Some(ways).filter(|ways| !ways.is_empty())
}
