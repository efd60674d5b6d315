use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::first_reading;

/// A map with a cap. It starts afresh when full: what is still in use comes back at once.
pub(crate) struct Cache<K, V, const CAPACITY: usize> {
    entries: FxHashMap<K, V>,
    weight: usize,
    has_overflowed: bool,
}

impl<K, V, const CAPACITY: usize> Default for Cache<K, V, CAPACITY> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), weight: 0, has_overflowed: false }
    }
}

impl<K: Eq + Hash, V: Clone, const CAPACITY: usize> Cache<K, V, CAPACITY> {
    pub(crate) fn get(&self, key: &K) -> Option<V> {
        self.entries.get(key).cloned()
    }

    /// `weight` is in the same unit as `CAPACITY`.
    pub(crate) fn insert(&mut self, key: K, value: V, weight: usize) -> V {
        if self.weight + weight > CAPACITY {
            self.entries.clear();
            (self.weight, self.has_overflowed) = (0, true);
        }
        self.weight += weight;
        self.entries.insert(key, value.clone());
        value
    }

    pub(crate) fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> V {
        self.get(&key).unwrap_or_else(|| {
            let value = first_reading::timed_if(self.misses_are_new(), make);
            self.insert(key, value, 1)
        })
    }

    /// Until something has been dropped, what is missing has never been read.
    pub(crate) fn misses_are_new(&self) -> bool {
        !self.has_overflowed
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_within_its_capacity_and_keeps_the_newest() {
        let mut cache = Cache::<usize, usize, 10>::default();
        for key in 0..100 {
            cache.insert(key, key, 1 + key % 3);
            assert!(cache.weight() <= 10 && cache.entries.len() <= 10);
            assert_eq!(cache.get(&key), Some(key));
        }
    }
}
