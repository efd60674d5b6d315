//! The naming thread. It turns raw batches into batches, and may be slow, as it reads symbols.

mod blocking;
mod calls;
mod classify;
mod moments;
mod mpi;
mod mpi_calls;
mod mpi_evidence;
mod openmp;
mod places;
mod selecting;
mod system;
mod teams;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender};
use rustc_hash::FxHashMap;
use whyslow_metrics::{Batch, Measurement, Misses, Stack, State, Thread, ThreadId, ThreadReport};
use whyslow_structure::SampledLoops;
use whyslow_symbols::Namer;

use blocking::{Blocking, FoundWait};
use places::{Place, Places, placeless};
use selecting::Selecting;
use system::{FaultCost, Yields};
use teams::Teams;

use super::raw::{Examined, RawBatch, RawThread, SampleKind};
use super::stalls::Stalls;
use super::{Excused, clock};
use crate::Selection;
use crate::probing::Probing;

const MOST_STATES: usize = 1 << 14;
const MOST_PROGRAMS: usize = 256;
const PLACES_A_PROGRAM: usize = 16;
const RANKS_LEAST_PERIOD: Duration = Duration::from_millis(200);

/// Where a thread was last found.
#[derive(Default)]
struct Whereabouts {
    user: Places,
    kernel: Places,
    paging: Places,
    blocked: Blocking,
    yields: Yields,
    mpi: mpi::SystemTime,
}

#[derive(Default)]
struct Naming {
    namer: Namer,
    whereabouts: FxHashMap<ThreadId, Whereabouts>,
    /// Where each program was last found running. A brief process is often never sampled itself.
    forerunners: FxHashMap<String, VecDeque<Place>>,
    running_states: FxHashMap<Arc<Stack>, State>,
    fault_cost: FaultCost,
    teams: Teams,
    mpi_sites: mpi_calls::MpiSites,
    /// Stops find system time, where otherwise breakpoints do.
    is_stopping: bool,
}

/// `spent_before` is the process's processor time at the start of the search.
pub(super) fn run(
    input: &Receiver<RawBatch>,
    output: &Sender<Batch>,
    excused: &Excused,
    spent_before: Duration,
    selection: Option<Arc<Selection>>,
    probing: &Probing,
) {
    let mut selecting = selection.map(Selecting::new);
    let mut naming = Naming { namer: Namer::with_loops(SampledLoops::default()), ..Naming::default() };
    let (mut charged, mut outside) = (spent_before, Duration::ZERO);
    let mut stalls = Stalls::default();
    for mut raw in input {
        probing.fill(&mut raw.batch, raw.is_last);
        let stalled = raw.stalled;
        let mut batch = naming.name(raw);
        selecting.iter_mut().for_each(|selecting| selecting.apply(&mut batch));
        excused.add(naming.namer.take_first_reading_time());
        outside += batch.cost;
        let gross = clock::process_cpu_time() + outside;
        let spent = excused.total().map_or(charged, |excused| gross.saturating_sub(excused));
        batch.cost = spent.saturating_sub(charged);
        stalls.charge(&mut batch, stalled);
        charged = charged.max(spent);
        if output.send(batch).is_err() {
            return;
        }
    }
}

impl Naming {
    fn name(&mut self, raw: RawBatch) -> Batch {
        let (moments, mut waits) = self.name_moments(&raw);
        let RawBatch { mut batch, threads, examined, is_stopping, event_samples, messages, .. } = raw;
        messages.into_iter().for_each(|messages| messages.name_into(&mut batch, &mut self.namer));
        (batch.moments, self.is_stopping) = (moments, is_stopping);
        for sample in event_samples {
            batch.events[sample.event].samples.push((self.namer.stack(&sample.trace), sample.amount));
        }
        // Threads that have ended or fallen dormant are left behind here.
        let mut earlier = std::mem::take(&mut self.whereabouts);
        for raw in threads {
            let id = raw.thread.id;
            batch.sized_calls.extend(self.sized_calls(&raw, examined.get(&id)));
            let mut whereabouts = earlier.remove(&id).unwrap_or_default();
            let report =
                self.report(raw, examined.get(&id), waits.remove(&id).unwrap_or_default(), &mut whereabouts, &batch);
            batch.threads.push(report);
            self.whereabouts.insert(id, whereabouts);
        }
        self.refine_mpi_calls(&mut batch, &examined);
        self.teams.find_serial_time(&mut batch);
        batch.limits.extend(self.namer.take_problems());
        batch
    }

