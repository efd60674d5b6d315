//! Lays out styled text. Everything that is printed passes through here, and is made safe for a terminal.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::names::{elide, safe};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const CODE: Style = AnsiColor::Cyan.on_default();
pub(crate) const SAVING: Style = AnsiColor::Green.on_default().bold();
pub(crate) const WARNING: Style = AnsiColor::Red.on_default();

/// Longer than any path that a user would want to copy whole.
const WORD_COLUMNS: usize = 400;
const GUTTER: usize = 2;
const GLUE: &str = "\u{a0}";

pub(crate) type Span = (Style, String);

/// Keeps a phrase on one line.
pub(crate) fn unbroken(phrase: &str) -> String {
    phrase.replace(' ', GLUE)
}

fn width_of(spans: &[Span]) -> usize {
    spans.iter().map(|(_, text)| safe(text).width()).sum()
}

pub(crate) struct Page {
    text: String,
    colour: bool,
    width: usize,
    column: usize,
}

impl Page {
    pub(crate) fn new(colour: bool, width: usize) -> Self {
        Self { text: String::new(), colour, width, column: 0 }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    /// One empty line between blocks, however often it is asked for.
    pub(crate) fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.end_line();
        }
    }

    pub(crate) fn sentence(&mut self, lead: &str, style: Style, text: &str) {
        self.paragraph(lead, &[(style, text.to_owned())]);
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
        self.put(PLAIN, lead);
        self.flow(lead.width(), left);
        let needed = width_of(right);
        if needed > 0 {
            if self.column + GUTTER + needed > self.width {
                self.end_line();
            }
            let start = self.width.saturating_sub(needed).max(lead.width());
            self.put(PLAIN, &" ".repeat(start.saturating_sub(self.column)));
            self.flow(lead.width(), right);
        }
        self.end_line();
    }

    /// Breaks at spaces only, so that a path stays whole even if it overflows.
    fn flow(&mut self, indent: usize, spans: &[Span]) {
        let mut spaces = 0;
        for (style, text) in spans {
            let mut run = String::new();
            for (index, word) in text.split(' ').enumerate() {
                spaces += usize::from(index > 0);
                if word.is_empty() {
                    continue;
                }
                let word = elide(word, WORD_COLUMNS);
                let column = self.column + run.width();
                if column > indent && column + spaces + word.width() > self.width {
                    self.put(*style, &std::mem::take(&mut run));
                    self.end_line();
                    self.put(PLAIN, &" ".repeat(indent));
                    spaces = 0;
                }
                run += &" ".repeat(std::mem::take(&mut spaces));
                run += &word;
            }
            self.put(*style, &run);
        }
    }

    fn put(&mut self, style: Style, text: &str) {
        let style = if self.colour && !text.is_empty() { style } else { PLAIN };
        self.text += &format!("{style}{}{style:#}", text.replace(GLUE, " "));
        self.column += text.width();
    }

    fn end_line(&mut self) {
        self.text.push('\n');
        self.column = 0;
    }
}
