//! The Findings view: the report, with a finding selected.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Scrollbar, ScrollbarOrientation, ScrollbarState, StatefulWidget, Widget};
use whyslow_consultant::{Finding, Place};
use whyslow_report::Tone;

use crate::pane::{Gesture, KeyHelp, Pane, Reaction, Scene, SourceTarget};
use crate::plain::explain;
use crate::theme::Theme;

/// The selection's mark at the left, and the scroll bar at the right.
const MARGINS: u16 = 4;

#[derive(Default)]
pub(crate) struct FindingsPane {
    /// The revision, width, liveness and filter that `lines` were made for.
    made_for: Option<(u64, u16, bool, String)>,
    lines: Vec<whyslow_report::Line>,
    /// The lines of each finding.
    entries: Vec<Range<usize>>,
    selected: usize,
    /// The title of the finding that the user chose, by which it is followed when the ranking changes.
    chosen: Option<String>,
    top: usize,
    area: Rect,
}

impl FindingsPane {
    fn update(&mut self, scene: &Scene) {
        let key = Some((scene.revision, self.area.width, scene.live, scene.filter.to_owned()));
        if self.made_for == key {
            return;
        }
        self.made_for = key;
        self.lines = whyslow_report::lines(scene.run, self.area.width.saturating_sub(MARGINS).into(), scene.live);
        if !scene.filter.is_empty() {
            let blocks = self.lines.split_inclusive(|line| line.spans.is_empty());
            self.lines = blocks.filter(|block| scene.admits(&words(block))).flatten().cloned().collect();
        }
        self.entries.clear();
        let mut start = 0;
        for lines in self.lines.chunk_by(|a, b| a.finding == b.finding) {
            self.entries.extend(lines[0].finding.map(|_| start..start + lines.len()));
            start += lines.len();
        }
        let is_chosen =
            |entry: &usize| self.finding(*entry, scene).map(|finding| &finding.title) == self.chosen.as_ref();
        self.selected = [self.selected].into_iter().chain(0..self.entries.len()).find(is_chosen).unwrap_or(0);
        self.selected = self.selected.min(self.entries.len().saturating_sub(1));
    }

    fn finding<'a>(&self, entry: usize, scene: &Scene<'a>) -> Option<&'a Finding> {
        scene.run.view.findings.get(self.lines.get(self.entries.get(entry)?.start)?.finding?)
    }

    fn rows(&self) -> usize {
        self.area.height.into()
    }

    fn scroll_to(&mut self, top: usize) {
        self.top = top.min(self.lines.len().saturating_sub(self.rows()));
    }

    fn select(&mut self, entry: usize, scene: &Scene) {
        let Some(lines) = self.entries.get(entry).cloned() else { return };
        self.selected = entry;
        self.chosen = self.finding(entry, scene).map(|finding| finding.title.clone());
        self.scroll_to(self.top.max(lines.end.saturating_sub(self.rows())).min(lines.start));
    }

    /// Moves by a screenful or more, and selects what is then in sight.
    fn leap(&mut self, top: usize, scene: &Scene) {
        self.scroll_to(top);
        let last = self.entries.len().saturating_sub(1);
        self.selected = self.entries.iter().position(|lines| lines.start >= self.top).unwrap_or(last);
        self.chosen = self.finding(self.selected, scene).map(|finding| finding.title.clone());
    }
}

impl Pane for FindingsPane {
    fn keys(&self) -> &'static [KeyHelp] {
        &[
            KeyHelp { keys: "Enter", label: "source", meaning: "show the finding's line of source" },
            KeyHelp { keys: "c", label: "cause", meaning: "show the source of what it waits for" },
        ]
    }

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction> {
        self.update(scene);
        let shown = self.entries.get(self.selected).cloned().unwrap_or_default();
        // Text above the first finding, below the last, or in one taller than the pane is reached a line at a time.
        let has_next = self.selected + 1 < self.entries.len() && shown.end <= self.top + self.rows();
        let has_previous = self.selected > 0 && shown.start >= self.top;
        match gesture {
            Gesture::Down if has_next => self.select(self.selected + 1, scene),
            Gesture::Down => self.scroll_to(self.top + 1),
            Gesture::Up if has_previous => self.select(self.selected - 1, scene),
            Gesture::Up => self.scroll_to(self.top.saturating_sub(1)),
            Gesture::PageDown => self.leap(self.top + self.rows().saturating_sub(1), scene),
            Gesture::PageUp => self.leap((self.top + 1).saturating_sub(self.rows()), scene),
            Gesture::First => self.leap(0, scene),
            Gesture::Last => {
                self.select(self.entries.len().saturating_sub(1), scene);
                self.scroll_to(usize::MAX);
            }
            Gesture::Click(at) if self.area.contains(at) => {
                let line = self.top + usize::from(at.y - self.area.y);
                self.select(self.entries.iter().position(|lines| lines.contains(&line))?, scene);
            }
            Gesture::Enter => {
                let finding = self.finding(self.selected, scene)?;
                return Some(show(finding.cycle.first().unwrap_or(&finding.focus), "This cost is in no one function."));
            }
            Gesture::Key('c') => {
                return Some(match &self.finding(self.selected, scene)?.cause {
                    Some(cause) => show(&cause.place, "Its cause is in no one function."),
                    None => Reaction::Say("This finding waits for nothing else in the job.".into()),
                });
            }
            _ => {}
        }
        None
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        self.area = area;
        self.update(scene);
        self.scroll_to(self.top);
        if self.lines.is_empty() {
            return explain("Nothing in the report matches the filter.", area, buffer);
        }
        let (theme, selection) = (scene.theme, self.entries.get(self.selected).cloned().unwrap_or_default());
        for (row, (index, line)) in area.rows().zip(self.lines.iter().enumerate().skip(self.top)) {
            let mark = Span::styled(if selection.contains(&index) { "▌ " } else { "  " }, theme.accent);
            let spans = line.spans.iter().map(|(tone, text)| Span::styled(text, style(*tone, theme)));
            Line::from_iter([mark].into_iter().chain(spans)).render(row, buffer);
        }
        if self.lines.len() > self.rows() && !area.is_empty() {
            let mut state = ScrollbarState::new(self.lines.len() - self.rows() + 1).position(self.top);
            let bar = Scrollbar::new(ScrollbarOrientation::VerticalRight).begin_symbol(None).end_symbol(None);
            bar.track_symbol(None).thumb_symbol("▐").style(theme.faint).render(area, buffer, &mut state);
        }
    }
}

fn show(place: &Place, otherwise: &str) -> Reaction {
    SourceTarget::of(place).map_or_else(|| Reaction::Say(otherwise.into()), Reaction::ShowSource)
}

/// The text of `lines`, however it was wrapped.
fn words(lines: &[whyslow_report::Line]) -> String {
    let spans = lines.iter().flat_map(|line| &line.spans);
    spans.flat_map(|(_, text)| text.split_whitespace()).collect::<Vec<_>>().join(" ")
}

fn style(tone: Tone, theme: &Theme) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => theme.heading,
        Tone::Faint => theme.faint,
        Tone::Code => theme.accent,
        Tone::Saving => theme.good.bold(),
        Tone::Warning => theme.warning,
    }
}
