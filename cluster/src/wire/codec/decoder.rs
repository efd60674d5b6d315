//! Unpacks a collector's batches, and trusts nothing in them.

use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{
    Batch, Counts, Doing, Frame, Function, MessageReport, Misses, Moment, Object, Sighting, SizedCalls, Slice, Stack,
    Thread, ThreadReport, Waiting,
};

use super::{
    Additions, Index, MOST_TABLE_BYTES, Packed, PackedCalls, PackedDoing, PackedFrame, PackedMoment, PackedSighting,
    PackedSlice, PackedStack, PackedThread,
};
use crate::wire::{WireError, require};

pub(crate) const MOST_RANKS: u32 = 1 << 24;
/// These leave room for any sum that the search makes.
const LONGEST_TIME: Duration = Duration::from_secs(1 << 30);
const LARGEST_COUNT: u64 = 1 << 48;
const MOST_SAMPLES: u32 = 1 << 24;

type Unpacked<T> = Result<T, WireError>;

/// After an error it is of no further use.
#[derive(Default)]
pub(crate) struct Decoder {
    functions: Vec<Arc<Function>>,
    files: Vec<Arc<str>>,
    frames: Vec<Arc<Frame>>,
    stacks: Vec<Arc<Stack>>,
    objects: Vec<Arc<Object>>,
    threads: Vec<Arc<Thread>>,
    bytes: usize,
}

impl Decoder {
    pub(crate) fn unpack(&mut self, packed: Packed) -> Unpacked<Batch> {
        self.add(packed.additions)?;
        let threads = each(packed.threads, |report| self.report(report))?;
        let batch = Batch {
            start: packed.start,
            end: packed.end,
            root: packed.root,
            moments: each(packed.moments, |moment| self.moment(moment, &threads))?,
            threads,
            dormant_threads: packed.dormant_threads,
            newcomers: packed.newcomers,
            rates: packed.rates,
            processors: packed.processors,
            foreign_time: packed.foreign_time,
            cost: packed.cost,
            prices: packed.prices,
            sized_calls: each(packed.sized_calls, |calls| self.calls(calls))?,
            call_counts: packed.call_counts,
            probes: packed.probes,
            probe_problems: packed.probe_problems,
            messages: each(packed.messages, |(report, sites)| self.messages(report, sites))?,
            lost_samples: packed.lost_samples,
            limits: packed.limits,
            ..Batch::default()
        };
        require(is_plausible(&batch), "a figure is out of range").map(|()| batch)
    }

    fn add(&mut self, additions: Additions) -> Unpacked<()> {
        if additions.starts_afresh {
            *self = Self::default();
        }
        require(self.bytes <= MOST_TABLE_BYTES, "its tables are too large")?;
        self.bytes += additions.bytes();
        self.functions.extend(additions.functions);
        self.files.extend(additions.files);
        self.objects.extend(additions.objects);
        self.threads.extend(additions.threads);
        for PackedFrame { function, file, line } in additions.frames {
            let (function, file) = (look_up(&self.functions, function)?, look_up_any(&self.files, file)?);
            self.frames.push(Arc::new(Frame { function, file, line }));
        }
        for PackedStack { frames, is_truncated, loops } in additions.stacks {
            require(Stack::is_credible(frames.len(), loops.len()), "a stack is too deep")?;
            let frames = each(frames, |frame| look_up(&self.frames, frame))?;
            self.stacks.push(Arc::new(Stack::new(frames, is_truncated).in_loops(&loops)));
        }
        Ok(())
    }

    fn report(&self, PackedThread { thread, slices, misses, counts, ended }: PackedThread) -> Unpacked<ThreadReport> {
        let slices = each(slices, |slice| self.slice(slice))?;
        let misses = each(misses, |(stack, count, samples)| {
            Ok(Misses { stack: look_up(&self.stacks, stack)?, count, samples })
        })?;
        Ok(ThreadReport { thread: look_up(&self.threads, thread)?, slices, misses, counts, ended })
    }

    fn slice(&self, PackedSlice { state, stack, object, time, samples }: PackedSlice) -> Unpacked<Slice> {
        let (stack, object) = (look_up_any(&self.stacks, stack)?, look_up_any(&self.objects, object)?);
        Ok(Slice { state, stack, object, time, samples })
    }

