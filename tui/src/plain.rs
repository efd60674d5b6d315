//! Draws text from files, and the sentences that stand in for it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};
use whyslow_report::names::safe;

use crate::pane::Gesture;

const TAB_COLUMNS: usize = 8;
/// How far one key scrolls sideways.
const SIDESTEP: u16 = 8;

/// Expands tabs, and spells out other control characters.
pub(crate) fn printable(line: &str) -> String {
    let mut pieces = line.split('\t').map(safe);
    let first = pieces.next().unwrap_or_default();
    pieces.fold(first, |text, piece| {
        let spaces = TAB_COLUMNS - Span::raw(&text).width() % TAB_COLUMNS;
        text + &" ".repeat(spaces) + &piece
    })
}

pub(crate) fn sidestep(shift: u16, gesture: Gesture) -> u16 {
    match gesture {
        Gesture::Left => shift.saturating_sub(SIDESTEP),
        Gesture::Right => shift.saturating_add(SIDESTEP),
        _ => shift,
    }
}

/// Draws as many of `lines` as fit, `shift` columns to the left. The shift is cut to what brings more into sight.
pub(crate) fn draw_shifted(lines: Vec<Line>, shift: &mut u16, area: Rect, buffer: &mut Buffer) {
    let hidden = lines.iter().map(Line::width).max().unwrap_or(0).saturating_sub(area.width.into());
    *shift = (*shift).min(hidden.try_into().unwrap_or(u16::MAX));
    Paragraph::new(lines).scroll((0, *shift)).render(area, buffer);
}

/// Says why there is nothing to show.
pub(crate) fn explain(text: &str, area: Rect, buffer: &mut Buffer) {
    let lines: Vec<Line> = text.lines().map(|line| safe(line).into()).collect();
    Paragraph::new(lines).wrap(Wrap { trim: true }).render(area.inner(Margin::new(2, 1)), buffer);
}

/// A rule across the first row of `area`, with any title at its left and a remark at its right if there is room.
pub(crate) fn draw_rule(title: Vec<Span>, remark: Span, faint: Style, area: Rect, buffer: &mut Buffer) {
    let gap = Span::raw(if title.is_empty() { "" } else { " " });
    let mut line = Line::from_iter([Span::styled("─", faint), gap.clone()].into_iter().chain(title).chain([gap]));
    let room = usize::from(area.width).saturating_sub(line.width());
    match room.checked_sub(remark.width() + 3).filter(|_| remark.width() > 0) {
        Some(rule) => line.extend([Span::styled("─".repeat(rule) + " ", faint), remark, Span::styled(" ─", faint)]),
        None => line.push_span(Span::styled("─".repeat(room), faint)),
    }
    line.render(area, buffer);
}
