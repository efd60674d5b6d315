//! A line of typing, in place of the status line.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph, Widget, Wrap};
use whyslow_analysis::probes::parse;
use whyslow_consultant::Steer;
use whyslow_report::names::{is_unsafe, safe};
use whyslow_report::words::{fine_percent, read_percent};

use super::input::Input;
use super::keys::{self, key};
use crate::pane::{Gesture, Scene};

const MOST_CHARACTERS: usize = 1000;
const REFUSAL_ROWS: u16 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    Filter,
    Threshold,
    Budget,
    Probe,
    /// The name of one to read now.
    Variable,
}

pub(crate) enum Answer {
    Pending,
    Closed,
    Steer(Steer),
}

pub(crate) struct Prompt {
    pub(crate) question: Question,
    pub(crate) text: String,
    refusal: Option<String>,
}

impl Prompt {
    pub(crate) fn new(question: Question, text: String) -> Self {
        Self { question, text: safe(&text), refusal: None }
    }

    pub(crate) fn handle(&mut self, input: Input) -> Answer {
        self.refusal = None;
        match input {
            Input::Char(c) if !is_unsafe(c) && self.text.chars().count() < MOST_CHARACTERS => self.text.push(c),
            Input::Backspace => _ = self.text.pop(),
            Input::EraseLine => self.text.clear(),
            Input::Gesture(Gesture::Back) => {
                self.text.clear();
                return Answer::Closed;
            }
            Input::Gesture(Gesture::Enter) => return self.submit(),
            _ => {}
        }
        Answer::Pending
    }

    fn submit(&mut self) -> Answer {
        let fraction =
            || read_percent(&self.text).ok_or("Give a number above 0 and at most 100, such as 0.5".to_owned());
        let steer = match self.question {
            Question::Filter => return Answer::Closed,
            _ if self.text.is_empty() => return Answer::Closed,
            Question::Threshold => fraction().map(Steer::Threshold),
            Question::Budget => fraction().map(Steer::Budget),
            Question::Probe => parse(&self.text).map(Steer::AddProbe),
            Question::Variable => {
                let (name, format) = self.text.split_at(self.text.rfind('/').unwrap_or(self.text.len()));
                parse(&format!("{name}@read{format},once")).map(Steer::AddProbe)
            }
        };
        steer.map_err(|refusal| self.refusal = Some(refusal)).map_or(Answer::Pending, Answer::Steer)
    }

    pub(crate) fn draw(&self, line: Rect, key_bar: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (theme, summary) = (scene.theme, &scene.run.view.summary);
        let (label, example) = match self.question {
            Question::Filter => (" Filter: ".to_owned(), ""),
            Question::Threshold => (format!(" Threshold in percent (now {}): ", fine_percent(summary.threshold)), ""),
            Question::Budget => (format!(" Budget in percent (now {}): ", fine_percent(summary.overhead.budget)), ""),
            Question::Probe => (" Probe: ".to_owned(), " [MODULE:]NAME[@loop,call,once,every=1s,arg0,ret,var=V]"),
            Question::Variable => {
                (" Read the global variable: ".to_owned(), " NAME, or NAME/double, /float, /hex or /unsigned")
            }
        };
        let spans = [Span::styled(label, theme.heading), Span::raw(&self.text), Span::styled(" ", theme.selected)];
        let typed = Line::from_iter(spans);
        // The end, where the typing is, stays in sight.
        if typed.width() > line.width.into() { typed.right_aligned() } else { typed }.render(line, buffer);

        let escape = if self.question == Question::Filter { "clear" } else { "cancel" };
        let mut hints = keys::line(&[key("Enter", "apply", ""), key("Esc", escape, "")], theme);
        match &self.refusal {
            Some(refusal) if example.is_empty() => hints.push_span(Span::styled(format!(" {refusal}"), theme.hot)),
            _ => hints.push_span(Span::styled(example, theme.faint)),
        }
        hints.render(key_bar, buffer);
        if let Some(refusal) = self.refusal.as_ref().filter(|_| !example.is_empty()) {
            let above = Rect { y: line.y.saturating_sub(REFUSAL_ROWS), height: REFUSAL_ROWS, ..line };
            Clear.render(above, buffer);
            let sentence = Line::styled(format!("That is no probe: {refusal}."), theme.hot);
            Paragraph::new(sentence).wrap(Wrap { trim: true }).render(above.inner(Margin::new(1, 0)), buffer);
        }
    }
}
