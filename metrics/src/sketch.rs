//! A table of bounded size whose sums stay unbiased.
//!
//! When it is full, light entries are merged in pairs. One of the two, drawn in proportion to its weight, takes both
//! values. Heavy entries stay exact, and the sum over any set of keys keeps its expected value.

use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// A hash map that iterates in the order of insertion, so that a search can be replayed exactly.
pub type OrderedMap<K, V> = IndexMap<K, V, FxBuildHasher>;

pub trait Key: Clone + Eq + Hash {
    type Family: Ord;

    /// Only entries of one family are merged, so each family's total is exact.
    fn family(&self) -> Self::Family;
}

pub trait Value: Copy + Default {
    fn weight(&self) -> f64;
    fn add(&mut self, other: Self);
}

impl Value for f64 {
    fn weight(&self) -> f64 {
        *self
    }

    fn add(&mut self, other: Self) {
        *self += other;
    }
}

#[derive(Clone, Debug)]
pub struct Sketch<K, V>(OrderedMap<K, V>);

impl<K, V> Default for Sketch<K, V> {
    fn default() -> Self {
        Self(OrderedMap::default())
    }
}

impl<K: Key, V: Value> Sketch<K, V> {
    pub fn add(&mut self, key: K, value: V) {
        self.0.entry(key).or_default().add(value);
    }

    pub fn absorb(&mut self, other: &Self) {
        for (key, value) in other.iter() {
            match self.0.get_mut(key) {
                Some(sum) => sum.add(*value),
                None => drop(self.0.insert(key.clone(), *value)),
            }
        }
    }

    pub fn get(&self, key: &K) -> V {
        self.0.get(key).copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.0.into_iter()
    }

    /// Shrinks to at most `cap` entries, or as near as the families allow.
    pub fn limit(&mut self, cap: usize, random: &mut fastrand::Rng) {
        while self.0.len() > cap {
            let before = self.0.len();
            self.merge_light_entries(cap / 2, random);
            if before - self.0.len() <= before / 16 {
                break;
            }
        }
    }

    fn merge_light_entries(&mut self, keep_exact: usize, random: &mut fastrand::Rng) {
        self.0.sort_by(|_, a, _, b| b.weight().total_cmp(&a.weight()));
        let mut light: Vec<(K, V)> = self.0.drain(keep_exact..).collect();
        light.sort_by_key(|(key, _)| key.family());
        let mut light = light.into_iter().peekable();
        while let Some((mut key, mut value)) = light.next() {
            if let Some((other_key, other)) = light.next_if(|(other, _)| other.family() == key.family()) {
                value.add(other);
                if random.f64() * value.weight() < other.weight() {
                    key = other_key;
                }
            }
            self.0.insert(key, value);
        }
        self.0.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Key for u32 {
        type Family = u32;

        fn family(&self) -> u32 {
            self % 3
        }
    }

    #[test]
    fn sums_survive_shrinking() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sketch = Sketch::<u32, f64>::default();
        sketch.add(0, 5000.0);
        for key in 1..=30_000 {
            sketch.add(key, 1.0);
            sketch.limit(512, &mut random);
        }
        let sum = |wanted: fn(u32) -> bool| sketch.iter().filter(|(key, _)| wanted(**key)).map(|(_, v)| v).sum::<f64>();
        assert!(sketch.iter().count() <= 512);
        assert_eq!(sum(|key| key == 0), 5000.0);
        assert_eq!(sum(|key| key % 3 == 1), 10_000.0);
        assert!((sum(|key| key > 15_000) - 15_000.0).abs() < 2000.0);
    }
}