    fn moment(&self, moment: PackedMoment, threads: &[ThreadReport]) -> Unpacked<Moment> {
        let sightings = each(moment.sightings, |sighting| self.sighting(sighting, threads))?;
        Ok(Moment { at: moment.at, sightings, has_unseen_worker: moment.has_unseen_worker })
    }

    fn sighting(&self, sighting: PackedSighting, threads: &[ThreadReport]) -> Unpacked<Sighting> {
        let doing = match sighting.doing {
            PackedDoing::Running => Doing::Running,
            PackedDoing::Waiting(wait, object, awaited) => {
                Doing::Waiting(Waiting { wait, object: look_up_any(&self.objects, object)?, awaited })
            }
            PackedDoing::Unknown => Doing::Unknown,
        };
        let thread = entry(threads, sighting.thread)?.thread.id;
        Ok(Sighting { thread, doing, stack: look_up_any(&self.stacks, sighting.stack)? })
    }

    fn calls(
        &self,
        PackedCalls { state, stack, object, seen, bytes, calls_per_s }: PackedCalls,
    ) -> Unpacked<SizedCalls> {
        let (stack, object) = (look_up(&self.stacks, stack)?, look_up_any(&self.objects, object)?);
        // It is an estimate, and one that has gone wrong is not worth a host.
        let calls_per_s = calls_per_s.filter(|rate| (0.0..LARGEST_COUNT as f64).contains(rate));
        Ok(SizedCalls { state, stack, object, seen, bytes, calls_per_s })
    }

    fn messages(&self, mut report: MessageReport, sites: Vec<Option<Index>>) -> Unpacked<MessageReport> {
        for (end, site) in report.ends.iter_mut().zip(sites) {
            end.site = look_up_any(&self.frames, site)?;
        }
        Ok(report)
    }
}

fn each<P, T>(packed: Vec<P>, unpack: impl FnMut(P) -> Unpacked<T>) -> Unpacked<Vec<T>> {
    packed.into_iter().map(unpack).collect()
}

fn entry<T>(table: &[T], index: Index) -> Unpacked<&T> {
    table.get(index as usize).ok_or(WireError::Damaged("an id is out of range"))
}

fn look_up<T: Clone>(table: &[T], index: Index) -> Unpacked<T> {
    entry(table, index).cloned()
}

fn look_up_any<T: Clone>(table: &[T], index: Option<Index>) -> Unpacked<Option<T>> {
    index.map(|index| look_up(table, index)).transpose()
}

fn is_plausible(batch: &Batch) -> bool {
    let ends = || batch.messages.iter().flat_map(|report| &report.ends);
    let mut times = ([batch.end, batch.cost].into_iter().chain(batch.foreign_time))
        .chain(batch.moments.iter().map(|moment| moment.at))
        .chain(ends().flat_map(|end| [end.posted, end.awaited, end.done]));
    let mut amounts = (batch.rates.values().copied())
        .chain(batch.prices.values().flat_map(|price| [price.standing, price.per_hertz]))
        .chain(ends().map(|end| end.weight));
    let mut counts = ([batch.lost_samples].into_iter())
        .chain(batch.sized_calls.iter().map(|calls| calls.bytes))
        .chain(batch.probes.iter().flat_map(|report| [report.hits, report.lost_entries]));
    batch.start <= batch.end
        && batch.processors.max(batch.dormant_threads) < MOST_SAMPLES
        && times.all(|time| time < LONGEST_TIME)
        && amounts.all(|amount| amount.abs() < LARGEST_COUNT as f64)
        && counts.all(|count| count < LARGEST_COUNT)
        && batch.threads.iter().all(is_plausible_thread)
}

fn is_plausible_thread(report: &ThreadReport) -> bool {
    let Counts { switches, sleeps, page_faults, io_calls, io_bytes } = report.counts;
    [switches, sleeps, page_faults, io_calls, io_bytes].iter().all(|&count| count < LARGEST_COUNT)
        && report.thread.ranks.runs().last().is_none_or(|&(_, last)| last < MOST_RANKS)
        && report.slices.iter().all(|slice| slice.time < LONGEST_TIME && slice.samples < MOST_SAMPLES)
        && report.misses.iter().all(|misses| misses.count < LARGEST_COUNT && misses.samples < MOST_SAMPLES)
}
