//! The keys of the whole UI, and the bar that shows the most useful.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::pane::KeyHelp;
use crate::theme::Theme;

pub(crate) const fn key(keys: &'static str, label: &'static str, meaning: &'static str) -> KeyHelp {
    KeyHelp { keys, label, meaning }
}

pub(super) const FILTER: KeyHelp = key("/", "filter", "filter this view; Esc clears the filter");

/// The bar always has room for these.
pub(super) const ESSENTIAL: &[KeyHelp] =
    &[key("?", "help", "this help"), key("q", "quit", "quit, after asking what becomes of a running job")];

pub(super) const MOVING: &[KeyHelp] = &[
    key("1-8 Tab", "view", "change view, as does a click on a tab"),
    key("↑↓←→ hjkl", "move", "move, as do the wheel and a click"),
    key("PgUp PgDn g G", "page", "a page up or down, the top, the bottom"),
];

pub(super) const REPORT: KeyHelp = key("w", "report", "write a report of what is known now");

pub(super) const STEERING: &[KeyHelp] = &[
    key("p", "pause", "pause or resume the search"),
    key("P", "pause job", "pause or resume the job"),
    key("n", "new phase", "start a new phase, in which everything is tested afresh"),
    key("t", "threshold", "change the smallest share that counts as a bottleneck"),
    key("b", "budget", "change the most that the search may cost the job"),
    key("A", "probe", "add a probe, starting from the selected function"),
    key("V", "read", "read a global variable now"),
];

pub(crate) fn draw(area: Rect, buffer: &mut Buffer, theme: &Theme, own: &[KeyHelp], can_steer: bool) {
    let essential = line(ESSENTIAL, theme);
    let mut room = usize::from(area.width).saturating_sub(essential.width());
    let steering = STEERING.iter().filter(|key| can_steer && own.iter().all(|own| own.keys != key.keys));
    let fitting = own.iter().chain([&FILTER]).chain(steering).chain([&REPORT]).filter(|key| {
        let left = room.checked_sub(line([*key], theme).width());
        left.map(|left| room = left).is_some()
    });
    line(fitting, theme).render(area, buffer);
    essential.right_aligned().render(area, buffer);
}

pub(super) fn line<'a>(keys: impl IntoIterator<Item = &'a KeyHelp>, theme: &Theme) -> Line<'static> {
    let spans = keys.into_iter().flat_map(|key| {
        let name = Span::styled(key.keys, theme.accent.patch(theme.heading));
        [Span::raw(" "), name, Span::raw(format!(" {} ", key.label))]
    });
    spans.collect()
}
