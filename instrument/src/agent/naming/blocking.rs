//! Dividing a thread's blocked time among the waits in which moments found it.
//!
//! The kernel shows a wait only if it outlasts the reading, so moments miss most waits of a few microseconds. The time
//! of those must not go to the long waits between them, which are all found.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{Slice, Stack, State, Wait};

use super::places::{Place, Places};
use super::system::charge_calls;
use crate::agent::raw::RawThread;

/// Where waits are longer than this on average, few are missed.
const BRIEF: Duration = Duration::from_micros(200);
/// Where they are briefer than this, most are, and no count of the moments is needed to say so.
const ELUSIVE: Duration = Duration::from_micros(20);
/// About this many of the latest moments at which a thread was blocked tell how many are missed.
const MOMENTS_REMEMBERED: f64 = 60.0;
const WAITS_REMEMBERED: usize = 32;
/// A long wait can end while it is read too. So a place of brief waits must have had this many do so, and at least
/// this part of its own.
const LEAST_FLEETING: usize = 5;
const LEAST_FLEETING_PART: f64 = 0.75;
const UNKNOWN: State = State::Blocked(Wait::Unknown);

#[derive(Clone)]
pub(super) struct FoundWait {
    pub place: Place,
    /// It ended while it was being read.
    pub is_fleeting: bool,
    /// It is for a lock, data or a signal from within the job, which can come at once.
    pub is_handover: bool,
}

/// What the moments of one batch found of one thread.
#[derive(Default)]
pub(super) struct Sighted {
    /// At how many it seemed to be running.
    pub running: usize,
    pub waits: Vec<FoundWait>,
}

#[derive(Default)]
pub(super) struct Blocking {
    places: Places,
    brief: BriefWaits,
}

/// What has lately been found of a thread whose waits are brief on average.
#[derive(Default)]
struct BriefWaits {
    /// At how many moments the counters say that it was blocked, and how many of them found a wait.
    expected: f64,
    found: f64,
    are_some_missed: bool,
    latest: VecDeque<FoundWait>,
}

impl Blocking {
    /// The time in the calls that blocked is moved from `system`. `period` is as for [`Places::divide`].
    pub(super) fn divide(
        &mut self,
        raw: &RawThread,
        sighted: Sighted,
        period: Option<Duration>,
        system: &mut Duration,
    ) -> Vec<Slice> {
        let total = raw.times.blocked;
        match total.checked_div(raw.sleeps.try_into().unwrap_or(u32::MAX)).filter(|mean| *mean < BRIEF) {
            Some(mean) => self.brief.note(&sighted, total.div_duration_f64(raw.times.life().max(BRIEF)), mean),
            None => self.brief = BriefWaits::default(),
        }
        let found = sighted.waits.into_iter().map(|wait| wait.place);
        let Some((period, homes)) = period.zip(self.brief.homes()) else {
            let slices = self.places.divide(total, found.collect(), period, UNKNOWN);
            return with_calls(slices, system, raw.sleeps);
        };
        self.places = Places::default();
        let (brief, long): (Vec<_>, Vec<_>) = found.partition(|place| homes.contains(place));
        let long_time = period.saturating_mul(long.len() as u32).min(total);
        let brief =
            if brief.is_empty() { unsampled(total - long_time, homes) } else { share_out(total - long_time, brief) };
        // The brief waits are by far the most, and so the calls are theirs.
        let mut slices = with_calls(brief, system, raw.sleeps);
        slices.extend(share_out(long_time, long));
        slices
    }
}

impl BriefWaits {
    fn note(&mut self, sighted: &Sighted, blocked_part: f64, mean_wait: Duration) {
        let expected = (sighted.running + sighted.waits.len()) as f64 * blocked_part;
        let fading = (-expected / MOMENTS_REMEMBERED).exp();
        self.expected = self.expected * fading + expected;
        self.found = self.found * fading + sighted.waits.len() as f64;
        self.latest.extend(sighted.waits.iter().cloned());
        self.latest.drain(..self.latest.len().saturating_sub(WAITS_REMEMBERED));
        self.are_some_missed = mean_wait < ELUSIVE || self.found + 2.0 * self.found.sqrt() + 2.0 < self.expected;
    }

