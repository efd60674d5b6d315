//! Refining the time in MPI by what breakpoints have learnt of each call site.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::{Batch, Doing, Frame, Function, SizedCalls, Slice, Stack, State, ThreadId, ThreadReport, Wait};

use super::Naming;
use super::mpi_evidence::{Evidence, Parts, is_small};
use crate::agent::breakpoints::Fact;
use crate::agent::raw::Examined;

const MOST_RECORDS: usize = 1 << 13;

/// The line that calls MPI, and the function that it calls.
type CallSite = (Arc<Frame>, Arc<Function>);

fn call_site(stack: &Stack) -> Option<CallSite> {
    Some((stack.own_frame()?.clone(), stack.runtime_call()?.clone()))
}

fn waiting_site(slice: &Slice) -> Option<CallSite> {
    slice.state.wait().filter(|wait| wait.is_mpi()).and_then(|_| call_site(slice.stack.as_deref()?))
}

/// The evidence of each thread, and under no thread that of them all. It lasts while the measurement is off.
#[derive(Default)]
pub(super) struct MpiSites(FxHashMap<(CallSite, Option<ThreadId>), Evidence>);

impl MpiSites {
    fn learn(&mut self, site: CallSite, thread: ThreadId, fact: Fact, now: Duration) {
        if self.0.len() >= MOST_RECORDS {
            self.0.retain(|(_, thread), _| thread.is_none());
            if self.0.len() >= MOST_RECORDS / 2 {
                self.0.clear();
            }
        }
        for owner in [Some(thread), None] {
            self.0.entry((site.clone(), owner)).or_default().add(fact, now);
        }
    }

    fn evidence(&self, site: &CallSite, thread: ThreadId) -> Option<Evidence> {
        let of_all = self.0.get(&(site.clone(), None))?;
        Some(self.0.get(&(site.clone(), Some(thread))).copied().unwrap_or_default().backed_by(of_all))
    }

    /// Divides the thread's slices, and returns how each of its sites was divided.
    fn divide(
        &self,
        report: &mut ThreadReport,
        length: Duration,
        calls: &mut Vec<SizedCalls>,
    ) -> Vec<(CallSite, Parts)> {
        let mut sites = FxHashMap::<CallSite, Vec<usize>>::default();
        for (index, slice) in report.slices.iter().enumerate() {
            waiting_site(slice).into_iter().for_each(|site| sites.entry(site).or_default().push(index));
        }
        let unqueued = report.slices.iter().filter(|slice| !slice.state.is_queued());
        let (whole, mut divided) = (unqueued.map(|slice| slice.time).sum::<Duration>(), Vec::new());
        for (site, indices) in sites {
            let Some(evidence) = self.evidence(&site, report.thread.id) else { continue };
            let time: Duration = indices.iter().map(|&index| report.slices[index].time).sum();
            let parts = evidence.parts(time.div_duration_f64(whole));
            if let Some(mean) = evidence.steady_length()
                && let Some(Slice { state, stack: Some(stack), .. }) =
                    indices.first().map(|&index| &report.slices[index])
            {
                let calls_per_s = Some(time.div_duration_f64(mean) / length.as_secs_f64().max(1e-3));
                calls.push(SizedCalls {
                    state: *state,
                    stack: stack.clone(),
                    object: None,
                    seen: 0,
                    bytes: 0,
                    calls_per_s,
                });
            }
            for index in indices {
                let slice = &mut report.slices[index];
                let pieces: Vec<_> =
                    applicable(parts, slice.state).map(|(wait, part)| slice.split_off(part, wait)).collect();
                report.slices.extend(pieces);
            }
            divided.push((site, parts));
        }
        report.slices.retain(|slice| !slice.time.is_zero());
        divided
    }
}

/// The parts that time in this state may be given. A call that sleeps is not brief, and copying awaits nobody.
fn applicable(parts: Parts, state: State) -> impl Iterator<Item = (Wait, f64)> {
    let applies = move |wait| match wait {
        Wait::SmallMessages => !matches!(state, State::Blocked(_)),
        _ => state.wait() == Some(Wait::Sender),
    };
    parts.into_iter().filter(move |&(wait, part)| part > 0.0 && applies(wait))
}

impl Naming {
    pub(super) fn refine_mpi_calls(&mut self, batch: &mut Batch, examined: &FxHashMap<ThreadId, Examined>) {
        let mut messages = Vec::new();
        for (&thread, examined) in examined {
            for (trace, fact) in &examined.mpi_calls {
                let stack = self.namer.stack(trace);
                let Some(site) = call_site(&stack) else { continue };
                self.mpi_sites.learn(site.clone(), thread, *fact, batch.end);
                if let Fact::Message(Some(bytes)) = *fact {
                    messages.push(((thread, site), stack, bytes));
                }
            }
        }
        if self.mpi_sites.0.is_empty() {
            return;
        }

        let (mut divisions, length) = (FxHashMap::default(), batch.length());
        for report in &mut batch.threads {
            let divided = self.mpi_sites.divide(report, length, &mut batch.sized_calls);
            divisions.extend(divided.into_iter().map(|(site, parts)| ((report.thread.id, site), parts)));
        }
        for sighting in batch.moments.iter_mut().flat_map(|moment| &mut moment.sightings) {
            if let Doing::Waiting(waiting) = &mut sighting.doing
                && waiting.wait.is_mpi()
                && let Some(site) = sighting.stack.as_deref().and_then(call_site)
                && let Some(parts) = divisions.get(&(sighting.thread, site))
            {
                let drawn = applicable(*parts, State::Spinning(waiting.wait)).find(|(_, part)| fastrand::f64() < *part);
                waiting.wait = drawn.map_or(waiting.wait, |(wait, _)| wait);
            }
        }
        for (key, stack, bytes) in messages {
            let usual = self.running_state(&stack);
            let mut parts = divisions.get(&key).into_iter().flat_map(|parts| applicable(*parts, usual));
            let fits =
                |&(wait, part): &(Wait, f64)| if wait == Wait::SmallMessages { is_small(bytes) } else { part > 0.5 };
            let state = parts.find(fits).map_or(usual, |(wait, _)| State::Spinning(wait));
            batch.sized_calls.push(SizedCalls { state, stack, object: None, seen: 1, bytes, calls_per_s: None });
        }
    }
}
