//! The table of functions: its columns, its order and its drawing.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::{Cost, FunctionTable, FunctionTimes, Times};
use whyslow_report::names::{self, base_name, elide};
use whyslow_report::words::count;

use super::figure;
use crate::theme::Theme;

pub(super) const HEADING_ROWS: u16 = 2;
const FIGURE_COLUMNS: usize = 8;
const TOTAL_COLUMNS: usize = 11;
/// From this width, the spreads of both measures are shown.
const WIDE: u16 = 124;
const BAR_COLUMNS: RangeInclusive<usize> = 6..=24;
const PLACE_COLUMNS: usize = 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Measure {
    #[default]
    Exclusive,
    Inclusive,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Statistic {
    #[default]
    Total,
    Mean,
    Deviation,
    Minimum,
    Maximum,
    Name,
}

const SPREAD: [Statistic; 4] = [Statistic::Mean, Statistic::Deviation, Statistic::Minimum, Statistic::Maximum];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Column(Measure, Statistic);

impl Column {
    pub(super) fn other_measure(self) -> Self {
        Self(if self.0 == Measure::Exclusive { Measure::Inclusive } else { Measure::Exclusive }, self.1)
    }

    pub(super) fn next(self, table: &FunctionTable) -> Self {
        let statistic = match self.1 {
            Statistic::Total if table.threads > 1 => Statistic::Mean,
            Statistic::Mean => Statistic::Deviation,
            Statistic::Deviation => Statistic::Minimum,
            Statistic::Minimum => Statistic::Maximum,
            Statistic::Total | Statistic::Maximum => Statistic::Name,
            Statistic::Name => Statistic::Total,
        };
        Self(self.0, statistic)
    }

    pub(super) fn order(self, a: &FunctionTimes, b: &FunctionTimes) -> Ordering {
        let value_s = |function| self.value_s(function).unwrap_or(-1.0);
        if self.1 == Statistic::Name { a.function.cmp(&b.function) } else { value_s(b).total_cmp(&value_s(a)) }
    }

    /// By this column's measure, unless the function has no such time.
    pub(super) fn costliest_line(self, function: &FunctionTimes) -> Option<&(Arc<str>, u32)> {
        self.times(function).costliest_line.as_ref().or(function.inclusive.costliest_line.as_ref())
    }

    fn times(self, function: &FunctionTimes) -> &Times {
        if self.0 == Measure::Exclusive { &function.exclusive } else { &function.inclusive }
    }

    fn value_s(self, function: &FunctionTimes) -> Option<f64> {
        let Times { cost, spread, .. } = *self.times(function);
        match self.1 {
            Statistic::Total => Some(cost.total_s()).filter(|total_s| *total_s > 0.0),
            Statistic::Mean => Some(spread?.mean_s),
            Statistic::Deviation => Some(spread?.deviation_s),
            Statistic::Minimum => Some(spread?.minimum_s),
            Statistic::Maximum => Some(spread?.maximum_s),
            Statistic::Name => None,
        }
    }

    fn label(self) -> &'static str {
        match self.1 {
            Statistic::Total if self.0 == Measure::Exclusive => "Exclusive",
            Statistic::Total => "Inclusive",
            Statistic::Mean => "mean",
            Statistic::Deviation => "dev",
            Statistic::Minimum => "min",
            Statistic::Maximum => "max",
            Statistic::Name => "Function",
        }
    }

    fn width(self) -> usize {
        if self.1 == Statistic::Total { TOTAL_COLUMNS } else { FIGURE_COLUMNS }
    }
}

/// How the table is laid out in some width.
#[derive(Default)]
pub(super) struct Columns {
    sorted_by: Column,
    figures: Vec<Column>,
    name: usize,
    place: usize,
    bar: usize,
    /// The time that fills a bar.
    full_s: f64,
    heading: Rect,
}

impl Columns {
    pub(super) fn new(table: &FunctionTable, sorted_by: Column, longest_name: usize, heading: Rect) -> Self {
        let measures = [Measure::Exclusive, Measure::Inclusive];
        let spread =
            measures.into_iter().filter(|of| table.threads > 1 && (heading.width >= WIDE || *of == sorted_by.0));
        let mut figures = measures.map(|of| Column(of, Statistic::Total)).to_vec();
        figures.extend(spread.flat_map(|of| SPREAD.map(|statistic| Column(of, statistic))));
        let taken = 2 + figures.iter().map(|column| column.width()).sum::<usize>();
        let room = usize::from(heading.width).saturating_sub(taken);
        let name = longest_name.max(" Function".len()).min(room.saturating_sub(*BAR_COLUMNS.start()));
        let place = if room - name > PLACE_COLUMNS + BAR_COLUMNS.start() { PLACE_COLUMNS } else { 0 };
        let bar = (room - name - place).min(*BAR_COLUMNS.end());
        let full_s = table.functions.iter().map(|row| sorted_by.times(row).cost.total_s()).fold(0.0, f64::max);
        Self { sorted_by, figures, name, place, bar, full_s, heading }
    }

