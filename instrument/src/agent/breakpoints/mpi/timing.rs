//! Whether a call site's time is in brief calls or in long ones, and what they send.
//!
//! A look arms the site's return address and the function's entry at one random instant. If the return comes first, the
//! thread was inside a call, so calls are weighed by their time. What is left of that call is a poor guide by itself:
//! with no processor to spare, whyslow has just held up one of the ranks. So the next few calls are timed as well.

use std::fs::File;
use std::io;
use std::time::Duration;

use super::arguments::AtHit;
use super::libraries::{Call, Libraries};
use super::{Fact, Phase, STACK_BYTES, Site};
use crate::agent::breakpoints::Surroundings;
use crate::agent::clock;
use crate::agent::perf::{Recorder, Trap};

pub(super) const CALLS_A_LOOK: u32 = 4;
/// Longer than a small message takes on a cluster's network, with two hits.
const BRIEF: Duration = Duration::from_micros(50);
/// For this long after a look begins, a rank may be waiting for whyslow.
const DISTURBANCE: Duration = Duration::from_micros(150);
/// Time for the calls that follow.
const SHORTEST_LOOK: Duration = Duration::from_millis(2);
const PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Event {
    Entry,
    /// The function was called from another site.
    OtherEntry,
    Return,
}

pub(super) struct Look {
    pub call: Call,
    /// Those that fell on the site while it was armed.
    pub instants: u32,
    exit_address: u64,
    exit: Trap,
    _entry: File,
    began: Duration,
}

impl Look {
    pub(super) fn arm(call: &Call, recorder: &Recorder, around: &mut Surroundings) -> io::Result<Option<Self>> {
        let Some((exit_address, entry_address)) = around.address(&call.exit).zip(around.address(&call.entry.location))
        else {
            return Ok(None);
        };
        let exit = recorder.trap(exit_address, 0)?;
        let entry = recorder.follower(&exit, entry_address, STACK_BYTES, CALLS_A_LOOK - 1)?;
        exit.arm(CALLS_A_LOOK)?;
        *around.traps += 2;
        Ok(Some(Self { call: call.clone(), instants: 1, exit_address, exit, _entry: entry, began: clock::now() }))
    }

    pub(super) fn is_over(&self, recorder: &Recorder, around: &Surroundings) -> bool {
        let (mut hits, mut returns, age) = (0, 0, clock::now().saturating_sub(self.began));
        recorder.hits(|hit| {
            hits += 1;
            returns += u32::from(hit.registers.frame.ip == self.exit_address);
        });
        let is_located = hits > 0 || around.sample_since(self.began + DISTURBANCE).is_some();
        returns == CALLS_A_LOOK || (is_located && age >= SHORTEST_LOOK) || age >= PATIENCE
    }

    pub(super) fn read(
        mut self,
        site: &mut Site,
        (recorder, libraries): (&Recorder, &mut Libraries),
        around: &mut Surroundings,
    ) {
        let (mut events, entry) = (Vec::new(), &self.call.entry);
        recorder.hits(|hit| {
            *around.hits += 1;
            let at = hit.at.saturating_sub(self.began);
            if hit.registers.frame.ip == self.exit_address {
                return events.push((Event::Return, at));
            }
            let trace = around.trace(&hit, hit.registers.frame.ip);
            let call = trace.as_ref().and_then(|trace| libraries.call_in(&mut around.job.tracer, trace));
            let call = call.filter(|call| call.entry.location == entry.location);
            let is_own = call.as_ref().is_some_and(|call| call.exit == self.call.exit);
            events.push((if is_own { Event::Entry } else { Event::OtherEntry }, at));
            if let Some(trace) = trace.filter(|_| call.is_some() && !entry.signature.buffers.is_empty()) {
                let bytes = entry.abi.message_bytes(entry.signature, &AtHit { hit: &hit, tid: around.tid });
                around.facts.push((trace, Fact::Message(bytes)));
            }
        });
        site.are_calls_brief = are_brief(&events).or(site.are_calls_brief);
        let phase = match events.first() {
            Some((Event::Return, at)) => match site.are_calls_brief {
                Some(true) if *at <= DISTURBANCE || self.ran_briefly(&events) => Phase::Brief,
                _ => Phase::Long,
            },
            Some(_) => Phase::Outside,
            // With no hit, the thread is still where a sample has found it since.
            None => {
                let Some(trace) = around.sample_since(self.began + DISTURBANCE).cloned() else { return };
                let call = libraries.call_in(&mut around.job.tracer, &trace);
                if call.is_some_and(|call| call.exit == self.call.exit) { Phase::Long } else { Phase::Outside }
            }
        };
        let lengths = calls(&events).filter_map(|(start, end)| Some(Fact::Length(end?.saturating_sub(start))));
        let facts = lengths.chain([Fact::Look(phase, self.instants)]);
        around.facts.extend(facts.map(|fact| (site.trace.clone(), fact)));
    }

    /// Whether the first return was late only because the thread had no processor.
    fn ran_briefly(&mut self, events: &[(Event, Duration)]) -> bool {
        let returns = events.iter().filter(|(event, _)| *event == Event::Return).count();
        let (Some((_, first)), Some((_, last))) = (events.first(), events.last()) else { return false };
        let rest = last.saturating_sub(*first);
        returns == CALLS_A_LOOK as usize && rest < SHORTEST_LOOK && self.exit.time_armed() <= rest + DISTURBANCE
    }
}

/// When each of the site's calls began and, if it has, ended.
fn calls(events: &[(Event, Duration)]) -> impl Iterator<Item = (Duration, Option<Duration>)> {
    let end = |index: usize| events[index..].iter().find(|(event, _)| *event == Event::Return).map(|(_, at)| *at);
    let entries = events.iter().enumerate().filter(|(_, (event, _))| *event == Event::Entry);
    entries.map(move |(index, (_, start))| (*start, end(index)))
}

/// Absent if no call tells.
fn are_brief(events: &[(Event, Duration)]) -> Option<bool> {
    let is_brief = |(start, end): (Duration, Option<Duration>)| match end {
        Some(end) if end <= start + BRIEF => Some(true),
        Some(end) if end <= DISTURBANCE => None,
        _ => Some(false),
    };
    calls(events).filter_map(is_brief).reduce(|all, next| all && next)
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;

    fn judge(events: &[(Event, u64)]) -> Option<bool> {
        are_brief(&events.iter().map(|&(event, at)| (event, Duration::from_micros(at))).collect::<Vec<_>>())
    }

    #[test]
    fn calls_are_brief_only_if_all_that_whyslow_did_not_hold_up_are() {
        assert_eq!(judge(&[(Return, 90), (Entry, 95), (Return, 105), (Entry, 900), (Return, 910)]), Some(true));
        assert_eq!(judge(&[(Entry, 5), (Return, 100), (Entry, 110), (Return, 120)]), Some(true));
        // The second message was waiting, and the third was not.
        assert_eq!(judge(&[(Return, 5), (Entry, 10), (Return, 20), (Entry, 25), (Return, 200)]), Some(false));
        assert_eq!(judge(&[(Return, 5), (Entry, 10)]), Some(false));
        assert_eq!(judge(&[(Return, 5), (OtherEntry, 10), (OtherEntry, 20), (Return, 3000)]), None);
    }
}
