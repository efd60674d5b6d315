//! Packs a collector's batches.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use whyslow_metrics::{
    Batch, Doing, Frame, Function, MessageReport, Moment, Object, Sighting, SizedCalls, Slice, Stack, Thread, ThreadId,
    ThreadReport,
};

use super::{
    Additions, Index, MOST_TABLE_BYTES, Packed, PackedCalls, PackedDoing, PackedFrame, PackedMoment, PackedSighting,
    PackedSlice, PackedStack, PackedThread,
};

/// Its first batch empties the other side's tables.
#[derive(Default)]
pub(crate) struct Encoder {
    functions: FxHashMap<Arc<Function>, Index>,
    files: FxHashMap<Arc<str>, Index>,
    frames: FxHashMap<Arc<Frame>, Index>,
    stacks: FxHashMap<Arc<Stack>, Index>,
    objects: FxHashMap<Arc<Object>, Index>,
    /// A thread whose name or ranks change is entered again.
    threads: FxHashMap<ThreadId, (Arc<Thread>, Index)>,
    threads_entered: Index,
    bytes: usize,
    additions: Additions,
}

impl Encoder {
    pub(crate) fn pack(&mut self, batch: &Batch) -> Box<Packed> {
        if self.bytes > MOST_TABLE_BYTES {
            *self = Self::default();
        }
        self.additions.starts_afresh = self.bytes == 0;
        let places = batch.threads.iter().map(|report| report.thread.id).zip(0..).collect();
        let packed = Packed {
            start: batch.start,
            end: batch.end,
            root: batch.root,
            threads: batch.threads.iter().map(|report| self.report(report)).collect(),
            dormant_threads: batch.dormant_threads,
            newcomers: batch.newcomers,
            moments: batch.moments.iter().map(|moment| self.moment(moment, &places)).collect(),
            rates: batch.rates.clone(),
            processors: batch.processors,
            foreign_time: batch.foreign_time,
            cost: batch.cost,
            prices: batch.prices.clone(),
            sized_calls: batch.sized_calls.iter().map(|calls| self.calls(calls)).collect(),
            call_counts: batch.call_counts.clone(),
            probes: batch.probes.clone(),
            probe_problems: batch.probe_problems.clone(),
            messages: batch.messages.iter().map(|report| self.messages(report.clone())).collect(),
            lost_samples: batch.lost_samples,
            limits: batch.limits.clone(),
            // Last, since the fields above add to it.
            additions: std::mem::take(&mut self.additions),
        };
        self.bytes += packed.additions.bytes();
        Box::new(packed)
    }

    fn report(
        &mut self,
        &ThreadReport { ref thread, ref slices, ref misses, counts, ended }: &ThreadReport,
    ) -> PackedThread {
        let slices = slices.iter().map(|slice| self.slice(slice)).collect();
        let misses = misses.iter().map(|misses| (self.stack(&misses.stack), misses.count, misses.samples)).collect();
        PackedThread { thread: self.thread(thread), slices, misses, counts, ended }
    }

    fn slice(&mut self, &Slice { state, ref stack, ref object, time, samples }: &Slice) -> PackedSlice {
        let stack = stack.as_ref().map(|stack| self.stack(stack));
        PackedSlice { state, stack, object: self.object(object.as_ref()), time, samples }
    }

    fn moment(&mut self, moment: &Moment, places: &FxHashMap<ThreadId, u32>) -> PackedMoment {
        let pack = |sighting: &Sighting| Some(self.sighting(*places.get(&sighting.thread)?, sighting));
        let sightings = moment.sightings.iter().filter_map(pack).collect();
        PackedMoment { at: moment.at, sightings, has_unseen_worker: moment.has_unseen_worker }
    }

    fn sighting(&mut self, thread: u32, sighting: &Sighting) -> PackedSighting {
        let doing = match &sighting.doing {
            Doing::Running => PackedDoing::Running,
            Doing::Waiting(it) => PackedDoing::Waiting(it.wait, self.object(it.object.as_ref()), it.awaited.clone()),
            Doing::Unknown => PackedDoing::Unknown,
        };
        PackedSighting { thread, doing, stack: sighting.stack.as_ref().map(|stack| self.stack(stack)) }
    }

    fn calls(&mut self, calls: &SizedCalls) -> PackedCalls {
        let (stack, object) = (self.stack(&calls.stack), self.object(calls.object.as_ref()));
        PackedCalls {
            state: calls.state,
            stack,
            object,
            seen: calls.seen,
            bytes: calls.bytes,
            calls_per_s: calls.calls_per_s,
        }
    }

    fn messages(&mut self, mut report: MessageReport) -> (MessageReport, Vec<Option<Index>>) {
        let sites = report.ends.iter_mut().map(|end| end.site.take().map(|frame| self.frame(&frame))).collect();
        (report, sites)
    }

    fn thread(&mut self, thread: &Arc<Thread>) -> Index {
        if let Some((_, index)) = self.threads.get(&thread.id).filter(|(known, _)| known == thread) {
            return *index;
        }
        let index = self.threads_entered;
        self.threads_entered += 1;
        self.threads.insert(thread.id, (thread.clone(), index));
        self.additions.threads.push(thread.clone());
        index
    }

    fn stack(&mut self, stack: &Arc<Stack>) -> Index {
        let (index, is_new) = enter(&mut self.stacks, stack);
        if is_new {
            let frames = stack.frames().iter().map(|frame| self.frame(frame)).collect();
            let (is_truncated, loops) = (stack.is_truncated(), stack.own_loops().to_vec());
            self.additions.stacks.push(PackedStack { frames, is_truncated, loops });
        }
        index
    }

    fn frame(&mut self, frame: &Arc<Frame>) -> Index {
        let (index, is_new) = enter(&mut self.frames, frame);
        if is_new {
            let function = enter_whole(&mut self.functions, &mut self.additions.functions, &frame.function);
            let file = frame.file.as_ref().map(|file| enter_whole(&mut self.files, &mut self.additions.files, file));
            self.additions.frames.push(PackedFrame { function, file, line: frame.line });
        }
        index
    }

    fn object(&mut self, object: Option<&Arc<Object>>) -> Option<Index> {
        object.map(|object| enter_whole(&mut self.objects, &mut self.additions.objects, object))
    }
}

/// Also says whether it is new.
fn enter<T: Clone + Eq + Hash>(table: &mut FxHashMap<T, Index>, item: &T) -> (Index, bool) {
    if let Some(&index) = table.get(item) {
        return (index, false);
    }
    let index = table.len() as Index;
    table.insert(item.clone(), index);
    (index, true)
}

/// For what refers to no other table, and so is sent as it is.
fn enter_whole<T: Clone + Eq + Hash>(table: &mut FxHashMap<T, Index>, additions: &mut Vec<T>, item: &T) -> Index {
    let (index, is_new) = enter(table, item);
    additions.extend(is_new.then(|| item.clone()));
    index
}
