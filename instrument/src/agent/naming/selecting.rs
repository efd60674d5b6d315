//! Applies the user's selection. What it leaves out passes for runtime code, whose cost goes to its caller.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use whyslow_metrics::{Batch, Frame, Function, Limit, Stack};

use crate::Selection;

const MOST_STACKS: usize = 1 << 12;
const MOST_FUNCTIONS: usize = 1 << 14;

/// A function, and the source file that it was seen in.
type Sighted = (Arc<Function>, Option<Arc<str>>);

pub(super) struct Selecting {
    selection: Arc<Selection>,
    stacks: FxHashMap<Arc<Stack>, Arc<Stack>>,
    /// What stands in for each that is left out.
    stand_ins: FxHashMap<Sighted, Option<Arc<Function>>>,
    told: String,
}

impl Selecting {
    pub(super) fn new(selection: Arc<Selection>) -> Self {
        Self { selection, stacks: FxHashMap::default(), stand_ins: FxHashMap::default(), told: String::new() }
    }

    /// It comes after classification, or a function of the user's called `free_list` would be taken for the allocator.
    pub(super) fn apply(&mut self, batch: &mut Batch) {
        let of_threads = batch.threads.iter_mut().flat_map(|report| {
            let of_slices = report.slices.iter_mut().filter_map(|slice| slice.stack.as_mut());
            of_slices.chain(report.misses.iter_mut().map(|misses| &mut misses.stack))
        });
        let sightings = batch.moments.iter_mut().flat_map(|moment| &mut moment.sightings);
        let stacks = of_threads
            .chain(sightings.filter_map(|sighting| sighting.stack.as_mut()))
            .chain(batch.sized_calls.iter_mut().map(|calls| &mut calls.stack))
            .chain(batch.events.iter_mut().flat_map(|event| &mut event.samples).map(|(stack, _)| stack));
        stacks.for_each(|stack| *stack = self.stack(stack));
        let sentence = self.selection.notice();
        if sentence != self.told {
            self.told.clone_from(&sentence);
            batch.limits.push(Limit { topic: "selection".into(), sentence });
        }
    }

    fn stack(&mut self, stack: &Arc<Stack>) -> Arc<Stack> {
        if let Some(selected) = self.stacks.get(stack) {
            return selected.clone();
        }
        if self.stacks.len() == MOST_STACKS {
            self.stacks.clear();
        }
        let frames = stack.frames().iter().map(|frame| self.frame(frame)).collect();
        let selected = Stack::new(frames, stack.is_truncated());
        // The loops are those of the innermost function, and say nothing of its caller.
        let loops = if selected.own_depth() == stack.own_depth() { stack.own_loops() } else { &[] };
        let selected = Arc::new(selected.in_loops(loops));
        self.stacks.insert(stack.clone(), selected.clone());
        selected
    }

    fn frame(&mut self, frame: &Arc<Frame>) -> Arc<Frame> {
        if self.stand_ins.len() == MOST_FUNCTIONS {
            self.stand_ins.clear();
        }
        let stand_in = self.stand_ins.entry((frame.function.clone(), frame.file.clone())).or_insert_with(|| {
            let is_left_out = !self.selection.admits(&frame.function.name, frame.file.as_deref());
            is_left_out.then(|| Arc::new(Function { runtime: true, ..Function::clone(&frame.function) }))
        });
        stand_in.clone().map_or_else(|| frame.clone(), |function| Arc::new(Frame { function, ..Frame::clone(frame) }))
    }
}
