//! Draws the rows of the tree, and the legend above them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_consultant::{ExperimentView, Finding};
use whyslow_report::search::{Key, Mark, Row, row_label};
use whyslow_report::words::percent;

use super::Shown;
use crate::theme::Theme;

/// Deeper rows are indented no further.
const MOST_GUIDES: usize = 10;
const VALUE_COLUMNS: usize = 5;

pub(super) fn draw_legend(area: Rect, buffer: &mut Buffer, shown: &Shown) {
    let theme = shown.scene.theme;
    let marks = shown.tree.marks.iter().filter(|mark| **mark != Mark::Measuring || shown.is_measuring());
    let legend = |gap: &str| -> Line {
        let entry = |mark: &Mark| {
            let name = Span::styled(format!("{}{gap}", mark.name()), theme.faint);
            [Span::styled(format!(" {}", mark.symbol()), theme.mark(*mark)), Span::raw(gap.to_owned()), name]
        };
        marks.clone().flat_map(entry).collect()
    };
    let (roomy, width) = (legend(" "), usize::from(area.width));
    let has_phases = shown.playback.is_none() && shown.scene.run.view.phases.len() > 1;
    let heading = Span::styled(if has_phases { "latest share " } else { "share of time " }, theme.faint);
    if roomy.width() + heading.width() < width && !shown.tree.nodes.is_empty() {
        heading.into_right_aligned_line().render(area, buffer);
    }
    let fitting = if roomy.width() <= width { roomy } else { legend("") };
    fitting.render(area, buffer);
}

pub(super) fn draw(area: Rect, buffer: &mut Buffer, shown: &Shown, row: &Row, is_selected: bool) {
    let (theme, experiment) = (shown.scene.theme, &shown.experiments[row.node]);
    let mark = Mark::of(experiment);
    let finding = shown.finding(row);

    let mut figures = Line::from_iter(finding.map(|finding| Span::styled(tag(finding), theme.mark(Mark::Finding))));
    let is_measured = shown.is_measuring() && shown.members(row).any(|member| member.instrumented);
    let measuring = if is_measured { Mark::Measuring.symbol() } else { " " };
    figures.push_span(Span::styled(format!(" {measuring} "), theme.mark(Mark::Measuring)));
    let cells = if area.width < 100 { 10 } else { 20 };
    let gauge = match row.key {
        Key::Rejected(_) => Vec::new(),
        _ => gauge(mean(shown.members(row)), experiment.threshold, cells, mark, theme),
    };
    // A row with no gauge may run on into its place.
    let label_end = usize::from(area.width).saturating_sub(match row.key {
        Key::Rejected(_) => 1,
        _ => figures.width() + cells + 1 + VALUE_COLUMNS + 2,
    });
    if !gauge.is_empty() {
        figures.extend(gauge);
        figures.right_aligned().render(area, buffer);
    }

    let mut line = Line::from(vec![
        Span::raw(if is_selected { "›" } else { " " }),
        Span::styled(guides(row), theme.faint),
        Span::styled(mark.symbol(), theme.mark(mark)),
        Span::raw(" "),
    ]);
    let fold = match row.is_open {
        Some(false) => " ▸",
        Some(true) if !row.members.is_empty() => " ▾",
        _ => "",
    };
    let style = match mark {
        _ if finding.is_some() => theme.heading,
        Mark::False | Mark::Unmeasurable | Mark::Pruned => theme.faint,
        _ => Style::new(),
    };
    let room = label_end.saturating_sub(line.width() + fold.chars().count());
    let text = row_label(row, shown.tree, shown.experiments, &shown.scene.run.view.lanes, room);
    line.extend([Span::styled(text, style), Span::styled(fold, theme.accent)]);
    line.render(area, buffer);
    if is_selected {
        // Reversed, a gauge would read as its opposite.
        theme.select(Rect { width: area.width.saturating_sub((cells + VALUE_COLUMNS + 3) as u16), ..area }, buffer);
    }
}

fn tag(finding: &Finding) -> String {
    let worth = match finding.gain {
        _ if finding.harmless => "harmless".to_owned(),
        gain @ 0.005.. if finding.cycle.is_empty() => format!("saves {}", percent(gain)),
        _ => Mark::Finding.name().to_owned(),
    };
    format!("{} {worth}", Mark::Finding.symbol())
}

fn guides(row: &Row) -> String {
    let guide = |level: usize| match (level, (row.continues >> level) & 1 == 1) {
        (0, true) => "├ ",
        (0, false) => "└ ",
        (_, true) => "│ ",
        (_, false) => "  ",
    };
    (0..row.depth.min(MOST_GUIDES)).rev().map(guide).collect()
}

fn mean<'a>(experiments: impl Iterator<Item = &'a ExperimentView>) -> Option<f64> {
    let values = experiments.filter_map(|experiment| experiment.value);
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    Some(sum / count).filter(|mean| mean.is_finite())
}

/// A bar from none to all of the time, and its figure. However it rounds, the bar is on the right side of the mark.
fn gauge(value: Option<f64>, threshold: f64, cells: usize, mark: Mark, theme: &Theme) -> Vec<Span<'static>> {
    let Some(value) = value else {
        return vec![Span::styled(format!("{:>width$} ", "-", width = cells + 1 + VALUE_COLUMNS), theme.faint)];
    };
    let cell = |share: f64| ((share * cells as f64).round() as usize).min(cells);
    let marked = cell(threshold).clamp(1, cells - 1);
    let filled = if value > threshold { cell(value).max(marked + 1) } else { cell(value) };
    let part = |from: usize, to: usize| {
        let split = filled.clamp(from, to);
        [Span::styled("■".repeat(split - from), theme.mark(mark)), Span::styled("·".repeat(to - split), theme.faint)]
    };
    let figure = if value > 0.0 && value < 0.01 { "<1%".to_owned() } else { percent(value) };
    let mut spans = part(0, marked).to_vec();
    spans.push(Span::raw(if threshold.is_finite() { "│" } else { " " }));
    spans.extend(part(marked, cells));
    spans.push(Span::raw(format!("{figure:>VALUE_COLUMNS$} ")));
    spans
}
