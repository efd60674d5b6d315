//! The Output view: the file that the job's output goes to.

mod tail;

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use whyslow_report::names::elide;
use whyslow_report::words::count;

use self::tail::Tail;
use crate::pane::{Gesture, KeyHelp, Pane, Reaction, Scene};
use crate::plain::{draw_rule, draw_shifted, explain, sidestep};

/// The rule's ends, and its longest remark.
const BESIDE_THE_NAME: usize = 26;

#[derive(Default)]
pub(crate) struct OutputPane {
    file: Option<PathBuf>,
    tail: Tail,
    trouble: Option<String>,
    /// The numbers of the lines that pass the filter, and the filter that they were chosen by.
    admitted: Vec<usize>,
    admitted_by: Option<String>,
    /// The number of the first line in sight, once the user has left the end.
    top: Option<usize>,
    shift: u16,
    rows: usize,
}

impl OutputPane {
    pub(crate) fn new(file: Option<PathBuf>) -> Self {
        Self { file, ..Self::default() }
    }

    /// Reads what the file has gained. Says whether there is anything new to draw.
    pub(crate) fn refresh(&mut self) -> bool {
        let Some(file) = &self.file else { return false };
        let outcome = self.tail.read(file);
        let trouble = outcome.as_ref().err().map(ToString::to_string);
        let has_changed = outcome.unwrap_or(false) || trouble != self.trouble;
        self.trouble = trouble;
        self.admitted_by.take_if(|_| has_changed);
        has_changed
    }

    fn update(&mut self, scene: &Scene) {
        if self.admitted_by.as_deref() != Some(scene.filter) {
            let last = self.tail.last_line();
            let lines = (self.tail.first..).zip(self.tail.lines().iter().chain(&last));
            self.admitted = lines.filter(|(_, line)| scene.admits(line)).map(|(number, _)| number).collect();
            self.admitted_by = Some(scene.filter.to_owned());
        }
    }

    /// Indices into `admitted`: of the first line in sight, and of the first when the end is in sight.
    fn position(&self) -> (usize, usize) {
        let end = self.admitted.len().saturating_sub(self.rows);
        (self.top.map_or(end, |top| self.admitted.partition_point(|number| *number < top).min(end)), end)
    }

    fn why_empty(&self, scene: &Scene) -> String {
        match &self.trouble {
            Some(trouble) => format!("The file cannot be read: {trouble}."),
            None if !scene.filter.is_empty() => "No line matches the filter.".into(),
            None if scene.live => "The job has written nothing yet.".into(),
            None => "The job wrote nothing here.".into(),
        }
    }
}

impl Pane for OutputPane {
    fn keys(&self) -> &'static [KeyHelp] {
        if self.file.is_none() {
            return &[];
        }
        &[
            KeyHelp { keys: "G", label: "follow", meaning: "go to the end, and stay there as the file grows" },
            KeyHelp { keys: "←→", label: "sideways", meaning: "scroll long lines" },
        ]
    }

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction> {
        self.update(scene);
        let ((top, end), page) = (self.position(), self.rows.saturating_sub(1).max(1));
        let wanted = match gesture {
            Gesture::Up => top.saturating_sub(1),
            Gesture::Down => top + 1,
            Gesture::PageUp => top.saturating_sub(page),
            Gesture::PageDown => top + page,
            Gesture::First => 0,
            Gesture::Last => end,
            _ => top,
        };
        self.top = self.admitted.get(wanted).copied().filter(|_| wanted < end);
        self.shift = sidestep(self.shift, gesture);
        None
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let Some(file) = &self.file else { return explain(whereabouts(scene), area, buffer) };
        let name = elide(&file.to_string_lossy(), usize::from(area.width).saturating_sub(BESIDE_THE_NAME));
        let [head, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        self.rows = body.height.into();
        self.update(scene);
        let (theme, (top, end)) = (scene.theme, self.position());
        let remark = match end - top {
            _ if self.trouble.is_some() => Span::styled("cannot be read", theme.warning),
            0 if scene.live => Span::styled("following", theme.good),
            0 => Span::default(),
            below => Span::styled(format!("{} below", count(below as u64, "line")), theme.warning),
        };
        draw_rule(vec![Span::styled(name, theme.heading)], remark, theme.faint, head, buffer);
        if self.admitted.is_empty() {
            return explain(&self.why_empty(scene), body, buffer);
        }
        let last = self.tail.last_line().unwrap_or_default();
        let line = |number: &usize| Line::raw(self.tail.lines().get(number - self.tail.first).unwrap_or(&last));
        draw_shifted(self.admitted[top..].iter().take(self.rows).map(line).collect(), &mut self.shift, body, buffer);
    }
}

fn whereabouts(scene: &Scene) -> &'static str {
    if scene.run.info.attached {
        "The job was already running when whyslow attached to it, so its output stays where it was."
    } else {
        "whyslow has no file of this job's output: it goes to the terminal that started the job, or to where it was \
         redirected.\n\n`whyslow run --tui` sends what would reach the terminal to a file, and shows it here."
    }
}
