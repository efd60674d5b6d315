//! A time-histogram, drawn in one row or in several.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use whyslow_consultant::{Phase, Span};
use whyslow_metrics::Histogram;
use whyslow_report::words::duration;

use crate::theme::Theme;

const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// In fewer rows, a label beside the threshold's row would be far from its height.
const LABELLED_ROWS: u16 = 4;
const UNMEASURED: char = '·';

/// One character for each column, with `top` as a full bar. What was not measured is a dot.
pub(crate) fn sparkline(histogram: &Histogram, span: Span, top: f64, columns: usize) -> String {
    values(histogram, span, columns)
        .map(|value| value.map_or(UNMEASURED, |value| EIGHTHS[height(value, top, 1)]))
        .collect()
}

fn values(histogram: &Histogram, [start_s, end_s]: Span, columns: usize) -> impl Iterator<Item = Option<f64>> {
    let edge = move |column: usize| start_s + (end_s - start_s) * column as f64 / columns as f64;
    (0..columns).map(move |column| {
        let bucket = histogram.over(edge(column)..edge(column + 1));
        // Rounding leaves slivers of coverage beside what was measured.
        bucket.value().filter(|value| value.is_finite() && bucket.covered_s > 1e-9)
    })
}

/// In eighths of a row. A measured zero keeps one, which tells it from a gap.
fn height(value: f64, top: f64, rows: u16) -> usize {
    let full = 8 * usize::from(rows);
    ((value / top * full as f64).round() as usize).clamp(1, full)
}

/// Bars above a time axis, which takes the last row. The scale is on the left.
pub(crate) struct Chart<'a> {
    pub(crate) histogram: &'a Histogram,
    pub(crate) span: Span,
    /// The value of a full bar.
    pub(crate) top: f64,
    /// Words a value for the scale, as `words::percent` does.
    pub(crate) label: fn(f64) -> String,
    /// Bars that reach it stand out.
    pub(crate) threshold: Option<f64>,
    pub(crate) phases: &'a [Phase],
    pub(crate) theme: &'a Theme,
}

impl Chart<'_> {
    fn boundaries(&self, columns: u16) -> impl Iterator<Item = u16> {
        let [start_s, end_s] = self.span;
        let starts = self.phases.iter().flat_map(|phase| &phase.spans).map(|span| span[0]);
        let first_s = starts.clone().fold(f64::INFINITY, f64::min);
        starts
            .filter(move |at_s| *at_s > first_s.max(start_s) && *at_s < end_s)
            .map(move |at_s| (((at_s - start_s) / (end_s - start_s) * f64::from(columns)) as u16).min(columns - 1))
    }
}

impl Widget for Chart<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let area = area.intersection(buffer.area);
        let (theme, scale) = (self.theme, (self.label)(self.top));
        let margin = (Line::raw(&scale).width().clamp(4, 12) + 1) as u16;
        if area.height < 2 || area.width < margin + 4 {
            return;
        }
        let plot = Rect::new(area.x + margin, area.y, area.width - margin, area.height - 1);
        let mut write = |text: Line, x: u16, y: u16, width: u16| text.render(Rect::new(x, y, width, 1), buffer);
        write(Line::styled(scale, theme.faint).right_aligned(), area.x, area.y, margin - 1);
        let threshold = self.threshold.filter(|threshold| *threshold < self.top);
        let marked =
            threshold.map(|threshold| (threshold, ((height(threshold, self.top, plot.height) - 1) / 8) as u16));
        if let Some((threshold, row)) = marked.filter(|(_, row)| row + 1 < plot.height && plot.height >= LABELLED_ROWS)
        {
            let label = Line::styled((self.label)(threshold), theme.faint).right_aligned();
            write(label, area.x, plot.bottom() - 1 - row, margin - 1);
        }
        write(Line::styled("─".repeat(plot.width.into()), theme.faint), plot.x, plot.bottom(), plot.width);

        let mut put = |column: u16, y: u16, symbol: char, style: Style| {
            buffer[(plot.x + column, y)].set_char(symbol).set_style(style);
        };
        let mut is_boundary = vec![false; plot.width.into()];
        self.boundaries(plot.width).for_each(|column| is_boundary[usize::from(column)] = true);
        for (column, value) in (0..).zip(values(self.histogram, self.span, plot.width.into())) {
            let eighths = value.map_or(0, |value| height(value, self.top, plot.height));
            let is_high = value.zip(self.threshold).is_some_and(|(value, threshold)| value >= threshold);
            let is_boundary = is_boundary[usize::from(column)];
            for row in 0..plot.height {
                let (symbol, style) = match eighths.saturating_sub(8 * usize::from(row)).min(8) {
                    0 if is_boundary => ('┊', theme.faint),
                    0 if row == 0 => (UNMEASURED, theme.faint),
                    0 if marked.is_some_and(|(_, marked)| marked == row) => ('╌', theme.faint),
                    0 => continue,
                    part => (EIGHTHS[part], if is_high { theme.warning } else { theme.accent }),
                };
                put(column, plot.bottom() - 1 - row, symbol, style);
            }
            if is_boundary {
                put(column, plot.bottom(), '┴', theme.faint);
            }
        }
        let axis = Rect::new(plot.x, plot.bottom(), plot.width, 1);
        Line::styled(format!("{} ", duration(self.span[0])), theme.faint).render(axis, buffer);
        Line::styled(format!(" {}", duration(self.span[1])), theme.faint).right_aligned().render(axis, buffer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_told_from_a_zero() {
        let mut histogram = Histogram::default();
        histogram.record(0.0..1.0, 0.0);
        histogram.record(2.0..3.0, 0.5);
        histogram.record(3.0..4.0, 7.0);
        assert_eq!(sparkline(&histogram, [0.0, 5.0], 1.0, 5), "▁·▄█·");
    }
}
