//! A confidence sequence for a share: an interval that stays valid however often it is looked at.
//!
//! Samples fall at instants that do not depend on the job, so each finds a cost with a probability equal to its
//! share. The Krichevsky-Trofimov mixture's likelihood ratio against a supposed share is then a martingale, and by
//! Ville's inequality it ever exceeds 1/risk with a probability of at most the risk. The logarithm of that ratio is
//! at least `n KL - ln(n)/2 - ln 2`, which is what is tested here.

/// The chance that an experiment is ever called true when it is not.
const RISK_OF_FALSE_TRUTH: f64 = 1e-3;
/// A wrong rejection is cheaper: the experiment is retried if the samples nominate it again.
const RISK_OF_FALSE_REJECTION: f64 = 0.02;
const RISK_OF_REPORTED_INTERVAL: f64 = 0.05;

/// Looks at the job, and how many of them found the cost. Both may be fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Evidence {
    looks: f64,
    hits: f64,
}

impl Evidence {
    pub(crate) fn new(share: f64, looks: f64) -> Self {
        Self { looks, hits: share.clamp(0.0, 1.0) * looks }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.looks += other.looks;
        self.hits += other.hits;
    }

    pub(crate) fn share(self) -> Option<f64> {
        (self.looks > 0.0).then(|| self.hits / self.looks)
    }

    pub(crate) fn looks(self) -> f64 {
        self.looks
    }

    pub(crate) fn is_above(self, threshold: f64) -> bool {
        self.share().is_some_and(|share| share > threshold) && self.excludes(threshold, RISK_OF_FALSE_TRUTH)
    }

    pub(crate) fn is_below(self, threshold: f64) -> bool {
        self.share().is_some_and(|share| share < threshold) && self.excludes(threshold, RISK_OF_FALSE_REJECTION)
    }

    /// The 95% interval.
    pub(crate) fn interval(self) -> [f64; 2] {
        let Some(share) = self.share() else { return [0.0, 1.0] };
        [0.0, 1.0].map(|mut outside: f64| {
            let mut inside = share;
            for _ in 0..20 {
                let middle = inside.midpoint(outside);
                if self.excludes(middle, RISK_OF_REPORTED_INTERVAL) { outside = middle } else { inside = middle }
            }
            outside
        })
    }

    /// Wilson's 95% interval, which is narrower, and holds only for samples that are looked at once.
    pub(crate) fn interval_at_one_look(self) -> [f64; 2] {
        let Some(share) = self.share() else { return [0.0, 1.0] };
        let margin = 2.0 * (self.hits * (1.0 - share) + 1.0).sqrt();
        [-margin, margin].map(|margin| ((self.hits + 2.0 + margin) / (self.looks + 4.0)).clamp(0.0, 1.0))
    }

    /// The standard error of the share, for comparisons that are not verdicts.
    pub(crate) fn error(self) -> f64 {
        let share = (self.hits + 1.0) / (self.looks + 2.0);
        (share * (1.0 - share) / (self.looks + 1.0)).sqrt()
    }

    fn excludes(self, supposed: f64, risk: f64) -> bool {
        let surprise = |count: f64, chance: f64| {
            if count > 0.0 { count * (count / (self.looks * chance)).ln() } else { 0.0 }
        };
        let divergence = surprise(self.hits, supposed) + surprise(self.looks - self.hits, 1.0 - supposed);
        divergence > (2.0 * (self.looks + 1.0).sqrt() / risk).ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In how many of 1,000 seeded runs `holds` is ever true, looking after each of 2,000 samples.
    fn runs_in_which(share: f64, holds: impl Fn(Evidence) -> bool) -> usize {
        let run = |seed: &u64| {
            let mut random = fastrand::Rng::with_seed(*seed);
            let mut evidence = Evidence::default();
            (0..2000).any(|_| {
                evidence.add(Evidence::new(f64::from(random.f64() < share), 1.0));
                holds(evidence)
            })
        };
        (0..1000).filter(run).count()
    }

    #[test]
    fn repeated_looks_do_not_confirm_a_share_at_the_threshold() {
        assert!(runs_in_which(0.1, |evidence| evidence.is_above(0.1)) <= 2);
    }

    #[test]
    fn clear_cases_are_decided() {
        assert_eq!(runs_in_which(0.2, |evidence| evidence.is_above(0.1)), 1000);
        assert_eq!(runs_in_which(0.03, |evidence| evidence.is_below(0.1)), 1000);
    }

    #[test]
    fn the_interval_holds_at_every_look() {
        assert!(runs_in_which(0.4, |evidence| evidence.excludes(0.4, RISK_OF_REPORTED_INTERVAL)) < 50);
    }

    #[test]
    fn the_interval_contains_the_share() {
        for (share, looks) in [(0.0, 10.0), (1.0, 10.0), (0.3, 0.5), (0.3, 1e9)] {
            let [low, high] = Evidence::new(share, looks).interval();
            assert!(0.0 <= low && low <= share && share <= high && high <= 1.0);
        }
    }
}