    /// The places of the latest waits that are likely to be the brief ones. `None` if there is no need to tell them apart.
    fn homes(&self) -> Option<Vec<Place>> {
        let is_mostly_fleeting = |wait: &&FoundWait| {
            let here = self.latest.iter().filter(|other| other.place == wait.place);
            let fleeting = here.clone().filter(|other| other.is_fleeting).count();
            fleeting >= LEAST_FLEETING && fleeting as f64 >= LEAST_FLEETING_PART * here.count() as f64
        };
        let mut homes = Vec::from_iter(self.latest.iter().filter(is_mostly_fleeting));
        // Where whyslow takes the other thread's processor, a brief wait lasts for as long as it is read.
        if homes.is_empty() {
            homes.extend(self.latest.iter().filter(|wait| wait.is_handover));
        }
        let is_needed = homes.len() < self.latest.len() && (self.are_some_missed || !homes.is_empty());
        is_needed.then(|| homes.into_iter().map(|wait| wait.place.clone()).collect())
    }
}

fn with_calls(mut blocked: Vec<Slice>, system: &mut Duration, sleeps: u64) -> Vec<Slice> {
    blocked.extend(charge_calls(system, sleeps, &blocked));
    blocked
}

fn share_out(time: Duration, samples: Vec<Place>) -> Vec<Slice> {
    Places::default().divide(time, samples, None, UNKNOWN)
}

fn unsampled(time: Duration, mut homes: Vec<Place>) -> Vec<Slice> {
    if homes.is_empty() {
        // With no stack at all, the search would take this time to be like the rest.
        homes.push(Place { state: UNKNOWN, stack: Some(Arc::new(Stack::new(Vec::new(), false))), object: None });
    }
    share_out(time, homes).into_iter().map(|slice| Slice { samples: 0, ..slice }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::raw::Times;

    const SECOND: Duration = Duration::from_secs(1);
    const KINDS: [Wait; 3] = [Wait::Network, Wait::Pipe, Wait::Unknown];

    /// The milliseconds of each of `KINDS`, in a second that has 100 moments, is half blocked, and has 100 ms of
    /// system time. The network's waits and the pipe's are each found so many times, of which so many are fleeting.
    fn divide(sleeps: u64, found: [(usize, usize); 2]) -> [u128; 3] {
        let waits = KINDS.into_iter().zip(found).flat_map(|(wait, (count, fleeting))| {
            let place = Place { state: State::Blocked(wait), stack: None, object: None };
            (0..count).map(move |index| FoundWait {
                place: place.clone(),
                is_fleeting: index < fleeting,
                is_handover: wait == Wait::Pipe,
            })
        });
        let (waits, (thread, counts, samples)) = (Vec::from_iter(waits), Default::default());
        let times = Times { user: SECOND / 2, blocked: SECOND / 2, ..Times::default() };
        let raw = RawThread { thread, times, counts, sleeps, samples, ended: false };
        let (sighted, mut system) = (Sighted { running: 100 - waits.len(), waits }, SECOND / 10);
        let slices = Blocking::default().divide(&raw, sighted, Some(SECOND / 100), &mut system);
        KINDS.map(|wait| {
            let of_kind = slices.iter().filter(|slice| slice.state.wait() == Some(wait));
            (of_kind.map(|slice| slice.time).sum::<Duration>().as_micros() + 500) / 1000
        })
    }

    #[test]
    fn long_waits_do_not_get_the_time_of_those_that_are_missed() {
        assert_eq!(divide(100_000, [(5, 1), (6, 5)]), [50, 550, 0]);
        assert_eq!(divide(100_000, [(4, 4), (0, 0)]), [40, 0, 460]);
        assert_eq!(divide(100_000, [(16, 6), (0, 0)]), [160, 0, 340]);
        assert_eq!(divide(100_000, [(5, 0), (1, 0)]), [50, 550, 0]);
        assert_eq!(divide(100_000, [(6, 5), (5, 0)]), [550, 50, 0]);
    }

    #[test]
    fn chance_long_waits_and_handovers_leave_nothing_unknown() {
        assert_eq!(divide(100_000, [(0, 0), (2, 0)]), [0, 600, 0]);
        assert_eq!([divide(10_000, [(42, 0), (0, 0)]), divide(100, [(5, 0), (0, 0)])], [[600, 0, 0], [502, 0, 0]]);
    }
}
