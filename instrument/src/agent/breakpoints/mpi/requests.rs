//! What a wait for requests is a wait for. A request is known by its address, at the call that starts it and the one
//! that completes it.

use std::io;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashMap;
use whyslow_metrics::Wait;
use whyslow_symbols::Trace;

use super::arguments::{Abi, AtHit};
use super::libraries::{self, Call, Entry, Libraries};
use super::signatures::{Role, Signature};
use super::{Fact, STACK_BYTES};
use crate::agent::breakpoints::{BREAKPOINTS, Surroundings};
use crate::agent::clock;
use crate::agent::perf::{Recorder, Trap};

const HITS: u32 = 4;
/// Enough for the arguments and, as a rule, for what Fortran's refer to.
const ARGUMENT_BYTES: usize = 512;
/// A loop of polls uses up its hits at once, and the next request is started much later.
const POLLING_PATIENCE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_millis(500);

/// The functions that start requests, each with how likely it is to be in use.
pub(super) struct Starters(Vec<(Entry, f64)>);

impl Starters {
    const IMPORTED: f64 = 1.0;
    const CALLED: f64 = 4.0;

    pub(super) fn new(call: &Call, libraries: &mut Libraries, around: &mut Surroundings) -> Self {
        let imports = around.job.tracer.read_first(|| libraries::imports(call.exit.module()));
        let weigh = |entry: Entry| {
            let weight = if imports.contains(&entry.signature) { Self::IMPORTED } else { Self::IMPORTED / 50.0 };
            matches!(entry.signature.role, Role::Starts(..)).then_some((entry, weight))
        };
        Self(libraries.beside(&mut around.job.tracer, &call.beside_starters).into_iter().filter_map(weigh).collect())
    }

    /// Receives are always watched: one that was missed would make a wait seem to be for sends alone.
    fn choose(&self) -> impl Iterator<Item = &Entry> {
        let draw = |(entry, weight): &(Entry, f64)| {
            if entry.signature.starts_receive() { 0.0 } else { -(1.0 - fastrand::f64()).ln() / weight }
        };
        let mut drawn: Vec<_> = self.0.iter().map(|starter| (draw(starter), &starter.0)).collect();
        drawn.sort_by(|a, b| a.0.total_cmp(&b.0));
        drawn.into_iter().take(BREAKPOINTS - 1).map(|(_, entry)| entry)
    }

