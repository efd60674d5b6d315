//! The ranks of an MPI job.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Doing, Wait};

/// A set of ranks in `MPI_COMM_WORLD`. It prints as "0, 2-63".
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<(u32, u32)>")]
pub struct Ranks(Vec<(u32, u32)>);

impl Ranks {
    pub fn one(rank: u32) -> Self {
        Self(vec![(rank, rank)])
    }

    /// The first and last rank of each run, in order. No two runs touch.
    pub fn runs(&self) -> &[(u32, u32)] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u32 {
        self.0.iter().fold(0, |count, (first, last)| count.saturating_add(last - first).saturating_add(1))
    }

    /// The rank, if there is just one.
    pub fn sole(&self) -> Option<u32> {
        match self.0[..] {
            [(first, last)] if first == last => Some(first),
            _ => None,
        }
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.0.get(self.0.partition_point(|(_, last)| *last < rank)).is_some_and(|(first, _)| *first <= rank)
    }

    /// Such as "rank 3" or "ranks 1-63". A long list is cut short.
    pub fn label(&self) -> String {
        const MOST_RUNS: usize = 4;
        match self.sole() {
            Some(rank) => format!("rank {rank}"),
            None if self.0.len() <= MOST_RUNS => format!("ranks {self}"),
            None => {
                let shown = Self(self.0[..MOST_RUNS - 1].to_vec());
                format!("ranks {shown} and {} more", self.count() - shown.count())
            }
        }
    }

    /// How many threads a thread or lane with these ranks stands for.
    pub fn copies(&self) -> f64 {
        f64::from(self.count().max(1))
    }
}

impl From<Vec<(u32, u32)>> for Ranks {
    fn from(mut runs: Vec<(u32, u32)>) -> Self {
        runs.retain(|(first, last)| first <= last);
        runs.sort_unstable();
        runs.dedup_by(|later, earlier| {
            let touches = later.0 <= earlier.1.saturating_add(1);
            if touches {
                earlier.1 = earlier.1.max(later.1);
            }
            touches
        });
        Self(runs)
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        ranks.into_iter().map(|rank| (rank, rank)).collect::<Vec<_>>().into()
    }
}

/// The union.
impl<'a> FromIterator<&'a Ranks> for Ranks {
    fn from_iter<I: IntoIterator<Item = &'a Ranks>>(sets: I) -> Self {
        sets.into_iter().flat_map(|set| set.0.iter().copied()).collect::<Vec<_>>().into()
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run =
            |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
        formatter.write_str(&self.0.iter().map(run).collect::<Vec<_>>().join(", "))
    }
}

/// Whether a rank whose threads are doing these things is one that others may be waiting for: it is not inside MPI, or
/// it computes meanwhile.
pub fn is_rank_at_work<'a>(threads: impl IntoIterator<Item = &'a Doing>) -> bool {
    let (mut is_seen, mut is_in_mpi) = (false, false);
    for doing in threads {
        match doing {
            Doing::Running => return true,
            Doing::Waiting(waiting) => (is_seen, is_in_mpi) = (true, is_in_mpi || Wait::is_mpi(waiting.wait)),
            Doing::Unknown => {}
        }
    }
    is_seen && !is_in_mpi
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_set_holds_what_was_put_in() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let runs: Vec<_> = (0..random.u32(..8)).map(|_| (random.u32(..40), random.u32(..40))).collect();
            let plain: BTreeSet<u32> = runs.iter().flat_map(|&(first, last)| first..=last).collect();
            let ranks = Ranks::from(runs);
            assert!((0..42).all(|rank| ranks.contains(rank) == plain.contains(&rank)), "{ranks}");
            assert_eq!((ranks.count() as usize, &ranks), (plain.len(), &plain.into_iter().collect()));
        }
    }

    #[test]
    fn labels_stay_short() {
        assert_eq!(Ranks::one(3).label(), "rank 3");
        assert_eq!((0..64).filter(|rank| *rank != 1).collect::<Ranks>().label(), "ranks 0, 2-63");
        assert_eq!((0..64).step_by(2).collect::<Ranks>().label(), "ranks 0, 2, 4 and 29 more");
        assert_eq!(Ranks::from(vec![(0, u32::MAX)]).count(), u32::MAX);
    }
}
