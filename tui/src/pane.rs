//! What every view of the UI is given, and what it gives back.

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use whyslow_consultant::{Place, Steer};
use whyslow_metrics::Frame;
use whyslow_store::Run;

use crate::theme::Theme;

/// All that a pane may look at.
pub(crate) struct Scene<'a> {
    pub(crate) run: &'a Run,
    /// Changes whenever `run` does, so that a pane can keep what it derives.
    pub(crate) revision: u64,
    pub(crate) theme: &'a Theme,
    /// What was typed after `/` in this pane.
    pub(crate) filter: &'a str,
    /// The search is still going on.
    pub(crate) live: bool,
    /// Where to look for source files that have moved.
    pub(crate) source_dirs: &'a [PathBuf],
}

impl Scene<'_> {
    /// Whether the filter lets this text through, whatever its letter case.
    pub(crate) fn admits(&self, text: &str) -> bool {
        self.filter.is_empty() || text.to_lowercase().contains(&self.filter.to_lowercase())
    }
}

/// Input, with arrows, vi keys and the mouse wheel made one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gesture {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    First,
    Last,
    Enter,
    /// Escape or backspace.
    Back,
    /// A key that means nothing to the UI as a whole.
    Key(char),
    /// In the terminal's coordinates, as is the area that a pane draws in.
    Click(Position),
}

/// What a pane asks of the UI around it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reaction {
    Steer(Steer),
    ShowSource(SourceTarget),
    /// A line for the status bar, such as why a key did nothing.
    Say(String),
}

impl Reaction {
    pub(crate) fn source(self) -> Option<SourceTarget> {
        if let Self::ShowSource(target) = self { Some(target) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SourceTarget {
    pub(crate) function: String,
    pub(crate) module: Option<String>,
    pub(crate) line: Option<u32>,
}

impl SourceTarget {
    pub(crate) fn of(place: &Place) -> Option<Self> {
        Some(Self { function: place.function.clone()?, module: place.module.clone(), line: place.line })
    }

    pub(crate) fn of_frame(frame: &Frame) -> Self {
        Self { function: frame.function.name.clone(), module: Some(frame.function.module.clone()), line: frame.line }
    }
}

/// One entry of the key bar and of the help.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyHelp {
    pub(crate) keys: &'static str,
    /// A word or two, for the key bar.
    pub(crate) label: &'static str,
    /// A phrase, for the help.
    pub(crate) meaning: &'static str,
}

pub(crate) trait Pane {
    /// The pane's own keys, the most useful first.
    fn keys(&self) -> &'static [KeyHelp];

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction>;

    /// The selected function, which a new probe starts from.
    fn function(&mut self, _: &Scene) -> Option<SourceTarget> {
        None
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene);
}
