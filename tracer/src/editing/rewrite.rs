//! Replacing one function's patch while every thread is held.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

use super::crew::Crew;
use super::{Edit, Fault, Patch};
use crate::arch::{self, Context};
use crate::maps::{self, Mapping};
use crate::step::read_memory;

/// Most stacks end sooner.
const USUAL_STACK_BYTES: usize = 128 << 10;
/// A coroutine's stack may be a small part of a huge mapping.
const MOST_STACK_BYTES: u64 = 8 << 20;

/// Somewhere that execution will go on from, and how to change that.
pub(super) struct Position<'a>(u64, Box<dyn Fn(u64) + 'a>);

/// Those of the threads, and of the signal frames on their stacks.
pub(super) fn positions<'a>(crew: &Crew, memory: &'a File) -> Result<Vec<Position<'a>>, Fault> {
    let (mut positions, mappings) = (Vec::new(), OnceCell::new());
    for tid in crew.held.iter().map(|held| held.tid) {
        let context = Context::read(tid)?;
        let sp = context.registers().sp;
        for (offset, ip) in arch::signal_frames(&read_stack(tid, sp, &mappings)) {
            positions.push(Position(ip, Box::new(move |to| _ = memory.write_all_at(&to.to_ne_bytes(), sp + offset))));
        }
        positions.push(Position(context.position(), Box::new(move |to| context.move_to(tid, to))));
    }
    Ok(positions)
}

fn read_stack(tid: Pid, sp: u64, mappings: &OnceCell<Vec<Mapping>>) -> Vec<u8> {
    let top = read_memory(tid, sp, USUAL_STACK_BYTES);
    if top.len() < USUAL_STACK_BYTES {
        return top;
    }
    let mappings = mappings.get_or_init(|| maps::read(tid.as_raw().cast_unsigned()).unwrap_or_default());
    let depth = mappings.iter().find(|it| it.range.contains(&sp)).map_or(0, |it| it.range.end - sp);
    let depth = depth.min(MOST_STACK_BYTES) as usize;
    if depth > top.len() { read_memory(tid, sp, depth) } else { top }
}

fn holds(memory: &File, address: u64, expected: &[u8]) -> bool {
    let mut bytes = vec![0; expected.len()];
    memory.read_exact_at(&mut bytes, address).is_ok() && bytes == expected
}

pub(super) fn present<'a>(memory: &File, versions: &'a [Patch]) -> Option<&'a Patch> {
    let is_made = |patch: &&Patch| patch.edits.iter().all(|edit| holds(memory, edit.address, &edit.replacement));
    // A process and its fork can put trampolines at one address, so one's edits may be among the other's.
    versions.iter().filter(is_made).max_by_key(|patch| patch.edits.len())
}

fn destination(moves: &[(u64, u64)], from: u64) -> Option<u64> {
    moves.iter().find(|it| it.0 == from).map(|it| it.1)
}

fn shift(positions: &mut [Position], moves: &[(u64, u64)]) {
    for Position(at, set) in positions {
        *at = destination(moves, *at).inspect(|&to| set(to)).unwrap_or(*at);
    }
}

/// Takes out whichever of the function's `versions` is in, and puts `new` in.
pub(super) fn replace(
    memory: &File,
    at: &mut [Position],
    versions: &[Patch],
    new: Option<&Patch>,
) -> Result<(), Fault> {
    let old = present(memory, versions);
    if let Some(new) = new {
        let is_inside = |address| new.edits.iter().any(|it| it.range().contains(&address) && address != it.address);
        let is_stuck = |at: u64| {
            let at = old.and_then(|old| destination(&old.on_removal, at)).unwrap_or(at);
            let leads_inside = |it: &Patch| it.trampoline.contains(&at) && it.rejoins.iter().any(|&to| is_inside(to));
            (is_inside(at) && destination(&new.on_insertion, at).is_none()) || versions.iter().any(leads_inside)
        };
        let is_patched = |it: &Edit| {
            old.iter()
                .flat_map(|old| &old.edits)
                .any(|old| old.address < it.range().end && it.address < old.range().end)
        };
        if !new.edits.iter().all(|it| is_patched(it) || holds(memory, it.address, &it.original)) {
            return Err(Fault::Changed);
        }
        if at.iter().any(|position| is_stuck(position.0)) {
            return Err(Fault::Busy);
        }
    }
    let write = |bytes, address| {
        super::checkpoint();
        memory.write_all_at(bytes, address)
    };
    if let Some(old) = old {
        shift(at, &old.on_removal);
        old.edits.iter().rev().try_for_each(|edit| write(&edit.original, edit.address))?;
    }
    if let Some(new) = new {
        shift(at, &new.on_insertion);
        new.edits.iter().try_for_each(|edit| write(&edit.replacement, edit.address))?;
    }
    Ok(())
}