    /// The column whose heading is there.
    pub(super) fn at(&self, position: Position) -> Option<Column> {
        let column = self.heading.contains(position).then(|| usize::from(position.x - self.heading.x))?;
        let Some(mut past) = column.checked_sub(self.before_figures()) else {
            return Some(Column(self.sorted_by.0, Statistic::Name));
        };
        self.figures.iter().copied().find(|column| past.checked_sub(column.width()).map(|rest| past = rest).is_none())
    }

    fn before_figures(&self) -> usize {
        1 + self.name + self.place + self.bar
    }

    pub(super) fn draw_heading(&self, threads: usize, buffer: &mut Buffer, theme: &Theme) {
        let mut groups = Line::from(vec![Span::raw(" ")]);
        if self.bar > 0 {
            let key = [
                ("█", theme.computing),
                (" computing  ", theme.faint),
                ("░", theme.waiting),
                (" waiting", theme.faint),
            ];
            groups.extend(key.map(|(text, style)| Span::styled(text, style)));
        }
        groups.push_span(" ".repeat((self.before_figures() + 2 * TOTAL_COLUMNS).saturating_sub(groups.width())));
        for Column(measure, _) in self.figures.iter().filter(|column| column.1 == Statistic::Mean) {
            let measure = Column(*measure, Statistic::Total).label().to_lowercase();
            let label = format!(" {measure}, {} ", count(threads as u64, "thread"));
            groups.push_span(Span::styled(format!("  {label:─^0$}", SPREAD.len() * FIGURE_COLUMNS - 2), theme.faint));
        }
        let label = |column: Column| match column == self.sorted_by {
            true => (format!("▾{}", column.label()), theme.heading.patch(theme.accent)),
            false => (format!(" {}", column.label()), theme.heading),
        };
        let (name, style) = label(Column(self.sorted_by.0, Statistic::Name));
        let mut labels = Line::from(Span::styled(padded(name, self.before_figures()), style));
        for column in &self.figures {
            let (text, style) = label(*column);
            labels.push_span(Span::styled(format!("{text:>0$}", column.width()), style));
        }
        self.heading.rows().zip([groups, labels]).for_each(|(row, line)| line.render(row, buffer));
    }

    pub(super) fn row(&self, row: &FunctionTimes, is_selected: bool, theme: &Theme) -> Line<'static> {
        let name = padded(elide(&names::function(&row.function.name), self.name), self.name);
        let mut line = Line::from(format!("{}{name}", if is_selected { '▸' } else { ' ' }));
        if self.place > 0 {
            let place = match self.sorted_by.costliest_line(row) {
                Some((file, line)) => format!("{}:{line}", base_name(file)),
                None => base_name(&row.function.module).to_owned(),
            };
            line.push_span(Span::styled(
                padded(format!("  {}", elide(&place, self.place - 2)), self.place),
                theme.faint,
            ));
        }
        line.extend(self.bar(self.sorted_by.times(row).cost, theme));
        for column in &self.figures {
            let style =
                if column.1 == Statistic::Total && column.0 == self.sorted_by.0 { theme.heading } else { Style::new() };
            let text = column.value_s(row).map_or_else(|| "·".to_owned(), figure);
            line.push_span(Span::styled(format!("{text:>0$}", column.width()), style));
        }
        line
    }

    fn bar(&self, cost: Cost, theme: &Theme) -> Vec<Span<'static>> {
        let Some(room) = self.bar.checked_sub(1) else { return Vec::new() };
        let cells = |time_s: f64| ((time_s / self.full_s * room as f64).round() as usize).min(room);
        let (computing, whole) = (cells(cost.computing_s), cells(cost.total_s()));
        vec![
            Span::raw(" "),
            Span::styled("█".repeat(computing), theme.computing),
            Span::styled("░".repeat(whole - computing), theme.waiting),
            Span::raw(" ".repeat(room - whole)),
        ]
    }
}

fn padded(text: String, columns: usize) -> String {
    let spaces = columns.saturating_sub(Span::raw(&text).width());
    text + &" ".repeat(spaces)
}
