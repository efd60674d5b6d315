//! The help: every key, and the symbols of the tree.

use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::input::Input;
use super::keys::{ESSENTIAL, FILTER, MOVING, REPORT, STEERING};
use super::tabs::Tab;
use crate::pane::{Gesture, KeyHelp};
use crate::search::Mark;
use crate::theme::Theme;

const WIDTH: u16 = 76;
const KEY_COLUMNS: usize = 13;
const PAGE: u16 = 16;

#[derive(Default)]
pub(crate) struct Help {
    first_shown: u16,
}

impl Help {
    /// Returns whether the input was for scrolling. Any other closes the help.
    pub(crate) fn scroll(&mut self, input: Input) -> bool {
        self.first_shown = match input.gesture() {
            Some(Gesture::Up) => self.first_shown.saturating_sub(1),
            Some(Gesture::Down) => self.first_shown.saturating_add(1),
            Some(Gesture::PageUp) => self.first_shown.saturating_sub(PAGE),
            Some(Gesture::PageDown) => self.first_shown.saturating_add(PAGE),
            Some(Gesture::First) => 0,
            Some(Gesture::Last) => u16::MAX,
            _ => return false,
        };
        true
    }

    pub(crate) fn draw(&mut self, screen: Rect, buffer: &mut Buffer, theme: &Theme, tab: Tab, own: &[KeyHelp]) {
        let lines = lines(theme, tab, own);
        let height = lines.len() as u16;
        let hidden = (height + 2).saturating_sub(screen.height);
        self.first_shown = self.first_shown.min(hidden);
        let hint = match hidden {
            0 => "Esc closes",
            _ if self.first_shown < hidden => "↓ more · Esc closes",
            _ => "↑ more · Esc closes",
        };
        let inside = super::dialog(screen, buffer, theme, ["Help", hint], Size::new(WIDTH, height));
        Paragraph::new(lines).scroll((self.first_shown, 0)).render(inside, buffer);
    }
}

fn lines(theme: &Theme, tab: Tab, own: &[KeyHelp]) -> Vec<Line<'static>> {
    let entry = |name: &str, style, meaning: &'static str| {
        Line::from(vec![Span::styled(format!("{name:>KEY_COLUMNS$}  "), style), Span::raw(meaning)])
    };
    let keys = |groups: &[&[KeyHelp]]| -> Vec<Line> {
        groups.concat().iter().map(|key| entry(key.keys, theme.accent.patch(theme.heading), key.meaning)).collect()
    };
    let marks = Mark::ALL.iter().filter(|_| tab == Tab::Search);
    let sections = [
        (tab.name(), keys(&[own])),
        ("Every view", keys(&[MOVING, &[FILTER, REPORT], ESSENTIAL])),
        ("Steering a live search", keys(&[STEERING])),
        ("The tree", marks.map(|mark| entry(mark.symbol(), theme.mark(*mark), mark.meaning())).collect()),
    ];
    let sections = sections.into_iter().filter(|(_, entries)| !entries.is_empty());
    let headed = |(title, entries)| [vec![Line::default(), Line::styled(title, theme.heading)], entries].concat();
    sections.flat_map(headed).skip(1).collect()
}