    fn report(
        &mut self,
        raw: RawThread,
        examined: Option<&Examined>,
        waits: Vec<FoundWait>,
        whereabouts: &mut Whereabouts,
        batch: &Batch,
    ) -> ThreadReport {
        let (mut user, mut kernel, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        let mut misses = FxHashMap::<Arc<Stack>, (u64, u32)>::default();
        for sample in &raw.samples {
            let stack = self.namer.stack(&sample.trace);
            let outcome = sample.outcome.as_ref();
            let (places, state) = match sample.kind {
                SampleKind::User => (&mut user, self.running_state(&stack)),
                SampleKind::Kernel => (&mut kernel, self.kernel_state(&stack, outcome.is_some_and(|it| it.is_small))),
                SampleKind::Fault => (&mut faults, State::Paging),
                SampleKind::Miss => {
                    let (count, samples) = misses.entry(stack).or_default();
                    (*count, *samples) = (*count + sample.period, *samples + 1);
                    continue;
                }
            };
            places.push(Place {
                state,
                stack: Some(stack),
                object: outcome.and_then(|outcome| outcome.object.clone()),
            });
        }

        let period = |measurement| batch.rates.get(&measurement).map(|rate| clock::seconds(1.0 / rate));
        let times = raw.times;
        let paging = self.fault_cost.of(raw.counts.page_faults).min(times.system);
        let mut system = times.system - paging;
        let mut slices = whereabouts.blocked.divide(&raw, waits, period(Measurement::WaitStacks), &mut system);
        if period(Measurement::CpuStacks).is_some() && raw.thread.is_main() {
            self.consult_forerunners(&raw.thread, &user, &mut whereabouts.user);
        }
        // A rank polls while it waits, so only samples say that it was computing. It keeps its last for a while.
        let (user_period, unsampled) = match period(Measurement::CpuStacks) {
            period if raw.thread.ranks.is_empty() => (period, State::User),
            period => (period.max(Some(RANKS_LEAST_PERIOD)), State::Unknown),
        };
        let user = whereabouts.user.divide(times.user, user, user_period, unsampled);
        let mut in_kernel = if kernel.is_empty() { whereabouts.yields.charge(&mut system, &user) } else { Vec::new() };
        let only_yields = system::only_yields(&raw);
        whereabouts.yields.note(&user, if only_yields { times.runnable } else { Duration::ZERO });
        slices.extend(user);
        let run = times.user + times.system;
        if batch.rates.contains_key(&Measurement::SystemCalls) && !self.is_stopping {
            let calls = self.divide_calls(system, &raw, examined, &slices);
            in_kernel.extend(whereabouts.mpi.learn(calls, run));
        } else {
            in_kernel.extend(whereabouts.mpi.charge(&mut system, run));
            let period = [Measurement::CpuStacks, Measurement::SystemCalls].into_iter().filter_map(period).min();
            in_kernel.extend(whereabouts.kernel.divide(system, kernel, period, State::Kernel));
        }
        in_kernel.extend(whereabouts.paging.divide(paging, faults, period(Measurement::FaultStacks), State::Paging));
        if !raw.thread.ranks.is_empty() {
            whereabouts.mpi.note(&in_kernel);
        }
        slices.extend(in_kernel);
        slices.extend([
            if only_yields {
                whereabouts.yields.place(&raw.thread).slice(times.runnable, 0)
            } else {
                placeless(State::Runnable, times.runnable)
            },
            placeless(State::Throttled, times.throttled),
            placeless(State::Stopped, times.stopped),
            placeless(State::Unknown, times.unknown),
        ]);
        slices.retain(|slice| !slice.time.is_zero());
        let misses = misses.into_iter().map(|(stack, (count, samples))| Misses { stack, count, samples }).collect();
        ThreadReport { thread: raw.thread, slices, misses, counts: raw.counts, ended: raw.ended }
    }

    fn kernel_state(&mut self, stack: &Arc<Stack>, is_small: bool) -> State {
        match self.running_state(stack) {
            state if state.wait().is_some_and(|wait| wait.is_mpi() || !is_small) => state,
            _ if is_small => State::SmallIo,
            _ => State::Kernel,
        }
    }

    /// Lets a process that has yet to be sampled start where others of its program were found.
    fn consult_forerunners(&mut self, thread: &Thread, found: &[Place], places: &mut Places) {
        if self.forerunners.len() == MOST_PROGRAMS {
            self.forerunners.clear();
        }
        let recent = self.forerunners.entry(thread.process_name.clone()).or_default();
        places.presume(&*recent);
        recent.extend(found.iter().cloned());
        recent.drain(..recent.len().saturating_sub(PLACES_A_PROGRAM));
    }

    fn running_state(&mut self, stack: &Arc<Stack>) -> State {
        if self.running_states.len() == MOST_STATES {
            self.running_states.clear();
        }
        *self.running_states.entry(stack.clone()).or_insert_with(|| classify::running_state(stack))
    }
}
