//! One source file, with each line's costs in the margin.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::{LineCost, Threads, line_costs};
use whyslow_report::names::{elide, safe};
use whyslow_store::SourceNote;

use super::figure;
use super::text::Text;
use crate::cursor::Cursor;
use crate::pane::{Gesture, Scene};
use crate::plain::{draw_rule, draw_shifted, printable, sidestep};
use crate::theme::Theme;

const FIGURE_COLUMNS: usize = 8;
/// From this width, the time in calls is divided into computing and waiting too.
const WIDE: u16 = 110;
/// A line with less than this part of the costliest one's time is not worth a stop.
const COSTLY_PART: f64 = 0.02;
/// One with this part of the greatest own time stands out.
const HOT_PART: f64 = 0.5;

pub(super) struct Listing {
    pub(super) file: Arc<str>,
    text: Text,
    /// What the run said of the file when `text` was loaded.
    note: Option<SourceNote>,
    wants_old_lines: bool,
    costs: BTreeMap<u32, LineCost>,
    costed_for: Option<(u64, Threads)>,
    /// The lines that have text or a cost.
    numbers: Vec<u32>,
    cursor: Cursor,
    needs_centring: bool,
    shift: u16,
}

impl Listing {
    pub(super) fn open(file: Arc<str>, scene: &Scene) -> Self {
        Self {
            text: Text::load(&file, false, scene),
            note: scene.run.info.sources.get(&*file).cloned(),
            file,
            wants_old_lines: false,
            costs: BTreeMap::new(),
            costed_for: None,
            numbers: Vec::new(),
            cursor: Cursor::default(),
            needs_centring: false,
            shift: 0,
        }
    }

    pub(super) fn update(&mut self, threads: Threads, scene: &Scene) {
        if self.costed_for.replace((scene.revision, threads)) == Some((scene.revision, threads)) {
            return;
        }
        let note = scene.run.info.sources.get(&*self.file);
        if note != self.note.as_ref() {
            (self.note, self.text) = (note.cloned(), Text::load(&self.file, self.wants_old_lines, scene));
        }
        self.costs = line_costs(&scene.run.view, &self.file, threads);
        self.renumber();
    }

    fn renumber(&mut self) {
        let line = self.line();
        self.numbers =
            self.text.lines.keys().chain(self.costs.keys()).copied().collect::<BTreeSet<_>>().into_iter().collect();
        self.cursor.select(self.index_of(line.unwrap_or(0)));
    }

    fn line(&self) -> Option<u32> {
        self.numbers.get(self.cursor.index()).copied()
    }

    fn index_of(&self, line: u32) -> usize {
        self.numbers.partition_point(|number| *number < line)
    }

    pub(super) fn go_to(&mut self, line: u32) {
        self.cursor.select(self.index_of(line));
        self.needs_centring = true;
    }

    /// Says whether there are two versions to switch between.
    pub(super) fn switch_version(&mut self, scene: &Scene) -> bool {
        self.wants_old_lines = self.text.has_old_lines && !self.wants_old_lines;
        self.text = Text::load(&self.file, self.wants_old_lines, scene);
        self.renumber();
        self.needs_centring = true;
        self.text.has_old_lines
    }

    /// Goes round the file's costly lines, from the costliest down or else up.
    pub(super) fn go_to_next_costly(&mut self, downwards: bool) {
        let mut ranked: Vec<_> = self.costs.iter().map(|(line, cost)| (*line, cost.total_s())).collect();
        ranked.sort_by(|(_, a_s), (_, b_s)| b_s.total_cmp(a_s));
        let Some(&(_, greatest_s)) = ranked.first() else { return };
        ranked.retain(|(_, time_s)| *time_s >= COSTLY_PART * greatest_s);
        let step = if downwards { 1 } else { ranked.len() - 1 };
        let here = ranked.iter().position(|(line, _)| Some(*line) == self.line());
        self.go_to(ranked[here.map_or(0, |here| (here + step) % ranked.len())].0);
    }

    /// Says whether the gesture moved the cursor.
    pub(super) fn handle(&mut self, gesture: Gesture) -> bool {
        self.shift = sidestep(self.shift, gesture);
        self.cursor.handle(gesture, self.numbers.len())
    }

