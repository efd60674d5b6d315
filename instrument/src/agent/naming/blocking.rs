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

/// Where waits are this brief on average, all of them may be missed.
const ELUSIVE: Duration = Duration::from_micros(25);
const WAITS_REMEMBERED: usize = 32;
/// A long wait can be found just before its end. So a kind is brief only once this many have ended for each that lasted.
const ENDED_FOR_EACH: usize = 4;
const UNKNOWN: State = State::Blocked(Wait::Unknown);

#[derive(Clone)]
pub(super) struct FoundWait {
    pub place: Place,
    /// Whether a second look, shortly afterwards, found it going on.
    pub has_lasted: Option<bool>,
    /// It is for a lock, data or a signal that another thread of the job could give at once.
    pub is_within_job: bool,
}

#[derive(Default)]
pub(super) struct Blocking {
    places: Places,
    /// What has been found since the thread's waits became brief on average.
    latest: VecDeque<FoundWait>,
}

impl Blocking {
    /// The time in the calls that blocked is moved from `system`. `period` is as for [`Places::divide`].
    pub(super) fn divide(
        &mut self,
        raw: &RawThread,
        found: Vec<FoundWait>,
        period: Option<Duration>,
        system: &mut Duration,
    ) -> Vec<Slice> {
        let mean = raw.brief_mean_wait();
        if mean.is_some() {
            self.latest.extend(found.iter().cloned());
            self.latest.drain(..self.latest.len().saturating_sub(WAITS_REMEMBERED));
        } else {
            self.latest.clear();
        }
        let (total, found) = (raw.times.blocked, found.into_iter().map(|wait| wait.place));
        let Some((period, earlier)) = period.zip(mean.and_then(|mean| self.brief_places(mean))) else {
            return with_calls(self.places.divide(total, found.collect(), period, UNKNOWN), system, raw.sleeps);
        };
        self.places = Places::default();

        // Each long wait that was found stands for one period, and the brief ones have the rest, with all the calls.
        let (fresh, long): (Vec<_>, Vec<_>) = found.partition(|place| earlier.contains(place));
        let long_time = period.saturating_mul(long.len() as u32).min(total);
        let rest = total - long_time;
        let brief = if fresh.is_empty() { presume(rest, earlier) } else { share_out(rest, fresh) };
        [with_calls(brief, system, raw.sleeps), share_out(long_time, long)].concat()
    }

    /// Those of the latest waits that the missed ones are like. `None` if there is no reason to tell them from the others.
    fn brief_places(&self, mean: Duration) -> Option<Vec<Place>> {
        let is_brief = |wait: &&FoundWait| {
            let alike = self.latest.iter().filter(|other| other.place.state == wait.place.state);
            let count = |has_lasted| alike.clone().filter(|other| other.has_lasted == Some(has_lasted)).count();
            count(false) >= ENDED_FOR_EACH * count(true).max(1)
        };
        let mut brief = Vec::from_iter(self.latest.iter().filter(is_brief));
        if brief.is_empty() {
            if mean >= ELUSIVE || self.latest.is_empty() {
                return None;
            }
            brief.extend(self.latest.iter().filter(|wait| wait.is_within_job));
        }
        Some(brief.into_iter().map(|wait| wait.place.clone()).collect())
    }
}

fn with_calls(mut blocked: Vec<Slice>, system: &mut Duration, sleeps: u64) -> Vec<Slice> {
    blocked.extend(charge_calls(system, sleeps, &blocked));
    blocked
}

fn share_out(time: Duration, samples: Vec<Place>) -> Vec<Slice> {
    Places::default().divide(time, samples, None, UNKNOWN)
}

fn presume(time: Duration, mut places: Vec<Place>) -> Vec<Slice> {
    if places.is_empty() {
        // With no stack at all, the search would take this time to be like the rest.
        places.push(Place { state: UNKNOWN, stack: Some(Arc::new(Stack::new(Vec::new(), false))), object: None });
    }
    share_out(time, places).into_iter().map(|slice| Slice { samples: 0, ..slice }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::raw::Times;

    const MS: Duration = Duration::from_millis(1);
    const STORM: u64 = 100_000;

    /// Only the pipe is within the job.
    fn waits(wait: Wait, ended: usize, lasted: usize) -> Vec<FoundWait> {
        let place = Place { state: State::Blocked(wait), stack: None, object: None };
        let (is_within_job, verdicts) = (wait == Wait::Pipe, [vec![false; ended], vec![true; lasted]].concat());
        verdicts.into_iter().map(|it| FoundWait { place: place.clone(), has_lasted: Some(it), is_within_job }).collect()
    }

    /// The milliseconds of network, pipe and unknown waits, of 500 blocked and 100 in the kernel. A period is 10.
    fn divide(sleeps: u64, found: &[Vec<FoundWait>]) -> [u128; 3] {
        let (thread, counts, samples) = Default::default();
        let times = Times { blocked: 500 * MS, ..Times::default() };
        let raw = RawThread { thread, times, counts, sleeps, samples, ended: false };
        let slices = Blocking::default().divide(&raw, found.concat(), Some(10 * MS), &mut (100 * MS));
        [Wait::Network, Wait::Pipe, Wait::Unknown].map(|wait| {
            let of_kind = slices.iter().filter(|slice| slice.state.wait() == Some(wait));
            (of_kind.map(|slice| slice.time).sum::<Duration>().as_micros() + 500) / 1000
        })
    }

    #[test]
    fn the_missed_time_goes_to_the_kind_whose_waits_end_at_once() {
        assert_eq!(divide(STORM, &[waits(Wait::Network, 1, 4), waits(Wait::Pipe, 4, 1)]), [50, 550, 0]);
        assert_eq!(divide(STORM, &[waits(Wait::Network, 4, 1), waits(Wait::Pipe, 0, 5)]), [550, 50, 0]);
        assert_eq!(divide(STORM, &[waits(Wait::Network, 4, 0)]), [600, 0, 0]);
    }

    #[test]
    fn with_no_such_kind_it_goes_to_waits_within_the_job_or_is_unknown() {
        assert_eq!(divide(STORM, &[waits(Wait::Network, 0, 5), waits(Wait::Pipe, 0, 1)]), [50, 550, 0]);
        assert_eq!(divide(STORM, &[waits(Wait::Network, 2, 3)]), [50, 0, 450]);
    }

    #[test]
    fn where_waits_are_longer_those_that_are_found_have_all_the_time() {
        assert_eq!(divide(100, &[waits(Wait::Network, 0, 5)]), [502, 0, 0]);
        assert_eq!(divide(10_000, &[waits(Wait::Network, 2, 3)]), [600, 0, 0]);
    }
}
