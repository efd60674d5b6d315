//! Named paragraphs that share the rows there are.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use whyslow_report::names::elide;

use crate::theme::Theme;

const NAME_COLUMNS: usize = 8;

pub(super) struct Field {
    pub(super) name: &'static str,
    /// Where there is room, each starts a row.
    pub(super) parts: Vec<String>,
    pub(super) style: Style,
}

pub(super) fn draw(area: Rect, buffer: &mut Buffer, theme: &Theme, fields: &[Field], is_roomy: bool) {
    // Two columns are kept for the sign that a field was cut.
    let columns = usize::from(area.width).saturating_sub(NAME_COLUMNS + 2);
    let wrapped = |field: &Field| -> Vec<String> {
        if is_roomy {
            field.parts.iter().flat_map(|part| wrap(part, columns)).collect()
        } else {
            wrap(&field.parts.join(" "), columns)
        }
    };
    let mut texts: Vec<Vec<String>> = fields.iter().map(wrapped).collect();
    let gaps = if is_roomy { fields.len().saturating_sub(1) } else { 0 };
    let mut excess = (texts.iter().map(Vec::len).sum::<usize>() + gaps).saturating_sub(area.height.into());
    // Lists give way before prose, and then the last fields first.
    let mut order: Vec<usize> = (0..fields.len()).rev().collect();
    order.sort_by_key(|index| fields[*index].parts.len() == 1);
    for index in order {
        let text = &mut texts[index];
        let cut = excess.min(text.len().saturating_sub(1));
        text.truncate(text.len() - cut);
        excess -= cut;
        if let Some(last) = text.last_mut().filter(|_| cut > 0) {
            *last = format!("{} …", last.trim_end_matches([' ', '←']));
        }
    }
    let mut lines = Vec::new();
    for (field, text) in fields.iter().zip(texts) {
        let names = std::iter::once(field.name).chain(std::iter::repeat(""));
        lines.extend(names.zip(text).map(|(name, row)| {
            Line::from(vec![
                Span::styled(format!("{name:<NAME_COLUMNS$}"), theme.faint),
                Span::styled(row, field.style),
            ])
        }));
        lines.extend(is_roomy.then(Line::default));
    }
    Paragraph::new(lines).render(area, buffer);
}

fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for word in text.split_whitespace().map(|word| elide(word, columns)) {
        match rows.last_mut() {
            Some(row) if Span::raw(&*row).width() + 1 + Span::raw(&word).width() <= columns => {
                *row += &format!(" {word}")
            }
            _ => rows.push(word),
        }
    }
    rows
}
