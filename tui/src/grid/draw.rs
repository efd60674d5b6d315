//! Draws the Grid: a line of choices, the table, and the selected cell over time.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_analysis::resources::{Node, Resource, Resources, Statistic};
use whyslow_metrics::{Axis, Cell, Metric};
use whyslow_report::names::elide;
use whyslow_report::words::{duration, percent};

use super::column::{Column, rate};
use super::outline::Row;
use super::{Action, GridPane, Shown, labels, probed};
use crate::chart::{Chart, sparkline};
use crate::pane::Scene;
use crate::plain::draw_rule;

const NAME_COLUMNS: [u16; 2] = [26, 48];
const VALUE_COLUMNS: u16 = 8;
const HISTOGRAM_COLUMNS: u16 = 13;
/// The least height at which the selected cell's histogram is shown.
const ROOMY: u16 = 16;

/// Where the table's columns go, counted from its left edge.
struct Columns<'a> {
    name_width: u16,
    width: u16,
    metrics: &'a [Column],
}

impl Columns<'_> {
    fn cells(&self, line: Rect) -> impl Iterator<Item = (Column, Rect)> {
        let cell = move |index: u16| Rect::new(line.x + self.name_width + index * self.width, line.y, self.width, 1);
        self.metrics.iter().copied().zip((0..).map(cell).map(move |cell| cell.intersection(line)))
    }
}

