//! The selection and the scrolling of a list whose entries take one row each.

use std::ops::Range;

use ratatui::layout::Rect;

use crate::pane::Gesture;

#[derive(Clone, Debug, Default)]
pub(crate) struct Cursor {
    index: usize,
    first_shown: usize,
    /// Where the list was last drawn.
    area: Rect,
}

impl Cursor {
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    pub(crate) fn select(&mut self, index: usize) {
        self.index = index;
    }

    /// Selects an entry that has moved. If it is now on the first page, that page is shown.
    pub(crate) fn follow(&mut self, index: usize) {
        if index != self.index && index < usize::from(self.area.height) {
            self.first_shown = 0;
        }
        self.index = index;
    }

    /// Returns whether the gesture was a move, or a click on an entry.
    pub(crate) fn handle(&mut self, gesture: Gesture, len: usize) -> bool {
        let page = usize::from(self.area.height).saturating_sub(1).max(1);
        let wanted = match gesture {
            Gesture::Up => self.index.saturating_sub(1),
            Gesture::Down => self.index.saturating_add(1),
            Gesture::PageUp => self.index.saturating_sub(page),
            Gesture::PageDown => self.index.saturating_add(page),
            Gesture::First => 0,
            Gesture::Last => len,
            Gesture::Click(at) if self.area.contains(at) => match self.first_shown + usize::from(at.y - self.area.y) {
                clicked if clicked < len => clicked,
                _ => return false,
            },
            _ => return false,
        };
        self.index = wanted.min(len.saturating_sub(1));
        true
    }

    /// The entries to draw in `area`, scrolled as little as keeps the selection in sight.
    pub(crate) fn window(&mut self, area: Rect, len: usize) -> Range<usize> {
        let rows = usize::from(area.height);
        self.area = area;
        self.index = self.index.min(len.saturating_sub(1));
        self.first_shown =
            self.first_shown.max((self.index + 1).saturating_sub(rows)).min(self.index).min(len.saturating_sub(rows));
        self.first_shown..len.min(self.first_shown + rows)
    }
}

#[cfg(test)]
mod tests {
    use ratatui::layout::Position;

    use super::*;

    #[test]
    fn the_selection_stays_in_sight_and_clicks_count_from_the_scrolled_top() {
        let (mut cursor, area) = (Cursor::default(), Rect::new(0, 3, 10, 5));
        cursor.handle(Gesture::Last, 20);
        assert_eq!(cursor.window(area, 20), 15..20);
        assert!(cursor.handle(Gesture::Click(Position::new(2, 4)), 20));
        assert_eq!(cursor.index(), 16);
        assert_eq!((cursor.window(area, 2), cursor.index()), (0..2, 1));
        assert!(!cursor.handle(Gesture::Click(Position::new(2, 6)), 2));
    }
}
