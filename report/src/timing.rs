//! When a finding held: in words, and as a sparkline.

use whyslow_consultant::Span;
use whyslow_metrics::Histogram;

use crate::words::{count, duration};

const CELLS: usize = 12;
pub(crate) const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
pub(crate) const UNMEASURED: char = '·';

/// The search needs a moment to notice anything, so this much counts as all.
const NEARLY_ALL: f64 = 0.9;

/// The share over the whole run, on a fixed scale from none to all, so that findings can be compared.
pub(crate) fn sparkline(history: &Histogram, elapsed_s: f64) -> Option<String> {
    let cell_s = elapsed_s / CELLS as f64;
    let bar = |cell: usize| {
        let share = history.over(cell as f64 * cell_s..(cell + 1) as f64 * cell_s).value();
        share.map_or(UNMEASURED, |share| BARS[((share * BARS.len() as f64) as usize).min(BARS.len() - 1)])
    };
    Some((0..CELLS).map(bar).collect::<String>()).filter(|line| line.chars().any(|bar| bar != UNMEASURED))
}

pub(crate) fn spans(when: &[Span], elapsed_s: f64) -> String {
    let span = |&[start, end]: &Span| match duration(start) {
        // Late in a long run, both ends of a short span are said alike.
        from if from == duration(end) => format!("{} at {from}", duration(end - start)),
        from => format!("{from} to {}", duration(end)),
    };
    match when {
        [] => String::new(),
        _ if is_whole_run(when, elapsed_s) => "whole run".to_owned(),
        [only] => span(only),
        [first, second] => format!("{}, {}", span(first), span(second)),
        _ => format!("{}, {} in all", count(when.len() as u64, "spell"), duration(held_s(when))),
    }
}

pub(crate) fn is_whole_run(when: &[Span], elapsed_s: f64) -> bool {
    held_s(when) >= NEARLY_ALL * elapsed_s
}

fn held_s(when: &[Span]) -> f64 {
    when.iter().map(|[start, end]| end - start).sum()
}
