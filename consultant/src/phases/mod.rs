//! The when axis: the run's profile, divided into phases as it arrives.

mod shift;
mod signature;

use signature::Signature;

use crate::profile::{Profile, ratio};
use crate::view::Span;

/// The current phase is kept in blocks that double in length with age, this many of each length, so that a change
/// can be dated about as precisely as it is recent.
const BLOCKS_OF_A_SIZE: usize = 5;
/// A change that takes longer than this to notice is not looked for.
const HINDSIGHT_S: f64 = 60.0;
const MOST_PHASES: usize = 32;
const MOST_SPANS: usize = 32;
const ROWS_IN_A_BLOCK: usize = 384;
const ROWS_IN_A_LONG_PHASE: usize = 2048;

#[derive(Clone, Default)]
struct Block {
    span: Span,
    batches: u64,
    profile: Profile,
    signature: Signature,
}

impl Block {
    fn duration_s(&self) -> f64 {
        self.span[1] - self.span[0]
    }

    fn absorb(&mut self, later: &Self, most_rows: usize, random: &mut fastrand::Rng) {
        self.span = [if self.batches == 0 { later.span[0] } else { self.span[0] }, later.span[1]];
        self.batches += later.batches;
        self.profile.absorb(&later.profile);
        self.profile.rows.limit(most_rows, random);
        self.signature.absorb(&later.signature, random);
    }
}

/// A behaviour that the job has left, and may return to.
pub(crate) struct PastPhase {
    pub(crate) id: u32,
    pub(crate) spans: Vec<Span>,
    whole: Block,
    /// The user began or ended it, so it stays apart from others like it while there is room.
    is_marked: bool,
}

impl PastPhase {
    pub(crate) fn profile(&self) -> &Profile {
        &self.whole.profile
    }
}

#[derive(Default)]
pub(crate) struct Phases {
    pub(crate) past: Vec<PastPhase>,
    pub(crate) current_id: u32,
    /// The current phase, oldest first.
    blocks: Vec<Block>,
    began_at_mark: bool,
}

impl Phases {
    pub(crate) fn record(&mut self, span: Span, profile: Profile, random: &mut fastrand::Rng) {
        self.blocks.push(Block { span, batches: 1, signature: Signature::of(&profile), profile });
        while let Some(index) = self.crowded_block() {
            let later = self.blocks.remove(index + 1);
            let most_rows = if index == 0 { ROWS_IN_A_LONG_PHASE } else { ROWS_IN_A_BLOCK };
            self.blocks[index].absorb(&later, most_rows, random);
        }
    }

    /// Starts a new phase if the behaviour changed at least `shortest_s` ago, and returns when it did.
    pub(crate) fn detect_shift(&mut self, threshold: f64, shortest_s: f64, random: &mut fastrand::Rng) -> Option<f64> {
        let index = shift::find(&self.blocks, threshold, shortest_s)?;
        Some(self.split(index, false, threshold, random))
    }

    /// Starts a new phase now, whatever the behaviour, unless the current one is still empty.
    pub(crate) fn mark(&mut self, threshold: f64, random: &mut fastrand::Rng) -> bool {
        let has_begun = !self.blocks.is_empty();
        if has_begun {
            self.split(self.blocks.len(), true, threshold, random);
        }
        has_begun
    }

    /// Ends the current phase before the block at `index`, and returns when that is.
    fn split(&mut self, index: usize, is_marked: bool, threshold: f64, random: &mut fastrand::Rng) -> f64 {
        let mut whole = Block::default();
        for block in self.blocks.drain(..index) {
            whole.absorb(&block, ROWS_IN_A_LONG_PHASE, random);
        }
        let shifted_at_s = whole.span[1];
        let is_marked = std::mem::replace(&mut self.began_at_mark, is_marked) || is_marked;
        self.past.push(PastPhase { id: self.current_id, spans: vec![whole.span], whole, is_marked });
        self.current_id += 1;
        self.merge_likest(threshold, random);
        for phase in &mut self.past {
            let part = ratio(phase.whole.profile.duration_s, shifted_at_s);
            let most_rows = (2.0 * part * ROWS_IN_A_LONG_PHASE as f64) as usize;
            phase.whole.profile.rows.limit(most_rows.max(ROWS_IN_A_BLOCK / 2), random);
        }
        shifted_at_s
    }

    pub(crate) fn current_span(&self) -> Option<Span> {
        Some([self.blocks.first()?.span[0], self.blocks.last()?.span[1]])
    }

    /// The current phase's profile, from about `start_s` on.
    pub(crate) fn since(&self, start_s: f64) -> Profile {
        let mut profile = Profile::default();
        self.blocks.iter().filter(|block| block.span[1] > start_s).for_each(|block| profile.absorb(&block.profile));
        profile
    }

    /// A block that should take in the one after it.
    fn crowded_block(&self) -> Option<usize> {
        let now_s = self.blocks.last()?.span[1];
        if self.blocks.len() > 2 * BLOCKS_OF_A_SIZE && now_s - self.blocks[1].span[1] > HINDSIGHT_S {
            return Some(0);
        }
        self.blocks
            .windows(BLOCKS_OF_A_SIZE + 1)
            .position(|run| run.iter().all(|block| block.batches == run[0].batches))
    }

    /// Files the newest phase under an earlier one that it repeats. With no room left, the two likest become one.
    fn merge_likest(&mut self, threshold: f64, random: &mut fastrand::Rng) {
        let count = self.past.len();
        let full = count > MOST_PHASES;
        let pairs =
            (if full { 1 } else { count - 1 }..count).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
        let pairs =
            pairs.filter(|(earlier, later)| full || !(self.past[*earlier].is_marked || self.past[*later].is_marked));
        let distance = |(earlier, later): (usize, usize)| {
            let (a, b) = (&self.past[earlier].whole, &self.past[later].whole);
            // Of pairs that are equally unlike, blur the briefest.
            let blur_s = a.signature.distance(&b.signature, threshold) * a.profile.duration_s.max(b.profile.duration_s);
            (blur_s, earlier, later)
        };
        let Some((blur_s, earlier, later)) = pairs.map(distance).min_by(|a, b| a.0.total_cmp(&b.0)) else { return };
        if full || blur_s == 0.0 {
            let later = self.past.remove(later);
            let earlier = &mut self.past[earlier];
            earlier.whole.absorb(&later.whole, ROWS_IN_A_LONG_PHASE, random);
            earlier.spans = joined(earlier.spans.iter().chain(&later.spans).copied());
        }
    }
}

/// In order, with those that touch made one. Past the cap, the shortest gaps are bridged.
pub(crate) fn joined(spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut spans: Vec<Span> = spans.collect();
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    spans.dedup_by(|later, earlier| bridge(earlier, later, 1e-6));
    if spans.len() > MOST_SPANS {
        let mut gaps_s: Vec<f64> = spans.windows(2).map(|pair| pair[1][0] - pair[0][1]).collect();
        let (_, longest_s, _) = gaps_s.select_nth_unstable_by(spans.len() - MOST_SPANS - 1, f64::total_cmp);
        spans.dedup_by(|later, earlier| bridge(earlier, later, *longest_s));
    }
    spans
}

/// Extends `earlier` over `later`, if the gap is no longer than `gap_s`.
fn bridge(earlier: &mut Span, later: &Span, gap_s: f64) -> bool {
    let near = later[0] - earlier[1] <= gap_s;
    if near {
        earlier[1] = earlier[1].max(later[1]);
    }
    near
}
