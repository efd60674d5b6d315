//! The Source view: the functions, and beneath them the selected one's file.

mod listing;
mod table;
mod text;

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::{FunctionTable, FunctionTimes, Threads};
use whyslow_metrics::Function;
use whyslow_report::names::{self, base_name};
use whyslow_report::words::{duration, percent};

use self::listing::Listing;
use self::table::{Column, Columns, HEADING_ROWS};
use crate::chrome::keys::key;
use crate::cursor::Cursor;
use crate::pane::{Gesture, KeyHelp, Pane, Reaction, Scene, SourceTarget};
use crate::plain::{draw_rule, explain};

/// A part of the time that is too small to need a caveat.
const NEGLIGIBLE: f64 = 0.02;

#[derive(Default)]
pub(crate) struct SourcePane {
    threads: Threads,
    table: FunctionTable,
    table_for: Option<(u64, Threads)>,
    longest_name: usize,
    sorted_by: Column,
    /// Indices into the table, filtered and in order.
    rows: Vec<usize>,
    rows_for: Option<(Column, String)>,
    columns: Columns,
    cursor: Cursor,
    /// The function that the user chose. Until then the selection stays on the top row.
    chosen: Option<Arc<Function>>,
    /// The function that `listing` was opened for.
    listed: Option<Arc<Function>>,
    listing: Option<Listing>,
    is_in_listing: bool,
    /// A function that another view asked for, and that has no row.
    absent: Option<String>,
}

impl SourcePane {
    pub(crate) fn show(&mut self, target: SourceTarget, scene: &Scene) {
        let is_target = |function: &&Arc<Function>| {
            function.name == target.function && target.module.as_ref().is_none_or(|module| *module == function.module)
        };
        let before = self.threads;
        self.chosen = [before, Threads::All].into_iter().find_map(|threads| {
            self.threads = threads;
            self.update(scene);
            self.table.functions.iter().map(|row| &row.function).find(is_target).cloned()
        });
        if self.chosen.is_none() {
            (self.threads, self.is_in_listing, self.absent) = (before, false, Some(target.function));
            return;
        }
        self.absent = None;
        self.arrange(self.chosen.clone(), scene);
        self.listed = None;
        self.update(scene);
        self.is_in_listing = self.listing.is_some();
        if let (Some(listing), Some(line)) = (&mut self.listing, target.line) {
            listing.go_to(line);
        }
    }

    fn update(&mut self, scene: &Scene) {
        let is_refiltered = self.rows_for.as_ref().is_none_or(|(_, filter)| filter != scene.filter);
        if self.table_for.replace((scene.revision, self.threads)) != Some((scene.revision, self.threads)) {
            self.table = FunctionTable::new(&scene.run.view, self.threads);
            let widths = self.table.functions.iter().map(|row| Span::raw(names::function(&row.function.name)).width());
            (self.longest_name, self.rows_for) = (widths.max().unwrap_or(0), None);
        }
        if is_refiltered || self.rows_for.as_ref().is_none_or(|(column, _)| *column != self.sorted_by) {
            self.arrange(self.chosen.clone().filter(|_| !is_refiltered), scene);
        }
        let selected =
            self.selected().map(|row| (Arc::clone(&row.function), self.sorted_by.costliest_line(row).cloned()));
        let Some((function, Some((file, line)))) = selected else {
            (self.listing, self.listed, self.is_in_listing) = (None, None, false);
            return;
        };
        let is_new = self.listed.replace(Arc::clone(&function)) != Some(function);
        self.listing.take_if(|listing| is_new && listing.file != file);
        let listing = self.listing.get_or_insert_with(|| Listing::open(file, scene));
        listing.update(self.threads, scene);
        if is_new {
            listing.go_to(line);
        }
    }

