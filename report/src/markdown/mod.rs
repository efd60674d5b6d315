//! The Markdown report, to paste into a bug tracker.

pub(crate) mod escape;

use askama::Template;
use whyslow_store::Run;

use crate::document::{Document, Excerpt};
use crate::page::{Line, Tone};
use crate::probes::section::Card;

#[derive(Template)]
#[template(path = "report.md", escape = "none")]
struct Report<'a> {
    document: Document<'a>,
}

/// The report as CommonMark, with a final newline.
pub fn markdown(run: &Run) -> String {
    Report { document: Document::new(run) }.to_string().trim_end().to_owned() + "\n"
}

fn paragraph(line: &Line) -> String {
    let span = |(tone, text): &(Tone, String)| {
        let words = text.trim_matches(' ');
        let marked = match tone {
            Tone::Code => escape::code(words),
            Tone::Strong | Tone::Warning => format!("**{}**", escape::text(words)),
            Tone::Plain | Tone::Faint | Tone::Saving => escape::text(words),
        };
        let space = |is_there| if is_there { " " } else { "" };
        format!("{}{marked}{}", space(text.starts_with(' ')), space(text.ends_with(' ')))
    };
    line.spans.iter().map(span).collect()
}

/// In the section on messages, only a call site's line starts with code.
fn is_item(line: &Line) -> bool {
    matches!(line.spans.first(), Some((Tone::Code, _)))
}

fn charts(card: &Card) -> String {
    escape::block(&card.charts.iter().map(|(label, chart)| format!("{label:<11}{chart}")).collect::<Vec<_>>())
}

fn listing(excerpt: &Excerpt) -> String {
    let digits = excerpt.lines.last().map_or(0, |(number, _)| number.to_string().len());
    let line = |(number, text): &(u32, String)| {
        let mark = if *number == excerpt.marked { '>' } else { ' ' };
        format!("{mark} {number:>digits$}  {text}").trim_end().to_owned()
    };
    escape::block(&excerpt.lines.iter().map(line).collect::<Vec<_>>())
}
