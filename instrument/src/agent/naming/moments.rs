//! Naming the waits in a batch's moments, and finding the stacks of the threads that were running.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use whyslow_metrics::{
    Awaited, Doing, Moment, Object, ObjectKind, ProcessId, Sighting, Stack, State, ThreadId, Wait, Waiting,
};
use whyslow_symbols::Namer;

use super::blocking::FoundWait;
use super::places::Place;
use super::{Naming, Whereabouts, classify, mpi, openmp, system, teams};
use crate::agent::raw::{Episode, RawBatch, RawMoment, RawThread, Sample, SampleKind, Seen, WaitTarget};
use crate::agent::waits;

/// A sample this close to a moment counts as taken at it.
const SIMULTANEOUS: Duration = Duration::from_micros(150);

/// A sighting, with the likeliest stack even if that is not from the very moment.
struct Located {
    sighting: Sighting,
    process: ProcessId,
    nearest: Option<Arc<Stack>>,
}

impl Naming {
    /// Returns the moments, and for each thread the blocking waits in them.
    pub(super) fn name_moments(&mut self, raw: &RawBatch) -> (Vec<Moment>, FxHashMap<ThreadId, Vec<FoundWait>>) {
        let threads: FxHashMap<_, _> = raw.threads.iter().map(|raw| (raw.thread.id, raw)).collect();
        let mut named = FxHashMap::<*const Episode, Place>::default();
        let mut waits = FxHashMap::<_, Vec<_>>::default();
        let mut moments = Vec::with_capacity(raw.moments.len());
        for moment in &raw.moments {
            let window = window(moment);
            let locate = |(id, seen): &(ThreadId, Seen)| {
                let thread = threads.get(id)?;
                let (doing, stack) = match seen {
                    Seen::Running => return Some(self.locate_running(thread, moment.at, &window)),
                    Seen::Caught(trace) => {
                        let stack = self.namer.stack(trace);
                        (doing(self.running_state(&stack)), Some(stack))
                    }
                    Seen::InKernel => match self.whereabouts.get(id).and_then(|found| found.mpi.place()) {
                        Some(Place { state, stack, .. }) => (doing(state), stack),
                        None => (Doing::Unknown, None),
                    },
                    Seen::Waiting(episode, awaited) if episode.last_seen() >= moment.at => {
                        let place =
                            named.entry(Arc::as_ptr(episode)).or_insert_with(|| place(&mut self.namer, episode));
                        waits.entry(*id).or_default().push(found(place, episode, awaited));
                        (Doing::Waiting(waiting(place, awaited)?), place.stack.clone())
                    }
                    // A wait that was taken on trust has turned out to end at some unknown time.
                    Seen::Waiting(..) | Seen::Unknown => (Doing::Unknown, None),
                };
                let sighting = Sighting { thread: *id, doing, stack: stack.clone() };
                Some(Located { sighting, process: thread.thread.process, nearest: stack })
            };
            let mut located: Vec<_> = moment.sightings.iter().filter_map(locate).collect();
            self.mark_serial(&mut located);
            drop_idlers_of_unknown_ranks(&mut located, &threads);
            let sightings = located.into_iter().map(|located| located.sighting).collect();
            moments.push(Moment {
                at: moment.at.saturating_sub(raw.origin),
                sightings,
                has_unseen_worker: moment.has_unseen_ranks,
            });
        }
        (moments, waits)
    }

