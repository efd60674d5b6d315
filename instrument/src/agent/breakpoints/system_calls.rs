//! Sampling one thread's system time.
//!
//! Breakpoints on a system call and on the instruction after it come into force together, at a random instant. If
//! the second is hit first, the thread was inside the call at that instant. So sites are weighed by their time and not
//! by their frequency, and what a hit costs, which is many times a cheap call, does not enter the estimate.

use std::fs::File;
use std::io;
use std::time::Duration;

use whyslow_symbols::Script;

use super::scouting::{Atlas, Scouting, Site};
use super::tally::{Caller, Tally};
use super::{BREAKPOINTS, Surroundings, choose};
use crate::agent::arch::Transfer;
use crate::agent::clock;
use crate::agent::outcome::Outcome;
use crate::agent::perf::{Hit, Recorder, Trap};
use crate::agent::proc::Io;
use crate::agent::raw::CallPlace;

const MOST_SITES: usize = 64;
/// The longest that a look waits for a call to end, or for the thread to have its turn.
const PATIENCE: Duration = Duration::from_millis(150);
/// A thread that has run for less since a look began may yet be inside an ordinary call.
const LEAST_RUN: Duration = Duration::from_micros(200);
/// The counters do not say whose calls they count, so only a place with this part of their time is given a rate.
const DOMINANT: f64 = 0.7;

struct Look {
    /// In `tallies`.
    index: usize,
    exit: Trap,
    _entry: File,
    /// The thread's Python frames as the look began, which are those of a call that it was then inside.
    script: Option<Script>,
}

pub(super) struct Burst {
    look: Option<Look>,
    scouts: Vec<(Site, Trap)>,
    began: Duration,
    /// Those that fell on the thread while it was armed. With no hit between them, they all have the same answer.
    pub instants: u32,
}

pub(super) struct SystemCalls {
    scouting: Scouting,
    tallies: Vec<Tally>,
    /// In the open batch.
    looks: u32,
    /// At the end of the last batch.
    io: Option<Io>,
}

impl SystemCalls {
    pub(super) fn new(scouting: Scouting) -> Self {
        Self { scouting, tallies: Vec::new(), looks: 0, io: None }
    }

    /// `None` if the thread turned out to be blocked.
    pub(super) fn arm(&mut self, recorder: &Recorder, around: &mut Surroundings) -> io::Result<Option<Burst>> {
        let stack_bytes = around.job.tracer.stack_bytes;
        let Some(task) = around.job.tasks.get_mut(&around.tid) else { return Ok(None) };
        let mut look = None;
        if let Some((index, tally)) = choose(self.tallies.iter().enumerate(), |(_, tally)| tally.interest()) {
            let exit = recorder.trap(tally.site.exit(), stack_bytes)?;
            let entry_bytes = if tally.needs_stack_at_entry() { stack_bytes } else { 0 };
            let entry = recorder.follower(&exit, tally.site.address, entry_bytes, 1)?;
            if !task.is_running() {
                return Ok(None);
            }
            exit.arm(1)?;
            look =
                Some(Look { index, exit, _entry: entry, script: around.job.running_script(around.tid, clock::now()) });
        }

        let Some(task) = around.job.tasks.get_mut(&around.tid) else { return Ok(None) };
        // Scouts come second, or the thread would often be held up in one of theirs at the look's instant.
        let explained: f64 = self.tallies.iter().map(Tally::share).sum();
        let is_unexplained = task.ledger.system_share().is_none_or(|system| system > 1.25 * explained);
        let is_scouting = (is_unexplained || fastrand::u8(..8) == 0) && self.tallies.len() < MOST_SITES;
        let mut hints = task.sampled_at.iter_mut().map(std::mem::take).filter(|&address| address != 0);
        let mut hinted = if is_scouting { hints.find_map(|address| self.scouting.near(address)) } else { None };
        let mut scouts: Vec<(Site, Trap)> = Vec::new();
        for _ in 0..if is_scouting { BREAKPOINTS - 2 * usize::from(look.is_some()) } else { 0 } {
            let Some(site) = hinted.take().or_else(|| self.scouting.next()) else { break };
            match recorder.trap(site.address, 0) {
                Ok(trap) if trap.arm(1).is_ok() => scouts.push((site, trap)),
                Err(error) if look.is_none() && scouts.is_empty() => return Err(error),
                // A debugger has the rest.
                _ => break,
            }
        }
        *around.traps += scouts.len() as u32 + 2 * u32::from(look.is_some());
        Ok(Some(Burst { look, scouts, began: clock::now(), instants: 1 }))
    }

