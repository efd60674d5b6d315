//! Describes where a cost lies.

use std::sync::Arc;

use whyslow_hypotheses::Hypothesis;
use whyslow_metrics::{CodeFocus, Focus, Frame, Function, Group, HostId, Lane, Object, Ranks, Stack};

use super::loops;
use crate::sketch::{dominant, ranked};
use crate::table::{Row, Table};
use crate::view::Place;

/// A cost is confined to the process or thread that has this much of it.
const CONFINED_PART: f64 = 0.9;
/// A rank bears a cost if it has this much of what the one with most has.
const BEARING_PART: f64 = 0.4;
/// A runtime call is the clue if it has this much of the cost.
const TELLING_PART: f64 = 0.5;

/// Some of a cost.
#[derive(Clone, Copy)]
pub(super) struct Spot<'a> {
    pub(super) lane: &'a Lane,
    pub(super) stack: Option<&'a Arc<Stack>>,
    pub(super) object: Option<&'a Arc<Object>>,
    pub(super) weight: f64,
}

impl<'a> Spot<'a> {
    pub(super) fn of(table: &Table<'a>, row: &Row<'a>) -> Self {
        // Off the critical path too, a working thread's part of a cost is part of where it lies.
        let weight = row.weight().max(row.amount.working_s);
        Self {
            lane: table.lane(row.site.lane),
            stack: row.site.stack.as_ref(),
            object: row.site.object.as_ref(),
            weight,
        }
    }
}

pub(super) fn describe(focus: &Focus, spots: &[Spot]) -> Place {
    let confined = |key: &dyn Fn(&Lane) -> Option<String>| {
        dominant(spots.iter().map(|spot| (key(spot.lane), spot.weight)), CONFINED_PART)
    };
    let id =
        |key: fn(&Lane) -> Option<u32>| dominant(spots.iter().map(|spot| (key(spot.lane), spot.weight)), CONFINED_PART);
    let call = spots.iter().map(|spot| (spot.stack.and_then(|stack| stack.runtime_call()), spot.weight));
    let tid = id(|lane| lane.tid);
    let mut place = Place {
        call: dominant(call, TELLING_PART).map(|function| function.name.clone()),
        host: dominant(spots.iter().map(|spot| (Some(spot.lane.host), spot.weight)), CONFINED_PART)
            .filter(|host| *host != HostId::SEVERAL),
        ranks: bearing_ranks(spots),
        process: confined(&|lane| Some(lane.process.clone())),
        pid: id(|lane| lane.pid),
        thread: tid.and_then(|_| confined(&|lane| lane.thread.clone())),
        tid,
        object: focus.object.as_ref().map(|object| object.name.clone()),
        peer: focus.object.as_ref().and_then(|object| object.peer.clone()),
        ..Place::default()
    };
    let stacks = spots.iter().filter_map(|spot| Some((&**spot.stack?, spot.weight)));
    let stacks: Vec<(&Stack, f64)> = stacks.filter(|(stack, _)| focus.code.contains(Some(stack))).collect();
    match &focus.code {
        CodeFocus::All => {}
        CodeFocus::Group(group) => place.group.clone_from(&group.name),
        CodeFocus::Module(module) => place.module = Some(module.clone()),
        CodeFocus::Function(function) => {
            add_code(&mut place, function, &stacks, Stack::own_depth);
            place.in_loop = place.line.and_then(|line| loops::holding(&stacks, line));
        }
        CodeFocus::Under(function) => {
            add_code(&mut place, function, &stacks, |stack| {
                stack.frames().iter().position(|frame| frame.function == *function)
            });
            // What lies beneath the caller varies too much for one line or path to stand for it.
            place.line = None;
            place
                .stack
                .truncate(place.stack.iter().position(|name| *name == function.name).map_or(0, |depth| depth + 1));
        }
    }
    place
}

