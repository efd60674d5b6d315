//! Where the probes' own code is, so that sampling can leave it out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

/// The end for each start, in all processes together: a fork has its parent's before anyone knows of it.
#[derive(Clone, Default)]
pub(crate) struct Trampolines(Arc<RwLock<BTreeMap<u64, u64>>>);

impl Trampolines {
    pub(crate) fn hold(&self, address: u64) -> bool {
        let ends = self.0.read().unwrap_or_else(PoisonError::into_inner);
        ends.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }

    pub(super) fn add(&self, ranges: impl Iterator<Item = Range<u64>>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).extend(ranges.map(|range| (range.start, range.end)));
    }

    pub(super) fn replace(&self, ranges: impl Iterator<Item = Range<u64>>) {
        let ends = ranges.map(|range| (range.start, range.end)).collect();
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = ends;
    }
}
