//! Everything around and over the panes.

pub(crate) mod header;
pub(crate) mod help;
pub(crate) mod input;
pub(crate) mod keys;
pub(crate) mod prompt;
pub(crate) mod quit;
pub(crate) mod status;
pub(crate) mod tabs;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect, Size};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph, Widget, Wrap};

use crate::theme::Theme;

const SMALLEST: Size = Size::new(80, 24);

pub(crate) fn fits(area: Rect) -> bool {
    area.width >= SMALLEST.width && area.height >= SMALLEST.height
}

pub(crate) fn draw_too_small(area: Rect, buffer: &mut Buffer, theme: &Theme) {
    let lines = vec![
        Line::styled("The terminal is too small", theme.heading),
        Line::raw(format!("It is {}, and whyslow needs {SMALLEST}.", area.as_size())),
        Line::styled("Enlarge it, or press q to quit.", theme.faint),
    ];
    let top = area.height.saturating_sub(4) / 2;
    let area = Rect { y: area.y + top, height: area.height - top, ..area };
    Paragraph::new(lines).centered().wrap(Wrap { trim: true }).render(area, buffer);
}

/// Clears and frames the middle of the screen, and returns the room inside, which is `inside` if that fits.
fn dialog(screen: Rect, buffer: &mut Buffer, theme: &Theme, [title, hint]: [&str; 2], inside: Size) -> Rect {
    let area = screen.centered(Constraint::Length(inside.width + 4), Constraint::Length(inside.height + 2));
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(theme.accent)
        .padding(Padding::horizontal(1))
        .title(Line::styled(format!(" {title} "), theme.heading))
        .title_bottom(Line::raw(format!(" {hint} ")).right_aligned());
    let inner = block.inner(area);
    buffer.set_style(screen, theme.faint);
    Clear.render(area, buffer);
    block.render(area, buffer);
    inner
}
