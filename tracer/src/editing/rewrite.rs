//! Replacing one function's patch while every thread is held.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::crew::Crew;
use super::{Edit, Fault, Patch};
use crate::arch::{self, Context};
use crate::step::read_memory;

const STACK_BYTES: usize = 128 << 10;

/// Somewhere that execution will go on from, and how to change that.
pub(super) struct Position<'a>(u64, Box<dyn Fn(u64) + 'a>);

/// Those of the threads, and of the signal frames on their stacks.
pub(super) fn positions<'a>(crew: &Crew, memory: &'a File) -> Result<Vec<Position<'a>>, Fault> {
    let mut positions = Vec::new();
    for tid in crew.held.iter().map(|held| held.tid) {
        let context = Context::read(tid)?;
        let sp = context.registers().sp;
        for (offset, ip) in arch::signal_frames(&read_memory(tid, sp, STACK_BYTES)) {
            positions.push(Position(ip, Box::new(move |to| _ = memory.write_all_at(&to.to_ne_bytes(), sp + offset))));
        }
        positions.push(Position(context.position(), Box::new(move |to| context.move_to(tid, to))));
    }
    Ok(positions)
}

fn holds(memory: &File, address: u64, expected: &[u8]) -> bool {
    let mut bytes = vec![0; expected.len()];
    memory.read_exact_at(&mut bytes, address).is_ok() && bytes == expected
}

pub(super) fn present<'a>(memory: &File, versions: &'a [Patch]) -> Option<&'a Patch> {
    versions.iter().find(|patch| patch.edits.iter().all(|edit| holds(memory, edit.address, &edit.replacement)))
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
