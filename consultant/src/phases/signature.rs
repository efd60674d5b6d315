//! A compact description of how the job behaves, and what counts as a change in it.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use whyslow_metrics::{Measurement, State};

use crate::evidence::Evidence;
use crate::profile::{Profile, ratio};
use crate::sketch::{Key, Sketch};

const MOST_FEATURES: usize = 64;
/// A change in a share by this much of the elapsed time is a new behaviour, whatever the threshold.
pub(super) const LARGE_SHIFT: f64 = 0.25;
/// In standard errors. It is high because many features are compared many times.
const SIGNIFICANCE: f64 = 4.0;

/// A kind of critical time: a broad state, which the counters give, or a state in one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Feature {
    source: Option<Measurement>,
    identity: u64,
}

impl Key for Feature {
    type Family = Option<Measurement>;

    fn family(&self) -> Self::Family {
        self.source
    }
}

/// One feature over some time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    critical_s: f64,
    pub(super) covered_s: f64,
    looks: f64,
}

impl Reading {
    pub(super) fn plus(self, other: Self, part: f64) -> Self {
        Self {
            critical_s: self.critical_s + part * other.critical_s,
            covered_s: self.covered_s + part * other.covered_s,
            looks: self.looks + part * other.looks,
        }
    }

    pub(super) fn share(self) -> f64 {
        ratio(self.critical_s, self.covered_s)
    }

    /// Whether the two differ beyond chance, and by enough to change a verdict.
    pub(super) fn differs_from(self, other: Self, threshold: f64) -> bool {
        let error = |reading: Self| Evidence::new(reading.share(), reading.looks).error();
        let (low, high) = (self.share().min(other.share()), self.share().max(other.share()));
        let crosses_threshold = high >= 1.25 * threshold && low <= high / 2.5;
        self.looks > 0.0
            && other.looks > 0.0
            && (high - low >= LARGE_SHIFT || crosses_threshold)
            && high - low > SIGNIFICANCE * error(self).hypot(error(other))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Signature {
    critical_s: Sketch<Feature, f64>,
    /// How long each source was on, and how often it looked.
    exposures: BTreeMap<Option<Measurement>, Reading>,
}

impl Signature {
    pub(super) fn of(profile: &Profile) -> Self {
        let mut signature = Self::default();
        for source in profile.looks.keys().copied().map(Some).chain([None]) {
            let exposure = Reading { critical_s: 0.0, covered_s: profile.duration_s, looks: profile.looks_by(source) };
            signature.exposures.extend((exposure.looks > 0.0).then_some((source, exposure)));
        }
        for (site, amount) in profile.rows.iter().filter(|(site, amount)| amount.critical_s > 0.0 && !site.stalled) {
            // Blame reaches a slow rank only once it has left its pool, and that is no change in the job.
            let critical_s = if profile.has_pools { amount.foremost_s } else { amount.critical_s };
            let broad = Feature { source: None, identity: FxBuildHasher.hash_one(broadly(site.state)) };
            signature.critical_s.add(broad, critical_s);
            let source = site.located_by();
            if source.is_some() && signature.exposures.contains_key(&source) {
                let identity = FxBuildHasher.hash_one((site.state.wait(), site.function()));
                signature.critical_s.add(Feature { source, identity }, critical_s);
            }
        }
        signature
    }

    pub(super) fn absorb(&mut self, other: &Self, random: &mut fastrand::Rng) {
        self.critical_s.absorb(&other.critical_s);
        self.critical_s.limit(MOST_FEATURES, random);
        for (source, exposure) in &other.exposures {
            let sum = self.exposures.entry(*source).or_default();
            *sum = sum.plus(*exposure, 1.0);
        }
    }

    pub(super) fn reading(&self, feature: Feature) -> Reading {
        let exposure = self.exposures.get(&feature.source).copied().unwrap_or_default();
        Reading { critical_s: self.critical_s.get(&feature), ..exposure }
    }

    pub(super) fn features_above(&self, share: f64) -> impl Iterator<Item = Feature> {
        self.critical_s
            .iter()
            .map(|(feature, _)| *feature)
            .filter(move |feature| self.reading(*feature).share() >= share)
    }

    /// The largest real difference in any feature: 0 for the same behaviour.
    pub(super) fn distance(&self, other: &Self, threshold: f64) -> f64 {
        let features = self.features_above(threshold).chain(other.features_above(threshold));
        let pairs = features.map(|feature| (self.reading(feature), other.reading(feature)));
        let different = pairs.filter(|(ours, theirs)| ours.differs_from(*theirs, threshold));
        different.map(|(ours, theirs)| (ours.share() - theirs.share()).abs()).fold(0.0, f64::max)
    }
}

/// The state as the counters alone tell it, so that switching a measurement on or off changes nothing.
fn broadly(state: State) -> State {
    match state {
        State::User | State::Allocating | State::Spinning(_) => State::User,
        State::Kernel | State::SmallIo | State::Paging | State::Calling(_) => State::Kernel,
        State::Runnable | State::Throttled => State::Runnable,
        State::Blocked(_) | State::Stopped => State::Stopped,
        State::Unknown => State::Unknown,
    }
}
