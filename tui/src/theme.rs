//! The styles of the UI. They use the terminal's own palette and background, so they suit light and dark alike.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use whyslow_report::search::Mark;

pub(crate) struct Theme {
    /// Without colour, a pane must tell things apart by symbol.
    pub(crate) has_colour: bool,
    pub(crate) heading: Style,
    pub(crate) faint: Style,
    pub(crate) selected: Style,
    pub(crate) accent: Style,
    /// A bottleneck, or a large cost.
    pub(crate) hot: Style,
    pub(crate) warning: Style,
    pub(crate) good: Style,
    pub(crate) computing: Style,
    pub(crate) kernel: Style,
    pub(crate) waiting: Style,
    /// Waiting for a processor.
    pub(crate) queued: Style,
    pub(crate) mpi: Style,
}

impl Theme {
    pub(crate) fn mark(&self, mark: Mark) -> Style {
        match mark {
            Mark::True | Mark::Finding => self.hot,
            Mark::WasTrue => self.warning,
            Mark::False => self.good,
            Mark::Undecided | Mark::Measuring => self.accent,
            Mark::Queued => self.queued,
            Mark::Unmeasurable | Mark::Pruned => self.faint,
        }
    }

    pub(crate) fn new(has_colour: bool) -> Self {
        let tint = |colour| if has_colour { Style::new().fg(colour) } else { Style::new() };
        Self {
            has_colour,
            heading: Style::new().bold(),
            faint: Style::new().dim(),
            selected: Style::new().reversed(),
            accent: tint(Color::Cyan),
            hot: tint(Color::Red).bold(),
            warning: tint(Color::Yellow),
            good: tint(Color::Green),
            computing: tint(Color::Green),
            kernel: tint(Color::Red),
            // Plain blue cannot be read on black in the palettes of xterm and the Linux console.
            waiting: tint(Color::LightBlue),
            queued: tint(Color::Magenta),
            mpi: tint(Color::Yellow),
        }
    }

    /// Highlights what has been drawn in `row`. Reversed colours would make a patchwork of it, so they are dropped.
    pub(crate) fn select(&self, row: Rect, buffer: &mut Buffer) {
        let plain = if self.has_colour { self.selected.fg(Color::Reset) } else { self.selected };
        buffer.set_style(row, plain.not_dim());
    }
}
