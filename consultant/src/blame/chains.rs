//! An even sample of the run's moments: who was busy, and who was critical. It tells how soon another chain of work
//! would hold the job up if the critical one were shortened.

use whyslow_metrics::LaneId;

use crate::roster::MOST_LANES;

const MOST_SNAPSHOTS: usize = 2048;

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
pub(crate) struct Snapshot {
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
    snapshots: Vec<Snapshot>,
    /// New snapshots are merged into the last until it stands for this long.
    spacing_s: f64,
}

impl Default for Chains {
    fn default() -> Self {
        Self { snapshots: Vec::with_capacity(MOST_SNAPSHOTS), spacing_s: 0.0 }
    }
}

impl Chains {
    pub(crate) fn snapshots(&self) -> &[Snapshot] {
        &self.snapshots
    }

    pub(crate) fn record(&mut self, snapshot: Snapshot, random: &mut fastrand::Rng) {
        if self.snapshots.len() == MOST_SNAPSHOTS {
            self.spacing_s = 1.5 * snapshot.at_s / MOST_SNAPSHOTS as f64;
            let all = std::mem::replace(&mut self.snapshots, Vec::with_capacity(MOST_SNAPSHOTS));
            all.into_iter().for_each(|snapshot| self.append(snapshot, random));
        }
        self.append(snapshot, random);
    }

    fn append(&mut self, snapshot: Snapshot, random: &mut fastrand::Rng) {
        let full = self.snapshots.len() == MOST_SNAPSHOTS;
        match self.snapshots.last_mut().filter(|last| full || last.weight_s < self.spacing_s) {
            Some(last) => {
                let weight_s = last.weight_s + snapshot.weight_s;
                let survivor = if random.f64() * weight_s < snapshot.weight_s { snapshot } else { *last };
                *last = Snapshot { weight_s, ..survivor };
            }
            None => self.snapshots.push(snapshot),
        }
    }
}
