//! Naming the waits in a batch's moments, and finding the stacks of the threads that were running.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::{Awaited, Doing, Moment, Object, ObjectKind, Sighting, State, ThreadId, Wait, Waiting};
use whyslow_symbols::Namer;

use super::classify;
use super::places::Place;
use crate::agent::raw::{Episode, RawBatch, RawMoment, Sample, SampleKind, Seen, WaitTarget};
use crate::agent::waits;

/// A sample this close to a moment counts as taken at it.
const SIMULTANEOUS: Duration = Duration::from_micros(150);

/// Returns the moments, and for each thread the place of each wait in them.
pub(super) fn name(namer: &mut Namer, raw: &RawBatch) -> (Vec<Moment>, FxHashMap<ThreadId, Vec<Place>>) {
    let samples: FxHashMap<_, _> = raw.threads.iter().map(|raw| (raw.thread.id, &raw.samples[..])).collect();
    let mut named = FxHashMap::<*const Episode, Place>::default();
    let mut waits = FxHashMap::<_, Vec<_>>::default();
    let mut moments = Vec::with_capacity(raw.moments.len());
    for moment in &raw.moments {
        let window = window(moment);
        let sighting = |(thread, seen): &(ThreadId, Seen)| {
            let samples = samples.get(thread)?;
            let (doing, stack) = match seen {
                Seen::Running => {
                    (Doing::Running, nearest(samples, moment.at, &window).map(|sample| namer.stack(&sample.trace)))
                }
                Seen::Waiting(episode, awaited) if episode.last_seen() >= moment.at => {
                    let place = named.entry(Arc::as_ptr(episode)).or_insert_with(|| place(namer, episode)).clone();
                    waits.entry(*thread).or_default().push(place.clone());
                    let waiting = Waiting { wait: place.state.wait()?, object: place.object, awaited: awaited.clone() };
                    (Doing::Waiting(waiting), place.stack)
                }
                // A wait that was taken on trust has turned out to end at some unknown time.
                Seen::Waiting(..) | Seen::Unknown => (Doing::Unknown, None),
            };
            Some(Sighting { thread: *thread, doing, stack })
        };
        let sightings = moment.sightings.iter().filter_map(sighting).collect();
        moments.push(Moment { at: moment.at.saturating_sub(raw.origin), sightings });
    }
    (moments, waits)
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

fn nearest<'a>(samples: &'a [Sample], at: Duration, window: &RangeInclusive<Duration>) -> Option<&'a Sample> {
    let (before, after) = samples.split_at(samples.partition_point(|sample| sample.at < at));
    let is_timed = |sample: &&Sample| matches!(sample.kind, SampleKind::User | SampleKind::Kernel);
    let neighbours = before.iter().rfind(is_timed).into_iter().chain(after.iter().find(is_timed));
    neighbours.filter(|sample| window.contains(&sample.at)).min_by_key(|sample| sample.at.abs_diff(at))
}

fn place(namer: &mut Namer, episode: &Episode) -> Place {
    let stack = episode.trace.as_ref().map(|trace| namer.stack(trace));
    let is_futex = matches!(episode.target, WaitTarget::Futex { .. });
    let needs_names = waits::is_vague(episode.wait) && (is_futex || episode.wait == Wait::Unknown);
    let primitive = stack.as_deref().filter(|_| needs_names).and_then(classify::primitive);
    let wait = match primitive {
        // A condition wait ends by taking its mutex again, and the futex shows that the mutex is what is awaited.
        Some((Wait::Condition, inner)) if episode.wait == Wait::Lock && inner.is_glibc_condition() => Wait::Lock,
        Some((wait, _)) => wait,
        None => episode.wait,
    };
    let object = match &episode.target {
        WaitTarget::Object(object) => object.clone(),
        WaitTarget::Futex { .. } if wait == Wait::Join => None,
        WaitTarget::Futex { address, location } => {
            let start =
                primitive.filter(|_| episode.wait != Wait::Lock).map_or(*address, |(_, inner)| inner.start(*address));
            let symbol = location.as_ref().and_then(|location| namer.data_symbol(location));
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
