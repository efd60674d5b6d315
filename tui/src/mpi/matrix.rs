//! Draws who sent to whom: in figures where they fit, and otherwise in shades.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use whyslow_analysis::messages::{Matrix, Measure};
use whyslow_consultant::MessagesView;
use whyslow_report::messages;

use crate::plain::explain;
use crate::theme::Theme;

const SHADES: [&str; 4] = ["░", "▒", "▓", "█"];
const LABEL_COLUMNS: usize = 13;
const FIGURE_COLUMNS: usize = 12;
const WIDEST_SHADE: usize = 4;

pub(super) fn draw(sampled: &MessagesView, measure: Measure, area: Rect, buffer: &mut Buffer, theme: &Theme) {
    let room = usize::from(area.width).saturating_sub(LABEL_COLUMNS + 1);
    let longest = usize::from(area.height).saturating_sub(2).min(room / 2);
    let matrix = Matrix::new(sampled, measure, longest as u32);
    if matrix.rows.iter().flatten().all(Option::is_none) {
        return explain(&format!("No sample has measured {} yet.", messages::measure(measure)), area, buffer);
    }
    let has_figures = matrix.blocks.len() * FIGURE_COLUMNS <= room;
    let width = if has_figures { FIGURE_COLUMNS } else { (room / matrix.blocks.len()).clamp(1, WIDEST_SHADE) };
    let cell = |value: &Option<f64>| match *value {
        None => Span::styled(format!("{:>width$}", "·"), theme.faint),
        Some(value) if has_figures => Span::raw(format!("{:>width$}", messages::amount(measure, value))),
        Some(value) => {
            let shade = ((matrix.part(value) * SHADES.len() as f64).ceil() as usize).clamp(1, SHADES.len());
            Span::styled(SHADES[shade - 1].repeat(width), theme.accent)
        }
    };
    let scale = match messages::amount(measure, matrix.greatest) {
        _ if has_figures => String::new(),
        greatest => format!("  {} in quarters of {greatest}", SHADES.concat()),
    };
    let title = Span::styled(format!(" {}", messages::measure(measure)), theme.heading);
    let mut lines = vec![
        Line::from_iter([title, Span::styled(format!("{scale}  · not sampled"), theme.faint)]),
        Line::styled(
            format!("{:>LABEL_COLUMNS$} {}", "from ↓ to →", columns(&matrix, width, has_figures)),
            theme.faint,
        ),
    ];
    for (block, row) in matrix.blocks.iter().zip(&matrix.rows) {
        let label = Span::styled(format!("{:>LABEL_COLUMNS$} ", block.to_string()), theme.faint);
        lines.push([label].into_iter().chain(row.iter().map(cell)).collect());
    }
    Paragraph::new(lines).render(area, buffer);
}

/// Narrow columns have only their first rank, and only where there is room for it.
fn columns(matrix: &Matrix, width: usize, has_figures: bool) -> String {
    if has_figures {
        return matrix.blocks.iter().map(|block| format!("{:>width$}", block.to_string())).collect();
    }
    let firsts: Vec<String> = matrix.blocks.iter().filter_map(|it| Some(it.runs().first()?.0.to_string())).collect();
    let step = (firsts.last().map_or(0, String::len) + 1).div_ceil(width);
    firsts.iter().step_by(step).map(|first| format!("{first:<0$}", step * width)).collect()
}
