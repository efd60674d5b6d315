//! Where the front end's clock stands, from round trips. Its answer was given at some instant between question and
//! reply, so the midpoint is out by at most half the trip.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// How fast two clocks may part. Crystals are made to about 50 parts in a million.
const DRIFT: f64 = 100e-6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClockEstimate {
    /// How far this host's time of day is ahead of the front end's.
    pub offset_s: f64,
    /// The most by which that, and this host's idea of the search's time, can be out.
    pub error_s: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// When the search began, on this host's clock.
    pub(super) origin: Instant,
    pub(super) estimate: ClockEstimate,
    at: Instant,
}

impl Reading {
    pub(super) fn new(trip: [Instant; 2], elapsed: Duration, [ours, theirs]: [Duration; 2]) -> Option<Self> {
        let half = trip[1].duration_since(trip[0]) / 2;
        let offset_s = ours.as_secs_f64() - half.as_secs_f64() - theirs.as_secs_f64();
        let estimate = ClockEstimate { offset_s, error_s: half.as_secs_f64() };
        Some(Self { origin: (trip[0] + half).checked_sub(elapsed)?, estimate, at: trip[1] })
    }

    /// An old reading grows doubtful, so that in time even a slower trip replaces it.
    pub(super) fn is_better_than(&self, older: &Self) -> bool {
        self.estimate.error_s <= older.estimate.error_s + DRIFT * self.at.duration_since(older.at).as_secs_f64()
    }
}

pub(super) fn time_of_day() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_truth_stays_within_the_error_under_drift_and_lopsided_delays() {
        let (mut random, base, seconds) = (fastrand::Rng::with_seed(3), Instant::now(), Duration::from_secs_f64);
        // This host's clocks run fast, and its time of day began 7 s ahead.
        let local = |true_s: f64| seconds(true_s * (1.0 + DRIFT / 2.0));
        let mut best = None::<Reading>;
        for second in 0..2000 {
            let answered_s = f64::from(second) + 50e-6 + 0.02 * random.f64().powi(4);
            let back_s = answered_s + 50e-6 + 0.001 * random.f64().powi(4);
            let trip = [base + local(second.into()), base + local(back_s)];
            let days = [local(back_s) + seconds(7.0), seconds(answered_s)];
            let reading = Reading::new(trip, seconds(answered_s), days).unwrap();
            if best.is_none_or(|best| reading.is_better_than(&best)) {
                let true_offset_s = 7.0 + local(answered_s).as_secs_f64() - answered_s;
                assert!((reading.estimate.offset_s - true_offset_s).abs() <= reading.estimate.error_s);
                best = Some(reading);
            }
            let out_s = (trip[1].duration_since(best.unwrap().origin).as_secs_f64() - back_s).abs();
            assert!(second < 10 || out_s < 0.002, "out by {out_s} s after {second} s");
        }
    }
}