impl GridPane {
    pub(super) fn paint(&mut self, table: &Resources, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let detail_height = if area.height >= ROOMY { (area.height / 3).min(12) } else { 1 };
        let heights = [Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1), detail_height.into()];
        let [choices, headings, body, detail] = Layout::vertical(heights).areas(area);
        self.targets.clear();
        self.choices(table, choices, buffer, scene);
        if table.nodes().len() == 1 {
            let text = if scene.live { " Nothing has been measured yet." } else { " Nothing was measured." };
            return Line::styled(text, scene.theme.faint).render(body, buffer);
        }
        let metrics = Column::all(table, &scene.run.view);
        let columns = self.columns(&metrics, area.width, scene);
        self.headings(&columns, &metrics, headings, buffer, scene);
        let window = self.cursor.window(body, self.rows.len());
        for (index, line) in window.zip(body.rows()) {
            self.row(table, index, &columns, line, buffer, scene);
        }
        let whole_columns = columns.cells(body).map(|(metric, cell)| (Rect { height: body.height, ..cell }, metric));
        self.targets.extend(whole_columns.map(|(column, metric)| (column, Action::Select(Some(metric)))));
        if let Some(row) = self.rows.get(self.cursor.index()) {
            self.detail(table, &table.nodes()[row.node], detail, buffer, scene);
        }
    }

    /// As many as fit, scrolled as little as keeps the selected one in sight.
    fn columns<'a>(&mut self, metrics: &'a [Column], width: u16, scene: &Scene) -> Columns<'a> {
        let each = if self.shown == Shown::Histogram { HISTOGRAM_COLUMNS } else { VALUE_COLUMNS };
        let headings = metrics.iter().map(|metric| Line::raw(metric.heading(&scene.run.view)).width() as u16 + 2);
        let each = headings.fold(each, u16::max);
        let room = width.saturating_sub(1);
        let count = usize::from(room.saturating_sub(NAME_COLUMNS[0]) / each).clamp(1, metrics.len());
        let selected = metrics.iter().position(|metric| Some(*metric) == self.column).unwrap_or(0);
        self.first_column =
            self.first_column.clamp((selected + 1).saturating_sub(count), selected).min(metrics.len() - count);
        let name_width = room.saturating_sub(count as u16 * each).min(NAME_COLUMNS[1]);
        Columns { name_width, width: each, metrics: &metrics[self.first_column..][..count] }
    }

    fn choices(&mut self, table: &Resources, line: Rect, buffer: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let axis = |axis: Axis, name: &str| {
            let (text, style) = if axis == self.axis {
                (format!("[{name}]"), theme.heading)
            } else {
                (format!(" {name} "), theme.faint)
            };
            (Span::styled(text, style), Action::Show(axis))
        };
        let period = match table.period().phase() {
            Some(id) => format!("phase {} ({})", u64::from(id) + 1, duration(table.period().length_s())),
            None => "whole run".to_owned(),
        };
        let choices = [
            axis(Axis::Code, "code"),
            axis(Axis::Machine, "machine"),
            axis(Axis::Object, "objects"),
            (Span::styled(format!("   {}", self.shown.name()), theme.accent), Action::NextShown),
            (Span::styled(format!(", {period}"), theme.accent), Action::StepPhase(1)),
        ];
        let mut rest = line;
        for (text, action) in choices {
            let place = Rect { width: rest.width.min(text.width() as u16), ..rest };
            text.render(place, buffer);
            self.targets.push((place, action));
            rest = Rect { x: place.right(), width: rest.width - place.width, ..rest };
        }
        let unit = if self.shown == Shown::Histogram { "full bar: 1 thread or the peak" } else { "% of one thread" };
        let notes = [format!("{unit}; · unmeasured "), format!("{unit} ")];
        if let Some(note) = notes.into_iter().find(|note| note.len() <= rest.width.into()) {
            Line::styled(note, theme.faint).right_aligned().render(rest, buffer);
        }
    }

    fn headings(&mut self, columns: &Columns, all: &[Column], line: Rect, buffer: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let name = (None, Rect { width: columns.name_width, ..line });
        for (metric, place) in columns.cells(line).map(|(metric, place)| (Some(metric), place)).chain([name]) {
            let mark = match (self.sort.metric == metric, self.sort.reversed == metric.is_some()) {
                (false, _) => "",
                (true, false) => "↓",
                (true, true) => "↑",
            };
            let style =
                if self.column == metric { theme.heading.patch(theme.accent).underlined() } else { theme.heading };
            let text = match metric {
                Some(metric) => Line::from(Span::styled(format!("{mark}{}", metric.heading(&scene.run.view)), style))
                    .right_aligned(),
                None => Line::from_iter([Span::raw(" "), Span::styled(format!("resource{mark}"), style)]),
            };
            text.render(place, buffer);
            self.targets.push((place, Action::Sort(metric)));
        }
        if self.first_column > 0 {
            Line::styled("‹", theme.accent).right_aligned().render(name.1, buffer);
        }
        if self.first_column + columns.metrics.len() < all.len() {
            Line::styled("›", theme.accent).right_aligned().render(line, buffer);
        }
    }

    fn row(&self, table: &Resources, index: usize, columns: &Columns, line: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (theme, view) = (scene.theme, &scene.run.view);
        let Row { node, depth, is_open, .. } = self.rows[index];
        let node = &table.nodes()[node];
        let is_leaf = node.children.is_empty() && !matches!(node.resource, Resource::Function(_));
        let fold = match (depth, is_leaf, is_open) {
            (0, ..) => "",
            (_, true, _) => "  ",
            (_, false, true) => "▾ ",
            (_, false, false) => "▸ ",
        };
        let indent = format!(" {}{fold}", "  ".repeat(depth.saturating_sub(1)));
        let room = usize::from(columns.name_width).saturating_sub(indent.chars().count() + 1);
        let style = match node.resource {
            Resource::Job | Resource::Host(_) => theme.heading,
            _ if node.resource.is_remainder() => theme.faint,
            _ => Style::new(),
        };
        let name = Span::styled(elide(&labels::resource(&node.resource, view), room), style);
        let name_place = Rect { width: columns.name_width, ..line };
        Line::from_iter([Span::styled(indent, theme.faint), name]).render(name_place, buffer);
        let is_selected = index == self.cursor.index();
        if is_selected {
            buffer.set_style(name_place, theme.selected.not_dim());
        }
        if let Resource::Probed(place) = &node.resource
            && let Some(site) = place.find(view)
        {
            let rest = Rect { x: name_place.right(), ..line }.intersection(line);
            return probed::draw_row(site, table.period().extent(), rest, buffer, scene);
        }
        for (metric, place) in columns.cells(line) {
            let is_event = matches!(metric, Column::Event(_));
            let (text, is_faint) = match self.shown {
                Shown::Value(statistic) => match metric.value(table, view, node, statistic) {
                    Some(per_s) if is_event => (rate(per_s), per_s == 0.0),
                    threads => figure(threads),
                },
                Shown::Histogram => metric.history(table, view, node).map_or(figure(None), |cell| {
                    let (span, width) = (table.period().extent(), usize::from(columns.width - 1));
                    (sparkline(&cell.histogram, span, top(&cell).max(1.0), width), is_none(cell.maximum()))
                }),
            };
            // A dimmed colour is too dark to read.
            let style =
                if is_faint || node.resource.is_remainder() { theme.faint } else { style.patch(tint(metric, scene)) };
            Line::from(Span::styled(text, style)).right_aligned().render(place, buffer);
            if is_selected && self.column == Some(metric) {
                buffer.set_style(Rect { x: place.x + 1, ..place }.intersection(place), self.mark(scene));
            }
        }
    }

    /// Reversed bars would read upside down.
    fn mark(&self, scene: &Scene) -> Style {
        if self.shown == Shown::Histogram { Style::new().underlined() } else { scene.theme.selected.not_dim() }
    }

    fn detail(&self, table: &Resources, node: &Node, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (theme, view) = (scene.theme, &scene.run.view);
        if let Resource::Probed(place) = &node.resource
            && let Some(site) = place.find(view)
        {
            return probed::draw_detail(site, table.period().extent(), area, buffer, scene);
        }
        let metric = self.column.unwrap_or(Column::TOTAL);
        let [_, figures, chart] = Layout::vertical([1.into(), 1.into(), Constraint::Fill(1)]).areas(area);
        let meaning = format!(": {}", metric.meaning(view));
        let name =
            elide(&labels::resource(&node.resource, view), usize::from(area.width).saturating_sub(meaning.len() + 4));
        let named = vec![Span::styled(name, theme.heading), meaning.into()];
        draw_rule(named, Span::default(), theme.faint, area, buffer);
        if area.height == 1 {
            return;
        }

        let label: fn(f64) -> String = if matches!(metric, Column::Event(_)) { rate } else { percent };
        let said = |statistic| {
            let value = metric.value(table, view, node, statistic)?;
            Some(format!("{} {}", Shown::Value(statistic).name(), label(value)))
        };
        let sum = metric.sum(table, view, node).unwrap_or("not measured, which is not the same as zero".to_owned());
        let statistics = [Statistic::Mean, Statistic::Minimum, Statistic::Maximum, Statistic::Current];
        let parts: Vec<String> = [sum].into_iter().chain(statistics.into_iter().filter_map(said)).collect();
        Line::raw(format!("  {}", parts.join("   "))).render(figures, buffer);

        let chart = Rect { width: chart.width.saturating_sub(1), ..chart };
        match metric.history(table, view, node) {
            Some(cell) => Chart {
                histogram: &cell.histogram,
                span: table.period().extent(),
                top: top(&cell),
                label,
                threshold: None,
                phases: &view.phases,
                theme,
            }
            .render(chart, buffer),
            None if matches!(metric, Column::Event(_)) => {
                Line::styled("  No history: an event has one only for the whole job.", theme.faint)
                    .render(chart, buffer);
            }
            None if view.usage.cells().next().is_none() => {
                Line::styled("  No history: this run holds only means.", theme.faint).render(chart, buffer);
            }
            None => {
                Line::styled("  No history: it is kept only for the costliest resources and their costs.", theme.faint)
                    .render(chart, buffer)
            }
        }
    }
}