    /// `kept` has a row whatever the filter says.
    fn arrange(&mut self, kept: Option<Arc<Function>>, scene: &Scene) {
        let functions = &self.table.functions;
        let is_shown = |row: &FunctionTimes| {
            let file = self.sorted_by.costliest_line(row).map_or("", |(file, _)| base_name(file));
            kept.as_ref() == Some(&row.function) || scene.admits(&row.function.name) || scene.admits(file)
        };
        self.rows = (0..functions.len()).filter(|index| is_shown(&functions[*index])).collect();
        self.rows.sort_by(|a, b| self.sorted_by.order(&functions[*a], &functions[*b]));
        self.rows_for = Some((self.sorted_by, scene.filter.to_owned()));
        let chosen = self.rows.iter().position(|index| self.chosen.as_ref() == Some(&functions[*index].function));
        self.cursor.select(chosen.unwrap_or(0));
        self.chosen.take_if(|_| chosen.is_none());
    }

    fn selected(&self) -> Option<&FunctionTimes> {
        self.table.functions.get(*self.rows.get(self.cursor.index())?)
    }

    fn choose(&mut self, is_in_listing: bool) {
        self.chosen = self.selected().map(|row| Arc::clone(&row.function));
        self.is_in_listing = is_in_listing && self.listing.is_some();
    }

    fn sort_by(&mut self, column: Column) {
        self.sorted_by = column;
        self.chosen.take_if(|_| !self.is_in_listing);
    }

    /// What the table leaves out.
    fn caveat(&self) -> String {
        let FunctionTable { total_s, unplaced_s, queued_s, pooled_s, threads, .. } = self.table;
        let parts = [
            (queued_s, "awaits a processor"),
            (unplaced_s - queued_s, "in no function"),
            (if threads > 1 { pooled_s } else { 0.0 }, "pooled (totals only)"),
        ];
        let large = parts.into_iter().filter(|(time_s, _)| *time_s > NEGLIGIBLE * total_s);
        let clauses: Vec<_> = large.map(|(time_s, clause)| format!("{} {clause}", percent(time_s / total_s))).collect();
        // With every clause, 80 columns have no room for more words.
        clauses.join("; ").replacen("% ", "% of time ", usize::from(clauses.len() < parts.len()))
    }

    fn why_no_listing(&self) -> Option<(String, String)> {
        if let Some(name) = &self.absent {
            return Some((names::function(name), "The run's profile holds no time in this function.".into()));
        }
        let function = &self.selected().filter(|_| self.listing.is_none())?.function;
        let lack = if function.is_named() { "no line information for this function" } else { "no symbols here" };
        let text = format!(
            "{} has {lack}.\n\nBuild it with -g (in Cargo, debug = \"line-tables-only\") and do not strip it, or install \
             its debug package. Then run it again.",
            base_name(&function.module)
        );
        Some((names::function(&function.name), text))
    }
}

