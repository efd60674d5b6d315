//! The instants of moments and the ends of batches. They depend only on the time since the origin, so hosts that share
//! one look at the same instants.

use std::time::Duration;

use crate::agent::clock;

#[derive(Clone, Copy)]
pub(super) struct Timetable {
    pub origin: Duration,
}

impl Timetable {
    /// The first moment after `after`. Each period has one, anywhere in it, so that no loop keeps step with them.
    pub(super) fn moment(self, after: Duration, rate: f64) -> Duration {
        if rate <= 0.0 {
            return Duration::MAX;
        }
        let period = (after.saturating_sub(self.origin).as_secs_f64() * rate) as u64;
        let instant = |period: u64| {
            self.origin.saturating_add(clock::seconds((period as f64 + fastrand::Rng::with_seed(period).f64()) / rate))
        };
        [instant(period), instant(period + 1)].into_iter().find(|at| *at > after).unwrap_or_else(|| instant(period + 2))
    }

    /// The first multiple of `interval` that does not make the batch very short.
    pub(super) fn batch_end(self, start: Duration, interval: Duration) -> Duration {
        let intervals = (start.saturating_sub(self.origin) + interval / 2).as_nanos() / interval.as_nanos() + 1;
        self.origin + Duration::from_nanos((intervals * interval.as_nanos()) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn hosts_that_start_at_different_times_meet() {
        let moments = |origin, start| {
            let next = |at: &Duration| Some(Timetable { origin }.moment(*at, 37.0));
            let since_origin = std::iter::successors(Some(origin + start), next).map(|at| at - origin);
            since_origin.skip_while(|at| *at < MS * 1000).take_while(|at| *at < MS * 11_000).collect::<Vec<_>>()
        };
        let (first, second) = (moments(MS * 5, MS), moments(MS * 98_765, MS * 432));
        assert_eq!((first.len(), &first), (370, &second));
        let early = first.iter().filter(|at| (at.as_secs_f64() * 37.0).fract() < 0.5).count();
        assert!((150..220).contains(&early), "{early}");
    }

    #[test]
    fn batches_end_on_multiples() {
        let end = |start: u32| Timetable { origin: MS * 7 }.batch_end(MS * (7 + start), MS * 100) - MS * 7;
        assert_eq!([0, 101, 149, 180].map(end), [100, 200, 200, 300].map(|ms| MS * ms));
    }
}