    /// A thread that spins is waiting, and blame must pass through it however far off its nearest sample is.
    fn locate_running(&mut self, raw: &RawThread, at: Duration, window: &RangeInclusive<Duration>) -> Located {
        let (thread, process) = (raw.thread.id, raw.thread.process);
        if system::only_yields(raw) {
            let Place { state, stack, .. } = self.whereabouts.entry(thread).or_default().yields.place(&raw.thread);
            let sighting = Sighting { thread, doing: doing(state), stack: stack.clone() };
            return Located { sighting, process, nearest: stack };
        }
        let distance = |sample: &&Sample| (!window.contains(&sample.at), sample.at.abs_diff(at));
        let sample = neighbours(&raw.samples, at).min_by_key(distance);
        let carried = || {
            let Whereabouts { user, kernel, .. } = self.whereabouts.get(&thread)?;
            user.commonest().or_else(|| kernel.commonest())?.stack.clone()
        };
        let nearest = sample.map(|sample| self.namer.stack(&sample.trace)).or_else(carried);
        let is_paired = sample.is_some_and(|sample| window.contains(&sample.at));
        let state = nearest.as_ref().map_or(State::User, |stack| self.running_state(stack));
        let stack = nearest.clone().filter(|_| is_paired || state.wait().is_some());
        Located { sighting: Sighting { thread, doing: doing(state), stack }, process, nearest }
    }

    /// Idle OpenMP workers wait for serial code if no thread of their process is in a region.
    fn mark_serial(&self, located: &mut [Located]) {
        let is_idle = |each: &Located| match &each.sighting.doing {
            Doing::Waiting(waiting) => teams::is_idle(Some(waiting.wait), each.nearest.as_deref()),
            Doing::Running | Doing::Unknown => false,
        };
        let is_in_region = |each: &Located| match &each.nearest {
            Some(stack) => openmp::is_in_region(stack),
            None => matches!(each.sighting.doing, Doing::Running) && !self.teams.is_mostly_serial(each.process),
        };
        let mut serial: FxHashSet<_> = located.iter().filter(|each| is_idle(each)).map(|each| each.process).collect();
        serial.retain(|process| !located.iter().any(|each| each.process == *process && is_in_region(each)));
        for each in located.iter_mut().filter(|each| serial.contains(&each.process) && is_idle(each)) {
            if let Doing::Waiting(waiting) = &mut each.sighting.doing {
                waiting.wait = Wait::Serial;
            }
        }
    }
}

/// A rank whose main thread is in an unknown place must not pass for one outside MPI, as its idle threads would make it.
fn drop_idlers_of_unknown_ranks(located: &mut Vec<Located>, threads: &FxHashMap<ThreadId, &RawThread>) {
    let leads_rank =
        |id: &ThreadId| threads.get(id).is_some_and(|raw| raw.thread.is_main() && !raw.thread.ranks.is_empty());
    let is_unknown =
        |each: &&Located| matches!(each.sighting.doing, Doing::Unknown) && leads_rank(&each.sighting.thread);
    let unknown: FxHashSet<_> = located.iter().filter(is_unknown).map(|each| each.process).collect();
    let is_idle = |doing: &Doing| matches!(doing, Doing::Waiting(waiting) if !waiting.wait.is_mpi());
    located.retain(|each| !(unknown.contains(&each.process) && is_idle(&each.sighting.doing)));
}

/// Of a thread that the kernel has as running.
fn doing(state: State) -> Doing {
    let spinning = |wait| Doing::Waiting(Waiting { wait, object: None, awaited: Awaited::Sibling });
    state.wait().map_or(Doing::Running, spinning)
}

fn found(place: &Place, episode: &Episode, awaited: &Awaited) -> FoundWait {
    let is_within_job = *awaited != Awaited::Outside && !matches!(place.state.wait(), Some(Wait::Child | Wait::Join));
    FoundWait { place: place.clone(), has_lasted: episode.has_lasted, is_within_job }
}

fn waiting(place: &Place, awaited: &Awaited) -> Option<Waiting> {
    let wait = place.state.wait()?;
    // What looked like an owner beside the futex is none, if the names show that this is no lock.
    let is_mistaken = matches!(awaited, Awaited::Thread(_)) && !matches!(wait, Wait::Lock | Wait::Gil | Wait::Join);
    let awaited = if is_mistaken { Awaited::Sibling } else { awaited.clone() };
    Some(Waiting { wait, object: place.object.clone(), awaited })
}

