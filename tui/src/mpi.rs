//! The MPI view: sheets of the ranks, the hosts and the sampled messages.

mod matrix;
mod sheet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};
use whyslow_analysis::messages::Measure;
use whyslow_report::names::elide;

use crate::chrome::keys::key;
use crate::cursor::Cursor;
use crate::pane::{Gesture, KeyHelp, Pane, Reaction, Scene, SourceTarget};
use crate::plain::explain;
use sheet::{Sheet, Table};

const NOTE_ROWS: u16 = 3;
const LEAST_NAME_COLUMNS: usize = 24;
const GUTTER: usize = 2;

#[derive(Default)]
pub(crate) struct MpiPane {
    sheet: Sheet,
    measure: Measure,
    cursor: Cursor,
    /// The revision, the sheet and the filter that `table` was made for.
    made_for: Option<(u64, Sheet, String)>,
    table: Table,
}

impl MpiPane {
    fn refresh(&mut self, scene: &Scene) {
        let wanted = Some((scene.revision, self.sheet, scene.filter.to_owned()));
        if self.made_for != wanted {
            self.made_for = wanted;
            self.table = self.sheet.table(&scene.run.view);
            self.table.rows.retain(|row| scene.admits(&row.name));
        }
    }

    fn draw_table(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let Table { headings, rows } = &self.table;
        if rows.is_empty() {
            return explain(if scene.filter.is_empty() { "Nothing yet." } else { "No row matches." }, area, buffer);
        }
        let width = |text: &str| Span::raw(text).width();
        let widest = |column: usize| rows.iter().map(|row| width(&row.cells[column])).max().unwrap_or(0);
        let longest_name = rows.iter().map(|row| width(&row.name)).max().unwrap_or(0);
        // The last columns make way for the names.
        let mut room = usize::from(area.width).saturating_sub(1 + longest_name.min(LEAST_NAME_COLUMNS));
        let widths = headings.iter().enumerate().map(|(column, heading)| widest(column).max(width(heading)) + GUTTER);
        let widths: Vec<usize> =
            widths.take_while(|it| room.checked_sub(*it).map(|left| room = left).is_some()).collect();
        let name_width = longest_name.min(longest_name.min(LEAST_NAME_COLUMNS) + room);
        let text = |name: &str, cells: &mut dyn Iterator<Item = &str>| {
            let name = elide(name, name_width);
            let start = format!(" {name}{}", " ".repeat(name_width.saturating_sub(width(&name))));
            cells.zip(&widths).fold(start, |line, (cell, width)| format!("{line}{cell:>width$}"))
        };
        let [top, list] = Layout::vertical([1.into(), Constraint::Fill(1)]).areas(area);
        Line::styled(text("", &mut headings.iter().copied()), scene.theme.heading).render(top, buffer);
        for (index, line) in self.cursor.window(list, rows.len()).zip(list.rows()) {
            Line::raw(text(&rows[index].name, &mut rows[index].cells.iter().map(String::as_str))).render(line, buffer);
            if index == self.cursor.index() {
                scene.theme.select(line, buffer);
            }
        }
    }
}

impl Pane for MpiPane {
    fn keys(&self) -> &'static [KeyHelp] {
        const KEYS: &[KeyHelp] = &[
            key("←→", "sheet", "show the previous or the next sheet"),
            key("v", "measure", "fill the matrix with messages, bytes or waiting"),
            key("Enter", "source", "show the source of a call site"),
        ];
        KEYS
    }

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction> {
        self.refresh(scene);
        let sheets = Sheet::of(&scene.run.view);
        match gesture {
            Gesture::Left | Gesture::Right => {
                let at = sheets.iter().position(|sheet| *sheet == self.sheet).unwrap_or(0);
                let step = if gesture == Gesture::Right { 1 } else { sheets.len() - 1 };
                (self.sheet, self.cursor) = (sheets[(at + step) % sheets.len()], Cursor::default());
            }
            Gesture::Key('v') if !sheets.contains(&Sheet::Matrix) => {
                return Some(Reaction::Say("The matrix needs a search with --messages.".into()));
            }
            Gesture::Key('v') if self.sheet != Sheet::Matrix => self.sheet = Sheet::Matrix,
            Gesture::Key('v') => self.measure = Measure::ALL[(self.measure as usize + 1) % Measure::ALL.len()],
            Gesture::Enter | Gesture::Key('f') => {
                let otherwise = || Reaction::Say("Select a call site to see its source.".into());
                return Some(self.function(scene).map_or_else(otherwise, Reaction::ShowSource));
            }
            _ => _ = self.cursor.handle(gesture, self.table.rows.len()),
        }
        None
    }

    fn function(&mut self, scene: &Scene) -> Option<SourceTarget> {
        self.refresh(scene);
        self.table.rows.get(self.cursor.index())?.source.clone()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        self.refresh(scene);
        let (theme, view) = (scene.theme, &scene.run.view);
        let [strip, body, note] = Layout::vertical([1.into(), Constraint::Fill(1), NOTE_ROWS.into()]).areas(area);
        let label = |sheet: Sheet| match sheet.name() {
            name if sheet == self.sheet => Span::styled(format!("[{name}]"), theme.accent.patch(theme.heading)),
            name => Span::styled(format!(" {name} "), theme.faint),
        };
        Line::from_iter(Sheet::of(view).into_iter().map(label)).render(strip, buffer);
        match &view.messages {
            Some(messages) if self.sheet == Sheet::Matrix => matrix::draw(messages, self.measure, body, buffer, theme),
            _ => self.draw_table(body, buffer, scene),
        }
        let text = Paragraph::new(self.sheet.note(view)).style(theme.faint).wrap(Wrap { trim: true });
        text.render(note.inner(Margin::new(1, 0)), buffer);
    }
}
