//! An even sample of the run's moments: who was busy, and who was critical. It tells how soon another chain of work
//! would hold the job up if the critical one were shortened.

use whyslow_metrics::LaneId;

use crate::roster::MOST_LANES;

const MOST_INSTANTS: usize = 2048;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LaneSet([u64; MOST_LANES / 64]);

impl LaneSet {
    pub(crate) fn insert(&mut self, lane: LaneId) {
        self.0[usize::from(lane.0 / 64)] |= 1 << (lane.0 % 64);
    }

    pub(crate) fn contains(&self, lane: LaneId) -> bool {
        self.0[usize::from(lane.0 / 64)] >> (lane.0 % 64) & 1 == 1
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl FromIterator<LaneId> for LaneSet {
    fn from_iter<I: IntoIterator<Item = LaneId>>(lanes: I) -> Self {
        let mut set = Self::default();
        lanes.into_iter().for_each(|lane| set.insert(lane));
        set
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Instant {
    pub(crate) at_s: f64,
    /// The elapsed time that it stands for.
    pub(crate) weight_s: f64,
    /// A team stood idle while serial code ran.
    pub(crate) is_serial: bool,
    pub(crate) critical: LaneSet,
    /// Running or using the disk.
    pub(crate) active: LaneSet,
    /// Active, or waiting for something outside the job.
    pub(crate) busy: LaneSet,
}

pub(crate) struct Chains {
    instants: Vec<Instant>,
    /// New instants are merged into the last until it stands for this long.
    spacing_s: f64,
}

impl Default for Chains {
    fn default() -> Self {
        Self { instants: Vec::with_capacity(MOST_INSTANTS), spacing_s: 0.0 }
    }
}

impl Chains {
    pub(crate) fn instants(&self) -> &[Instant] {
        &self.instants
    }

    pub(crate) fn record(&mut self, instant: Instant, random: &mut fastrand::Rng) {
        if self.instants.len() == MOST_INSTANTS {
            self.spacing_s = 1.5 * instant.at_s / MOST_INSTANTS as f64;
            let all = std::mem::replace(&mut self.instants, Vec::with_capacity(MOST_INSTANTS));
            all.into_iter().for_each(|instant| self.append(instant, random));
        }
        self.append(instant, random);
    }

    fn append(&mut self, instant: Instant, random: &mut fastrand::Rng) {
        let full = self.instants.len() == MOST_INSTANTS;
        match self.instants.last_mut().filter(|last| full || last.weight_s < self.spacing_s) {
            Some(last) => {
                let weight_s = last.weight_s + instant.weight_s;
                let survivor = if random.f64() * weight_s < instant.weight_s { instant } else { *last };
                *last = Instant { weight_s, ..survivor };
            }
            None => self.instants.push(instant),
        }
    }
}
