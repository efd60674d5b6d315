//! The loop that a function's cost lies in.

use whyslow_metrics::{Loop, Stack};

use crate::sketch::ranked;

/// A cost lies in the loop that has this much of it. Over a half, so those that do are all of one nest.
const LOOP_PART: f64 = 0.7;

/// The innermost that has most of the cost, and its costliest `line`. `stacks` have the function as their own.
pub(super) fn holding(stacks: &[(&Stack, f64)], line: u32) -> Option<Loop> {
    let total: f64 = stacks.iter().map(|(_, weight)| weight).sum();
    let shares = stacks.iter().flat_map(|(stack, weight)| stack.own_loops().iter().map(|each| (*each, *weight)));
    let holders = ranked(shares).into_iter().filter(|(each, weight)| *weight >= LOOP_PART * total && each.holds(line));
    holders.map(|(each, _)| each).min_by_key(|each| (each.last_line - each.first_line, *each))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_loop_with_most_of_the_cost_is_named() {
        let [outer, first, second] =
            [(10, 30), (11, 15), (20, 25)].map(|(first_line, last_line)| Loop { first_line, last_line });
        let stacks =
            [&[outer, first][..], &[outer, second], &[]].map(|nest| Stack::new(Vec::new(), false).in_loops(nest));
        let named = |weights: [f64; 3], line| holding(&stacks.iter().zip(weights).collect::<Vec<_>>(), line);
        assert_eq!(named([8.0, 1.0, 1.0], 12), Some(first));
        assert_eq!(named([5.0, 4.0, 1.0], 12), Some(outer));
        assert_eq!(named([3.0, 3.0, 4.0], 12), None);
        assert_eq!(named([8.0, 0.0, 2.0], 40), None);
    }
}
