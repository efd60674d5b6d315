//! A contract's actions, on the Timeline's axis.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use whyslow_consultant::Span;
use whyslow_report::contract;
use whyslow_report::words::duration;
use whyslow_store::ActionRecord;

use crate::theme::Theme;

/// A mark for each, and below them the last that is in sight, in words.
pub(super) fn draw(
    actions: &[ActionRecord],
    [start_s, end_s]: Span,
    [name, axis, words]: [Rect; 3],
    buffer: &mut Buffer,
    theme: &Theme,
) {
    let shown = Vec::from_iter(actions.iter().filter(|action| (start_s..=end_s).contains(&action.at_s)));
    let last_step = usize::from(axis.width).saturating_sub(1);
    let mut marks = vec![' '; last_step + 1];
    for action in &shown {
        let step = ((action.at_s - start_s) / (end_s - start_s) * f64::from(axis.width)) as usize;
        marks[step.min(last_step)] = if action.failed { '×' } else { '◆' };
    }
    let said = shown
        .last()
        .map_or(" none in this span".into(), |last| format!(" at {}: {}", duration(last.at_s), contract::action(last)));
    Line::styled(" contract acts", theme.faint).render(name, buffer);
    Line::styled(String::from_iter(marks), theme.accent).render(axis, buffer);
    Line::styled(said, theme.faint).render(words, buffer);
}