    pub(super) fn draw(&mut self, has_focus: bool, area: Rect, buffer: &mut Buffer, theme: &Theme) {
        let warning_rows = self.text.warning.is_some().into();
        let heights =
            [Constraint::Length(1), Constraint::Length(warning_rows), Constraint::Length(1), Constraint::Fill(1)];
        let [rule, warning, heading, body] = Layout::vertical(heights).areas(area);
        let path = elide(&self.text.path, usize::from(area.width).saturating_sub(16));
        let place = self.line().map(|line| format!(":{line}")).unwrap_or_default();
        draw_rule(vec![Span::styled(path, theme.heading), place.into()], Span::default(), theme.faint, rule, buffer);
        if let Some(text) = &self.text.warning {
            Line::styled(format!(" ! {}", safe(text)), theme.warning).render(warning, buffer);
        }
        let is_wide = area.width >= WIDE;
        let labels = if is_wide {
            " compute    wait  ↳comp.   ↳wait  ↳ in what the line calls"
        } else {
            " compute    wait  ↳calls"
        };
        Line::styled(labels, theme.faint).render(heading, buffer);

        let window = self.window(body);
        let digits = self.numbers.last().map_or(0, |last| last.to_string().len());
        let hot_s = HOT_PART * self.costs.values().map(|cost| cost.own.total_s()).fold(0.0, f64::max);
        let (mut code, mut margin_columns) = (Vec::new(), 0);
        for (row, index) in body.rows().zip(window) {
            let (number, is_selected) = (self.numbers[index], index == self.cursor.index());
            let cost = self.costs.get(&number).copied().unwrap_or_default();
            let is_hot = cost.own.total_s() > hot_s;
            let mut margin = Line::from(figures(cost, is_wide, theme));
            margin
                .push_span(Span::styled(format!("  {number:>digits$}"), if is_hot { theme.hot } else { theme.faint }));
            margin.push_span(if is_selected {
                Span::styled(" ▸ ", theme.accent)
            } else {
                Span::styled(" │ ", theme.faint)
            });
            margin_columns = margin.width() as u16;
            margin.render(row, buffer);
            let text = self
                .text
                .lines
                .get(&number)
                .map_or_else(|| Span::styled("…", theme.faint), |text| printable(text).into());
            code.push(Line::from(text).style(if is_hot { theme.heading } else { Style::new() }));
            if is_selected && has_focus {
                buffer.set_style(
                    Rect {
                        x: row.x.saturating_add(margin_columns),
                        width: row.width.saturating_sub(margin_columns),
                        ..row
                    },
                    theme.selected,
                );
            }
        }
        let [_, beside] = Layout::horizontal([Constraint::Length(margin_columns), Constraint::Fill(1)]).areas(body);
        draw_shifted(code, &mut self.shift, beside, buffer);
    }

    fn window(&mut self, body: Rect) -> Range<usize> {
        let (index, rows) = (self.cursor.index(), usize::from(body.height));
        if std::mem::take(&mut self.needs_centring) {
            // The cursor scrolls as little as it can, so it is led past both edges.
            for edge in [index + rows, index.saturating_sub(rows / 2)] {
                self.cursor.select(edge);
                self.cursor.window(body, self.numbers.len());
            }
            self.cursor.select(index);
        }
        self.cursor.window(body, self.numbers.len())
    }
}

fn figures(LineCost { own, in_calls }: LineCost, is_wide: bool, theme: &Theme) -> Vec<Span<'static>> {
    let mut times = vec![(own.computing_s, theme.computing), (own.waiting_s, theme.waiting)];
    if is_wide {
        times.extend([(in_calls.computing_s, theme.computing), (in_calls.waiting_s, theme.waiting)]);
    } else {
        times.push((in_calls.total_s(), Style::new()));
    }
    let cell = |(time_s, style): (f64, Style)| {
        Span::styled(format!("{:>FIGURE_COLUMNS$}", if time_s > 0.0 { figure(time_s) } else { String::new() }), style)
    };
    times.into_iter().map(cell).collect()
}