fn is_none(threads: Option<f64>) -> bool {
    threads.is_none_or(|threads| threads < 0.000_5)
}

/// In percent of one thread, and whether it is too little to draw the eye.
fn figure(threads: Option<f64>) -> (String, bool) {
    let text = match threads.map(|threads| threads * 100.0) {
        None => "·".to_owned(),
        Some(_) if is_none(threads) => "0".to_owned(),
        Some(percent @ ..9_999.95) => format!("{percent:.1}"),
        Some(percent @ ..9_999_999.0) => format!("{percent:.0}"),
        Some(_) => "?".to_owned(),
    };
    (text, threads.is_none_or(|threads| threads < 0.01))
}

/// A round number of threads for a full bar. A slight excess is noise, and does not double the scale.
fn top(cell: &Cell) -> f64 {
    let peak = cell.maximum().unwrap_or(0.0) * 0.95;
    [0.1, 0.25, 0.5].into_iter().find(|top| peak <= *top).unwrap_or(peak.ceil())
}

/// The colours of the Timeline.
fn tint(column: Column, scene: &Scene) -> Style {
    let Column::Time(metric) = column else { return scene.theme.accent };
    match metric {
        Metric::TotalTime => Style::new(),
        Metric::UserTime | Metric::AllocatorTime => scene.theme.computing,
        Metric::SystemTime | Metric::SmallIoTime | Metric::PagingTime => scene.theme.kernel,
        Metric::ProcessorWait | Metric::ThrottledTime => scene.theme.queued,
        _ => scene.theme.waiting,
    }
}
