//! Dividing system time among the calls that breakpoints found, and naming the calls whose sizes they read.

use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{SizedCalls, Slice, Stack, State, Wait};

use super::Naming;
use crate::agent::clock;
use crate::agent::outcome::Outcome;
use crate::agent::raw::{Examined, RawThread, Sample};

/// Both the counter of system time and the places' shares are noisy. A gap up to this factor is put down to that.
const NOISE: f64 = 1.5;

impl Naming {
    /// `charged` are the thread's other slices, some of which already hold the system time of blocking calls.
    pub(super) fn divide_calls(
        &mut self,
        system: Duration,
        raw: &RawThread,
        examined: Option<&Examined>,
        charged: &[Slice],
    ) -> Vec<Slice> {
        let run = raw.times.user + raw.times.system;
        let mut slices = Vec::new();
        for place in examined.iter().flat_map(|examined| &examined.places).filter(|place| place.share > 0.0) {
            let stack = self.namer.stack(&place.trace);
            let calling =
                |slice: &&Slice| matches!(slice.state, State::Calling(_)) && slice.stack.as_ref() == Some(&stack);
            let state = match charged.iter().find(calling).map(|slice| slice.state) {
                Some(state @ State::Calling(Wait::Disk)) => state,
                _ => self.kernel_state(&stack, place.is_small),
            };
            let blocking = charged.iter().filter(calling).map(|slice| slice.time).sum();
            let time = clock::seconds(run.as_secs_f64() * place.share).saturating_sub(blocking);
            let samples = if state.wait().is_some_and(|wait| !wait.is_mpi()) { 0 } else { place.samples };
            slices.push(Slice { state, stack: Some(stack), object: place.object.clone(), time, samples });
        }
        let rest = fit(&mut slices, system);

        // Time with no stack is taken to be like the rest, which is not so of forks and exits, or beside known calls.
        let looks = examined.and_then(|examined| examined.looks);
        let is_unexplained = looks.is_some() || raw.ended || !slices.is_empty();
        let stack = is_unexplained.then(|| Arc::new(Stack::new(Vec::new(), false)));
        let samples = f64::from(looks.unwrap_or(0)) * rest.div_duration_f64(run) + fastrand::f64();
        slices.push(Slice { state: State::Kernel, stack, object: None, time: rest, samples: samples as u32 });
        slices
    }

    pub(super) fn sized_calls(&mut self, raw: &RawThread, examined: Option<&Examined>) -> Vec<SizedCalls> {
        let state = |is_small| if is_small { State::SmallIo } else { State::Kernel };
        let stopped = |sample: &Sample| {
            let Outcome { object, is_small, bytes, .. } =
                sample.outcome.as_ref().filter(|outcome| outcome.bytes > 0)?;
            let (state, stack) = (state(*is_small), self.namer.stack(&sample.trace));
            Some(SizedCalls { state, stack, object: object.clone(), seen: 1, bytes: *bytes, calls_per_s: None })
        };
        let mut calls: Vec<_> = raw.samples.iter().filter_map(stopped).collect();
        let Some(examined) = examined else { return calls };
        for place in examined.places.iter().filter(|place| place.bytes > 0) {
            calls.push(SizedCalls {
                state: state(place.is_small),
                stack: self.namer.stack(&place.trace),
                object: place.object.clone(),
                seen: place.seen,
                bytes: place.bytes,
                calls_per_s: place.calls_per_s,
            });
        }
        // A hit takes hundreds of times as long as an allocation, so their rate cannot be told from these.
        calls.extend(examined.allocations.iter().map(|(trace, (seen, bytes))| SizedCalls {
            state: State::Allocating,
            stack: self.namer.stack(trace),
            object: None,
            seen: *seen,
            bytes: *bytes,
            calls_per_s: None,
        }));
        calls
    }
}

/// Scales the slices to `total` unless they fall well short of it, and returns what is left.
fn fit(slices: &mut [Slice], total: Duration) -> Duration {
    let claimed: Duration = slices.iter().map(|slice| slice.time).sum();
    if claimed.mul_f64(NOISE) <= total {
        return total - claimed;
    }
    let (mut left, mut claims_left) = (total, claimed);
    for slice in slices.iter_mut().filter(|slice| !slice.time.is_zero()) {
        let time = if slice.time == claims_left {
            left
        } else {
            left.mul_f64(slice.time.div_duration_f64(claims_left)).min(left)
        };
        (left, claims_left) = (left - time, claims_left - slice.time);
        slice.time = time;
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::naming::places::placeless;

    #[test]
    fn calls_are_not_charged_with_time_that_they_cannot_explain() {
        let fitted = |total| {
            let mut slices = [10, 0, 30].map(|ms| placeless(State::Kernel, Duration::from_millis(ms)));
            let rest = fit(&mut slices, Duration::from_millis(total));
            (slices.map(|slice| slice.time.as_millis()), rest.as_millis())
        };
        assert_eq!(fitted(20), ([5, 0, 15], 0));
        assert_eq!(fitted(48), ([12, 0, 36], 0));
        assert_eq!(fitted(100), ([10, 0, 30], 60));
    }
}