impl Pane for SourcePane {
    fn keys(&self) -> &'static [KeyHelp] {
        const COSTLY: KeyHelp = key("] [", "costly line", "go to the file's next or previous line by cost");
        const SORT: KeyHelp = key("s", "sort", "sort by the next column");
        const MEASURE: KeyHelp = key("i", "inclusive", "switch between own time and time with all that is called");
        const IDLE: KeyHelp = key("a", "all threads", "count the waiting of idle threads too, or not");
        const IN_TABLE: &[KeyHelp] = &[key("Enter", "file", "move into the file"), COSTLY, SORT, MEASURE, IDLE];
        const IN_LISTING: &[KeyHelp] = &[
            key("Esc", "functions", "move back to the functions"),
            COSTLY,
            key("←→", "sideways", "scroll long lines"),
            SORT,
            MEASURE,
            IDLE,
        ];
        if self.is_in_listing { IN_LISTING } else { IN_TABLE }
    }

    fn function(&mut self, scene: &Scene) -> Option<SourceTarget> {
        self.update(scene);
        let Function { name, module, .. } = &*self.selected()?.function;
        Some(SourceTarget { function: name.clone(), module: Some(module.clone()), line: None })
    }

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction> {
        self.absent = None;
        self.update(scene);
        let say = |text: &str| Some(Reaction::Say(text.into()));
        match gesture {
            Gesture::Enter => self.choose(!self.is_in_listing),
            Gesture::Back => self.is_in_listing = false,
            Gesture::Key('s') => self.sort_by(self.sorted_by.next(&self.table)),
            Gesture::Key('i') => self.sort_by(self.sorted_by.other_measure()),
            Gesture::Key('a') if self.threads == Threads::Working => {
                self.threads = Threads::All;
                return say("Counting every thread, even those that only wait.");
            }
            Gesture::Key('a') => {
                self.threads = Threads::Working;
                return say("Leaving out the waiting of idle threads.");
            }
            Gesture::Key(key @ ('[' | ']')) => {
                self.listing.as_mut()?.go_to_next_costly(key == ']');
                self.choose(true);
            }
            Gesture::Key('e') if !self.listing.as_mut()?.switch_version(scene) => {
                return say("The run holds no other version of this file.");
            }
            Gesture::Click(at) => {
                if let Some(column) = self.columns.at(at) {
                    self.sort_by(column);
                } else if self.cursor.handle(gesture, self.rows.len()) {
                    self.choose(false);
                } else if self.listing.as_mut()?.handle(gesture) {
                    self.choose(true);
                }
            }
            _ if self.is_in_listing || matches!(gesture, Gesture::Left | Gesture::Right) => {
                self.listing.as_mut()?.handle(gesture);
            }
            _ if self.cursor.handle(gesture, self.rows.len()) => self.choose(false),
            _ => {}
        }
        None
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        self.update(scene);
        if self.rows.is_empty() {
            return explain(why_no_functions(&self.table, scene), area, buffer);
        }
        let (theme, caveat) = (scene.theme, self.caveat());
        let rows = (area.height / 4).max(1).min(self.rows.len().try_into().unwrap_or(u16::MAX));
        let has_note = !caveat.is_empty() || self.rows.len() > rows.into();
        let heights = [HEADING_ROWS, rows, has_note.into()].map(Constraint::Length);
        let [heading, list, note, below] =
            Layout::vertical(heights.into_iter().chain([Constraint::Fill(1)])).areas(area);
        self.columns = Columns::new(&self.table, self.sorted_by, self.longest_name, heading);
        self.columns.draw_heading(self.table.threads, buffer, theme);
        let window = self.cursor.window(list, self.rows.len());
        let more = Some(self.rows.len() - window.end).filter(|more| *more > 0).map(|more| format!("↓ {more} more  "));
        Line::styled(format!(" {}{caveat}", more.unwrap_or_default()), theme.faint).render(note, buffer);
        for (row, index) in list.rows().zip(window) {
            let is_selected = index == self.cursor.index() && self.absent.is_none();
            let mut line = self.columns.row(&self.table.functions[self.rows[index]], is_selected, theme);
            if let Some(name) = line.spans.first_mut().filter(|_| is_selected) {
                name.style = if self.is_in_listing { theme.accent } else { theme.selected };
            }
            line.render(row, buffer);
        }
        if let Some((title, text)) = self.why_no_listing() {
            draw_rule(vec![Span::styled(title, theme.heading)], Span::default(), theme.faint, below, buffer);
            explain(&text, below, buffer);
        } else if let Some(listing) = &mut self.listing {
            listing.draw(self.is_in_listing, below, buffer, theme);
        }
    }
}

fn why_no_functions(table: &FunctionTable, scene: &Scene) -> &'static str {
    if !table.functions.is_empty() {
        "No function or file matches the filter."
    } else if scene.live {
        "No function has been sampled yet. The search takes stacks once it knows what kind of time to look for."
    } else {
        "No time was placed in the job's own functions. The notes under Findings say what could not be seen."
    }
}

/// A time in at most seven columns, such as "4.5 s" or "2m30s".
fn figure(time_s: f64) -> String {
    match duration(time_s) {
        _ if time_s > 0.0 && time_s < 0.001 => "<1 ms".into(),
        text if text.len() < 8 => text,
        text if text.starts_with(char::is_numeric) => text.replace(' ', "").replace("days", "d").replace("min", "m"),
        _ => "?".into(),
    }
}
