//! The sampled messages of the selected lane's ranks, on the Timeline's axis.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use whyslow_consultant::{PairedMessage, Span};
use whyslow_metrics::Ranks;
use whyslow_report::words::{bytes, fine_duration};

use crate::theme::Theme;

/// A mark for each step in which the ranks sent or received, and the slowest of those messages in words.
pub(super) fn draw(
    sampled: &[PairedMessage],
    ranks: &Ranks,
    [start_s, end_s]: Span,
    [name, axis, busy, call]: [Rect; 4],
    buffer: &mut Buffer,
    theme: &Theme,
) {
    let mut steps = vec![[false; 2]; axis.width.into()];
    let mut shown = Vec::new();
    for message in sampled {
        for (end, (rank, at_s)) in [(message.from, message.sent_s), (message.to, message.received_s)].iter().enumerate()
        {
            let step = ((at_s - start_s) / (end_s - start_s) * f64::from(axis.width)) as usize;
            if let Some(ends) = steps.get_mut(step).filter(|_| ranks.contains(*rank) && *at_s >= start_s) {
                ends[end] = true;
                shown.push(message);
            }
        }
    }
    let mark = |ends: &[bool; 2]| match ends {
        [true, true] => '↕',
        [true, false] => '↑',
        [false, true] => '↓',
        [false, false] => ' ',
    };
    let latency_s = |message: &PairedMessage| message.received_s - message.sent_s;
    let slowest = shown.into_iter().max_by(|a, b| latency_s(a).total_cmp(&latency_s(b)));
    let said = slowest.map_or(" none sampled".to_owned(), |it| {
        format!(" ≤{} {}→{} {}", fine_duration(latency_s(it).max(0.0)), it.from, it.to, bytes(it.bytes as f64))
    });
    Line::styled(" ↑sent ↓received", theme.faint).render(name, buffer);
    Line::styled(steps.iter().map(mark).collect::<String>(), theme.mpi).render(axis, buffer);
    Line::styled(said, theme.faint).render(busy.union(call), buffer);
}
