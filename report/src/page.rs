//! Lays out styled text. Everything that is printed passes through here, and is made safe for a terminal.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::names::{elide, safe};

/// What a piece of text is. Each medium has its own style for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Code,
    Saving,
    Warning,
}

/// One row of a report. Its text is safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// None, between two blocks.
    pub spans: Vec<(Tone, String)>,
    /// The index of the finding that it tells of.
    pub finding: Option<usize>,
}

/// Longer than any path that a user would want to copy whole.
const WORD_COLUMNS: usize = 400;
const GUTTER: usize = 2;
const GLUE: &str = "\u{a0}";

pub(crate) type Span = (Tone, String);

/// Keeps a phrase on one line.
pub(crate) fn unbroken(phrase: &str) -> String {
    phrase.replace(' ', GLUE)
}

fn width_of(spans: &[Span]) -> usize {
    spans.iter().map(|(_, text)| safe(text).width()).sum()
}

pub(crate) struct Page {
    lines: Vec<Line>,
    spans: Vec<Span>,
    /// What the coming lines tell of.
    pub(crate) finding: Option<usize>,
    width: usize,
    column: usize,
}

impl Page {
    pub(crate) fn new(width: usize) -> Self {
        Self { lines: Vec::new(), spans: Vec::new(), finding: None, width, column: 0 }
    }

    /// What `write` says, for a medium that breaks its own lines.
    pub(crate) fn paragraphs(write: impl FnOnce(&mut Self)) -> Vec<Line> {
        let mut page = Self::new(usize::MAX);
        write(&mut page);
        page.into_lines()
    }

    pub(crate) fn into_lines(mut self) -> Vec<Line> {
        self.lines.pop_if(|line| line.spans.is_empty());
        self.lines
    }

    /// With no final newline.
    pub(crate) fn into_text(self, colour: bool) -> String {
        let styled = |(tone, text): &Span| {
            let style = if colour { ansi(*tone) } else { Style::new() };
            format!("{style}{text}{style:#}")
        };
        let lines: Vec<String> = self.into_lines().iter().map(|line| line.spans.iter().map(styled).collect()).collect();
        lines.join("\n")
    }

    /// One empty line between blocks, however often it is asked for.
    pub(crate) fn gap(&mut self) {
        self.finding = None;
        if self.lines.last().is_some_and(|line| !line.spans.is_empty()) {
            self.end_line();
        }
    }

    pub(crate) fn sentence(&mut self, lead: &str, tone: Tone, text: &str) {
        self.paragraph(lead, &[(tone, text.to_owned())]);
    }

    /// `lead` starts the first line, and the others are indented as far.
    pub(crate) fn paragraph(&mut self, lead: &str, spans: &[Span]) {
        self.columns(lead, spans, &[]);
    }

    /// Whether [`Self::columns`] would need only one line.
    pub(crate) fn has_room(&self, lead: &str, left: &[Span], right: &[Span]) -> bool {
        lead.width() + width_of(left) + GUTTER + width_of(right) <= self.width
    }

    /// A paragraph with `right` against the right margin: on its last line if there is room, or else below.
    pub(crate) fn columns(&mut self, lead: &str, left: &[Span], right: &[Span]) {
        if left.iter().chain(right).all(|(_, text)| text.is_empty()) {
            return;
        }
        self.put(Tone::Plain, lead);
        self.flow(lead.width(), left);
        let needed = width_of(right);
        if needed > 0 {
            if self.column + GUTTER + needed > self.width {
                self.end_line();
            }
            let start = self.width.saturating_sub(needed).max(lead.width());
            self.put(Tone::Plain, &" ".repeat(start.saturating_sub(self.column)));
            self.flow(lead.width(), right);
        }
        self.end_line();
    }

    /// Breaks at spaces only, so that a path stays whole even if it overflows.
    fn flow(&mut self, indent: usize, spans: &[Span]) {
        let mut spaces = 0;
        for (tone, text) in spans {
            let mut run = String::new();
            for (index, word) in text.split(' ').enumerate() {
                spaces += usize::from(index > 0);
                if word.is_empty() {
                    continue;
                }
                let word = elide(word, WORD_COLUMNS);
                let column = self.column + run.width();
                if column > indent && column + spaces + word.width() > self.width {
                    self.put(*tone, &std::mem::take(&mut run));
                    self.end_line();
                    self.put(Tone::Plain, &" ".repeat(indent));
                    spaces = 0;
                }
                run += &" ".repeat(std::mem::take(&mut spaces));
                run += &word;
            }
            self.put(*tone, &run);
        }
    }

    fn put(&mut self, tone: Tone, text: &str) {
        if !text.is_empty() {
            self.spans.push((tone, text.replace(GLUE, " ")));
            self.column += text.width();
        }
    }

    fn end_line(&mut self) {
        self.lines.push(Line { spans: std::mem::take(&mut self.spans), finding: self.finding });
        self.column = 0;
    }
}

fn ansi(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Code => AnsiColor::Cyan.on_default(),
        Tone::Saving => AnsiColor::Green.on_default().bold(),
        Tone::Warning => AnsiColor::Red.on_default(),
    }
}