pub(super) fn bearing_ranks(spots: &[Spot]) -> Ranks {
    let each = ranked(spots.iter().map(|spot| (&spot.lane.ranks, spot.weight / spot.lane.ranks.copies())));
    let most = each.first().map_or(0.0, |(_, weight)| *weight);
    each.into_iter().filter(|(_, weight)| *weight >= BEARING_PART * most).map(|(ranks, _)| ranks).collect()
}

/// Also names the costliest function of the hypothesis's scope, and the innermost of `groups` that holds the cost.
pub(super) fn describe_with_groups(
    focus: &Focus,
    spots: &[Spot],
    hypothesis: &Hypothesis,
    groups: &[Arc<Group>],
) -> Place {
    let mut place = describe(focus, spots);
    let stacks = || spots.iter().filter_map(|spot| Some((&**spot.stack?, spot.weight)));
    if let Some(scope) = &hypothesis.scope {
        let member = |stack: &Stack| Some(Arc::clone(&stack.frames()[scope.depth_in(stack)?].function));
        if let Some((Some(function), _)) = ranked(stacks().map(|(stack, weight)| (member(stack), weight))).first() {
            let charged: Vec<_> = stacks().filter(|(stack, _)| member(stack).as_ref() == Some(function)).collect();
            add_code(&mut place, function, &charged, |stack| scope.depth_in(stack));
        }
    }
    let total: f64 = spots.iter().map(|spot| spot.weight).sum();
    let mean_depth = |group: &Group| {
        let inside = stacks().filter_map(|(stack, weight)| Some((group.depth_in(stack)? as f64, weight)));
        let (depths, held) =
            inside.fold((0.0, 0.0), |sums, (depth, weight)| (sums.0 + depth * weight, sums.1 + weight));
        (held > CONFINED_PART * total).then(|| depths / held)
    };
    let holders = groups.iter().filter_map(|group| Some((group, mean_depth(group)?)));
    place.group = place.group.or_else(|| holders.max_by(|a, b| a.1.total_cmp(&b.1))?.0.name.clone());
    place
}

fn add_code(place: &mut Place, function: &Function, stacks: &[(&Stack, f64)], depth: impl Fn(&Stack) -> Option<usize>) {
    place.function = Some(function.name.clone());
    place.in_loop = None;
    place.module = Some(function.module.clone());
    let frames = stacks.iter().filter_map(|(stack, weight)| Some((&stack.frames()[depth(stack)?], *weight)));
    if let Some((frame, _)) = ranked(frames).first() {
        place.file = frame.file.as_deref().map(str::to_owned);
        place.line = frame.line;
    }
    let Some((stack, depth)) = costliest_path(stacks, depth) else { return };
    let name = |frame: &Arc<Frame>| frame.function.name.clone();
    let callers =
        stack.frames()[..depth].iter().rev().filter(|frame| !frame.function.runtime && frame.function.is_named());
    place.stack = stack.frames().iter().map(name).collect();
    place.truncated = stack.is_truncated();
    place.callers = callers.map(name).filter(|caller| *caller != function.name).collect();
    place.callers.dedup();
}

/// The costliest stack on the costliest path to the function, and the function's depth in it.
fn costliest_path<'a>(
    stacks: &[(&'a Stack, f64)],
    depth: impl Fn(&Stack) -> Option<usize>,
) -> Option<(&'a Stack, usize)> {
    let path = |stack: &'a Stack| -> Option<Vec<&'a Arc<Function>>> {
        Some(stack.frames()[..=depth(stack)?].iter().map(|frame| &frame.function).collect())
    };
    // A whole stack says more, so it is preferred even where it is the rarer.
    let worth = |stack: &Stack, weight: f64| if stack.is_truncated() { weight / 8.0 } else { weight };
    let paths = ranked(stacks.iter().filter_map(|(stack, weight)| Some((path(stack)?, worth(stack, *weight)))));
    let (best, _) = paths.first()?;
    let on_path = stacks.iter().copied().filter(|(stack, _)| path(stack).as_ref() == Some(best));
    let (stack, _) = *ranked(on_path).first()?;
    Some((stack, best.len() - 1))
}
