//! Which code runs under a lock that the job waits for.
//!
//! A thread is blamed for holding a lock at moments that seldom come with its stack. Spreading that blame over all
//! that the thread runs would accuse the code outside the lock, so it is steered by the stacks that do come.

use std::sync::Arc;

use whyslow_metrics::Function;

use crate::profile::ratio;
use crate::sketch::OrderedMap;

/// With fewer stacks than this, the blame is spread evenly.
const FEWEST_STACKS: u32 = 4;
/// After this many, the older ones count half.
const REMEMBERED_STACKS: u32 = 256;
const MOST_FUNCTIONS: usize = 256;

#[derive(Clone, Copy, Default)]
struct Tally {
    /// The blame of holders that were seen in the function.
    seen: f64,
    /// The blame that spreading evenly gave it.
    spread_s: f64,
}

#[derive(Default)]
pub(crate) struct Holders {
    functions: OrderedMap<Arc<Function>, Tally>,
    total: Tally,
    stacks: u32,
}

impl Holders {
    pub(crate) fn see(&mut self, function: &Arc<Function>, blame: f64) {
        self.add(function, Tally { seen: blame, spread_s: 0.0 });
        self.stacks += 1;
        if self.stacks == REMEMBERED_STACKS {
            self.stacks /= 2;
            for tally in self.functions.values_mut().chain([&mut self.total]) {
                *tally = Tally { seen: tally.seen / 2.0, spread_s: tally.spread_s / 2.0 };
            }
            let Tally { seen, spread_s } = self.total;
            let is_notable = |part: f64, whole: f64| part * MOST_FUNCTIONS as f64 >= 4.0 * whole;
            self.functions.retain(|_, tally| is_notable(tally.seen, seen) || is_notable(tally.spread_s, spread_s));
        }
    }

    /// The blame that `function` deserves, of which an even spread would give it `spread_s`.
    pub(crate) fn steer(&mut self, function: &Arc<Function>, spread_s: f64) -> f64 {
        let tally = self.add(function, Tally { seen: 0.0, spread_s });
        if self.stacks < FEWEST_STACKS {
            return spread_s;
        }
        spread_s * ratio(ratio(tally.seen, self.total.seen), ratio(tally.spread_s, self.total.spread_s))
    }

    fn add(&mut self, function: &Arc<Function>, more: Tally) -> Tally {
        let sum = |tally: &mut Tally| {
            *tally = Tally { seen: tally.seen + more.seen, spread_s: tally.spread_s + more.spread_s };
            *tally
        };
        sum(&mut self.total);
        let has_room = self.functions.len() < MOST_FUNCTIONS || self.functions.contains_key(function);
        if has_room { sum(self.functions.entry(Arc::clone(function)).or_default()) } else { more }
    }
}
