//! Sums by key, in an order that lets a search be replayed exactly.

use std::hash::Hash;

pub(crate) use whyslow_metrics::sketch::{Key, OrderedMap, Sketch, Value};

/// Sums `weight` by key, heaviest first.
pub(crate) fn ranked<K: Eq + Hash>(items: impl IntoIterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut sums = OrderedMap::<K, f64>::default();
    for (key, weight) in items {
        *sums.entry(key).or_default() += weight;
    }
    sums.sorted_by(|_, a, _, b| b.total_cmp(a)).collect()
}

/// Groups `items` by key, in order of first appearance. Those with no key are left out.
pub(crate) fn grouped<K: Eq + Hash, T: Copy>(items: &[T], key: impl Fn(&T) -> Option<K>) -> OrderedMap<K, Vec<T>> {
    let mut groups = OrderedMap::<K, Vec<T>>::default();
    for item in items {
        if let Some(key) = key(item) {
            groups.entry(key).or_default().push(*item);
        }
    }
    groups
}

/// The key that has at least `part` of the weight, if one has. Weight with no key counts against all.
pub(crate) fn dominant<K: Eq + Hash>(items: impl IntoIterator<Item = (Option<K>, f64)>, part: f64) -> Option<K> {
    let sums = ranked(items);
    let total: f64 = sums.iter().map(|(_, weight)| weight).sum();
    sums.into_iter().find_map(|(key, weight)| key.filter(|_| weight > 0.0 && weight >= part * total))
}