    fn note_call(&mut self, signature: &Signature) {
        self.0.iter_mut().filter(|(entry, _)| entry.signature == signature).for_each(|found| found.1 = Self::CALLED);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Start {
    request: u64,
    wait: Wait,
    bytes: Option<u64>,
}

enum Event<Site> {
    Start(Start),
    /// With the addresses of its requests, and their number.
    Completion(Site, Range<u64>, usize),
}

pub(super) struct Watch {
    pub call: Call,
    traps: Vec<(u64, &'static Signature, Trap)>,
    began: Duration,
}

impl Watch {
    pub(super) fn arm(
        call: &Call,
        starters: &Starters,
        recorder: &Recorder,
        around: &mut Surroundings,
    ) -> io::Result<Option<Self>> {
        let mut traps = Vec::new();
        for (entry, bytes) in starters.choose().map(|entry| (entry, ARGUMENT_BYTES)).chain([(&call.outer, STACK_BYTES)])
        {
            let Some(address) = around.address(&entry.location) else { return Ok(None) };
            traps.push((address, entry.signature, recorder.trap(address, bytes)?));
        }
        traps.iter().try_for_each(|(.., trap)| trap.arm(HITS))?;
        *around.traps += traps.len() as u32;
        Ok(Some(Self { call: call.clone(), traps, began: clock::now() }))
    }

    fn signature_at(&self, address: u64) -> Option<&'static Signature> {
        self.traps.iter().find(|(entry, ..)| *entry == address).map(|(_, signature, _)| *signature)
    }

    pub(super) fn is_over(&self, recorder: &Recorder) -> bool {
        let (mut starts, mut completions, own) = (0, 0, self.call.outer.signature);
        recorder.hits(|hit| match self.signature_at(hit.registers.frame.ip) {
            Some(signature) if signature == own => completions += 1,
            _ => starts += 1,
        });
        let age = clock::now().saturating_sub(self.began);
        age >= PATIENCE || (completions >= 2 && (!own.polls() || starts >= HITS || age >= POLLING_PATIENCE))
    }

    pub(super) fn read(
        self,
        starters: &mut Starters,
        (recorder, libraries): (&Recorder, &mut Libraries),
        around: &mut Surroundings,
    ) {
        let (mut events, outer) = (Vec::<Event<Trace>>::new(), &self.call.outer);
        recorder.hits(|hit| {
            *around.hits += 1;
            let (address, caller) = (hit.registers.frame.ip, AtHit { hit: &hit, tid: around.tid });
            let Some(signature) = self.signature_at(address) else { return };
            let abi = if signature == outer.signature { outer.abi } else { self.call.beside_starters.abi };
            let Some(requests) = abi.requests(signature, &caller) else { return };
            if let Role::Starts(wait, _) = signature.role {
                starters.note_call(signature);
                let bytes = abi.message_bytes(signature, &caller);
                return events.push(Event::Start(Start { request: requests.start, wait, bytes }));
            }
            let Some(trace) = around.trace(&hit, address) else { return };
            let is_the_jobs = matches!(abi, Abi::OpenMpiFortran | Abi::Fortran2008)
                || libraries
                    .call_in(&mut around.job.tracer, &trace)
                    .is_some_and(|call| call.outer.location == outer.location);
            let count = (requests.end - requests.start) / abi.request_bytes();
            events.extend(is_the_jobs.then_some(Event::Completion(trace, requests, count as usize)));
        });
        let polls = outer.signature.polls();
        for (trace, starts) in pair(&events, polls) {
            let is_all = |wait| starts.iter().all(|start| start.wait == wait);
            let wait = [Wait::Receiver, Wait::Collective].into_iter().find(|&wait| is_all(wait));
            around.facts.push((trace.clone(), Fact::Awaits(wait.unwrap_or(Wait::Sender))));
            around.facts.extend(starts.iter().map(|start| (trace.clone(), Fact::Message(start.bytes))));
        }
    }
}

/// The starts that each completion is for, as far as that is sure. Each function is seen only for its first few calls.
fn pair<Site: PartialEq>(events: &[Event<Site>], polls: bool) -> Vec<(&Site, Vec<Start>)> {
    let (mut pending, mut starts) = (FxHashMap::<u64, Start>::default(), Vec::new());
    let (mut paired, mut partial) = (Vec::new(), Vec::new());
    for event in events {
        match event {
            Event::Start(start) => {
                pending.insert(start.request, *start);
                starts.push(*start);
            }
            Event::Completion(site, requests, count) => {
                let own: Vec<_> = pending.extract_if(|at, _| requests.contains(at)).map(|(_, start)| start).collect();
                if own.len() == *count && *count > 0 {
                    paired.push((site, own))
                } else {
                    partial.push((site, requests))
                }
            }
        }
    }
    // Otherwise a program is taken to use each address in the same way each time round its loop.
    for (site, requests) in &partial {
        let own: Vec<_> = starts.iter().filter(|start| requests.contains(&start.request)).copied().collect();
        let pairs = || own.iter().enumerate().flat_map(|(index, a)| own[..index].iter().map(move |b| (a, b)));
        let reuses = || pairs().filter(|(a, b)| a.request == b.request);
        let has_come_round =
            reuses().next().is_some() || (!polls && partial.iter().filter(|(other, _)| other == site).count() > 1);
        let is_sure = has_come_round || own.iter().any(|start| start.wait == Wait::Sender);
        let is_new = paired.iter().all(|(other, _)| other != site);
        if is_new && is_sure && !own.is_empty() && reuses().all(|(a, b)| a.wait == b.wait) {
            paired.push((site, own));
        }
    }
    paired
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(request: u64) -> Event<char> {
        Event::Start(Start { request, wait: Wait::Receiver, bytes: None })
    }

    fn receive(request: u64) -> Event<char> {
        Event::Start(Start { request, wait: Wait::Sender, bytes: None })
    }

    fn complete(site: char, requests: Range<u64>) -> Event<char> {
        Event::Completion(site, requests.clone(), requests.count())
    }

    /// Each site, and whether it is for sends alone.
    fn verdicts(events: &[Event<char>], polls: bool) -> Vec<(char, bool)> {
        let only_sends = |starts: &[Start]| starts.iter().all(|start| start.wait == Wait::Receiver);
        pair(events, polls).iter().map(|(site, starts)| (**site, only_sends(starts))).collect()
    }

    #[test]
    fn one_variable_may_serve_for_both_kinds() {
        let events = [complete('b', 0..1), send(0), complete('a', 0..1), receive(0), complete('b', 0..1)];
        assert_eq!(verdicts(&events, false), [('a', true), ('b', false)]);
        assert_eq!(verdicts(&[complete('a', 0..1), complete('a', 0..1), receive(0), send(0)], true), []);
    }

    #[test]
    fn part_of_an_array_is_judged_only_after_a_whole_round() {
        assert_eq!(verdicts(&[send(1), complete('a', 0..2)], false), []);
        let round = [send(1), complete('a', 0..2), receive(0), send(1), complete('a', 0..2)];
        assert_eq!(verdicts(&round, false), [('a', false)]);
        let long = [complete('a', 0..99), receive(200), send(0), send(1), complete('a', 0..99)];
        assert_eq!(verdicts(&long, false), [('a', true)]);
        assert_eq!(verdicts(&[complete('a', 0..2), complete('a', 0..2), send(1)], true), []);
        assert_eq!(verdicts(&[complete('a', 0..1), send(0), send(0)], true), [('a', true)]);
    }
}