    /// Returns the burst if it must stay armed. `period` is the mean time between instants.
    pub(super) fn collect(
        &mut self,
        mut burst: Burst,
        (recorder, atlas): (&Recorder, &mut Atlas),
        period: Duration,
        around: &mut Surroundings,
    ) -> Option<Burst> {
        let (mut was_inside, mut has_ended) = (None, false);
        if let Some(site) = burst.look.as_ref().map(|look| self.tallies[look.index].site) {
            recorder.hits(|hit| {
                let is_exit = hit.registers.frame.ip == site.exit();
                if is_exit || hit.registers.frame.ip == site.address {
                    was_inside.get_or_insert(is_exit);
                    has_ended |= is_exit;
                }
            });
        }
        let first = burst.look.as_mut().map(|look| &mut look.exit).or(burst.scouts.first_mut().map(|(_, trap)| trap));
        let ran =
            if has_ended && burst.instants == 1 { Duration::ZERO } else { first.map_or(LEAST_RUN, Trap::time_armed) };
        let has_run = was_inside.is_some() || ran >= LEAST_RUN;
        let may_be_inside = was_inside.is_none()
            && burst.look.as_ref().is_some_and(|look| self.tallies[look.index].is_worth_waiting_for());
        if (may_be_inside || (!has_run && burst.look.is_some())) && clock::now() < burst.began + PATIENCE {
            return Some(burst);
        }

        let (mut call, mut found) = (None, Vec::new());
        let mut tally = burst.look.as_ref().map(|look| &mut self.tallies[look.index]);
        recorder.hits(|hit| {
            *around.hits += 1;
            let (address, number) = (hit.registers.frame.ip, hit.registers.accumulator);
            match &mut tally {
                Some(tally) if address == tally.site.exit() => call = finished_call(tally, &hit, around),
                Some(tally) if address == tally.site.address => {
                    let trace = (!hit.stack.is_empty()).then(|| around.trace(&hit, tally.site.exit())).flatten();
                    tally.note_entry(number, trace);
                }
                _ => found.extend(
                    burst.scouts.iter().find(|(site, _)| site.address == address).map(|(site, _)| (*site, number)),
                ),
            }
        });
        if let Some(((caller, _), script)) = call.as_mut().zip(burst.look.and_then(|look| look.script))
            && was_inside == Some(true)
        {
            caller.trace.supply(script);
        }
        if let Some(tally) = tally.filter(|_| has_run) {
            let weight = f64::from(burst.instants).min(1.0 + ran.div_duration_f64(period).floor());
            tally.add(weight, was_inside == Some(true), call);
        }
        self.looks += u32::from(has_run);
        for (site, number) in found {
            if self.tallies.iter().all(|tally| tally.site != site) {
                atlas.note_use(site);
                self.scouting.remove(site);
                self.tallies.push(Tally::new(site, number));
            }
        }
        None
    }

    /// The places, and the batch's looks if it is fair by now to call the rest of the time unexplained.
    pub(super) fn end_batch(&mut self, io: Io, length: Duration) -> (Vec<CallPlace>, Option<u32>) {
        let mut places = Vec::new();
        self.tallies.iter_mut().for_each(|tally| tally.end_batch(&mut places));
        if let Some(earlier) = self.io.replace(io) {
            let writes = io.writes.saturating_sub(earlier.writes);
            let reads = io.calls.saturating_sub(earlier.calls).saturating_sub(writes);
            for (is_write, calls) in [(true, writes), (false, reads)] {
                let is_counted = |transfer: Transfer| transfer.is_counted && transfer.writes == is_write;
                let mut counted: Vec<_> =
                    places.iter_mut().filter(|(transfer, _)| transfer.is_some_and(is_counted)).collect();
                let total: f64 = counted.iter().map(|(_, place)| place.share).sum();
                if let Some((_, place)) = counted.iter_mut().find(|(_, place)| place.share > DOMINANT * total) {
                    place.calls_per_s = Some(calls as f64 * place.share / total / length.as_secs_f64().max(1e-3));
                }
            }
        }
        let looks = std::mem::take(&mut self.looks);
        (places.into_iter().map(|(_, place)| place).collect(), self.scouting.has_tried_the_likely().then_some(looks))
    }
}

/// The call that has just returned, and how many bytes it moved.
fn finished_call(tally: &Tally, hit: &Hit, around: &mut Surroundings) -> Option<(Caller, u64)> {
    let trace = around.trace(hit, tally.site.exit())?;
    let (arguments, result) = (hit.registers.arguments, hit.registers.accumulator);
    let outcome = |number| Outcome::of(around.job, around.waits, around.tid, number, arguments, result);
    let Outcome { object, transfer, is_small, bytes } = tally.number(&trace).map(outcome).unwrap_or_default();
    Some((Caller { trace, object, transfer, is_small }, bytes))
}