/// The time round a moment through which everyone who was waiting for the job provably stayed in the same wait.
fn window(moment: &RawMoment) -> RangeInclusive<Duration> {
    let spans = moment.sightings.iter().filter_map(|(_, seen)| match seen {
        Seen::Waiting(episode, awaited) if *awaited != Awaited::Outside => {
            Some((episode.first_seen, episode.last_seen()))
        }
        _ => None,
    });
    let (start, end) = spans.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).unwrap_or((moment.at, moment.at));
    start.min(moment.at.saturating_sub(SIMULTANEOUS))..=end.max(moment.at + SIMULTANEOUS)
}

/// The last sample of running code before `at`, and the first after it.
fn neighbours(samples: &[Sample], at: Duration) -> impl Iterator<Item = &Sample> {
    let (before, after) = samples.split_at(samples.partition_point(|sample| sample.at < at));
    let is_timed = |sample: &&Sample| matches!(sample.kind, SampleKind::User | SampleKind::Kernel);
    before.iter().rfind(is_timed).into_iter().chain(after.iter().find(is_timed))
}

fn place(namer: &mut Namer, episode: &Episode) -> Place {
    let stack = episode.trace.as_ref().map(|trace| namer.stack(trace));
    if let Some(wait) = stack.as_deref().and_then(mpi::wait) {
        return Place { state: State::Blocked(wait), stack, object: None };
    }
    let is_futex = matches!(episode.target, WaitTarget::Futex { .. });
    let needs_names = waits::is_vague(episode.wait) && (is_futex || episode.wait == Wait::Unknown);
    let primitive = stack.as_deref().filter(|_| needs_names).and_then(classify::primitive);
    let team_wait = stack.as_deref().filter(|_| needs_names).and_then(openmp::wait);
    // A condition wait ends by taking its mutex again, and the futex shows that the mutex is what is awaited.
    let is_relocking = episode.wait == Wait::Lock && primitive.is_some_and(|(_, inner)| inner.is_glibc_condition());
    let primitive = primitive.filter(|_| !is_relocking);
    let python_wait = stack.as_deref().filter(|_| episode.wait == Wait::Condition).and_then(classify::python_wait);
    let wait = team_wait.or(python_wait).or(primitive.map(|(wait, _)| wait)).unwrap_or(episode.wait);
    let object = match &episode.target {
        WaitTarget::Object(object) => object.clone(),
        // An OpenMP runtime's futexes mean nothing to a reader, and the spinning before the same wait shows none.
        WaitTarget::Futex { .. } if wait == Wait::Join || team_wait.is_some() => None,
        WaitTarget::Futex { address, location } => {
            let start = primitive.map_or(*address, |(_, inner)| inner.start(*address));
            let symbol = location.as_ref().and_then(|location| namer.data_symbol(location));
            // C++ parks the waiters of many objects in one table of its own.
            let symbol = symbol.filter(|symbol| !symbol.starts_with("std::__detail::"));
            let symbol = symbol.map(|symbol| step_back(symbol, address - start));
            Some(Arc::new(Object {
                kind: ObjectKind::Lock,
                name: symbol.unwrap_or_else(|| format!("{start:#x}")),
                peer: None,
            }))
        }
    };
    Place { state: State::Blocked(wait), stack, object }
}

/// The name of the address `distance` before `symbol`, which may be of the form `name+0xOFFSET`.
fn step_back(symbol: String, distance: u64) -> String {
    let Some((name, offset)) = symbol.rsplit_once("+0x") else { return symbol };
    match u64::from_str_radix(offset, 16).map(|offset| offset.saturating_sub(distance)) {
        Ok(0) => name.into(),
        Ok(offset) => format!("{name}+{offset:#x}"),
        Err(_) => symbol,
    }
}
