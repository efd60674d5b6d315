//! A line of typing, in place of the status line.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use whyslow_consultant::Steer;
use whyslow_report::names::is_unsafe;
use whyslow_report::words::fine_percent;

use super::input::Input;
use super::keys::{self, key};
use crate::pane::{Gesture, Scene};

const MOST_CHARACTERS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    Filter,
    Threshold,
    Budget,
}

pub(crate) enum Answer {
    Pending,
    Closed,
    Steer(Steer),
}

pub(crate) struct Prompt {
    pub(crate) question: Question,
    pub(crate) text: String,
    was_refused: bool,
}

impl Prompt {
    pub(crate) fn new(question: Question, text: String) -> Self {
        Self { question, text, was_refused: false }
    }

    pub(crate) fn handle(&mut self, input: Input) -> Answer {
        self.was_refused = false;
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
        let steer = match self.question {
            Question::Threshold if !self.text.is_empty() => Steer::Threshold,
            Question::Budget if !self.text.is_empty() => Steer::Budget,
            _ => return Answer::Closed,
        };
        let fraction = whyslow_report::words::read_percent(&self.text);
        self.was_refused = fraction.is_none();
        fraction.map_or(Answer::Pending, |fraction| Answer::Steer(steer(fraction)))
    }

    pub(crate) fn draw(&self, line: Rect, key_bar: Rect, buffer: &mut Buffer, scene: &Scene) {
        let (theme, summary) = (scene.theme, &scene.run.view.summary);
        let (label, escape) = match self.question {
            Question::Filter => (" Filter: ".to_owned(), "clear"),
            Question::Threshold => {
                (format!(" Threshold in percent (now {}): ", fine_percent(summary.threshold)), "cancel")
            }
            Question::Budget => {
                (format!(" Budget in percent (now {}): ", fine_percent(summary.overhead.budget)), "cancel")
            }
        };
        let spans = vec![Span::styled(label, theme.heading), Span::raw(&self.text), Span::styled(" ", theme.selected)];
        Line::from(spans).render(line, buffer);
        let mut hints = keys::line(&[key("Enter", "apply", ""), key("Esc", escape, "")], theme);
        if self.was_refused {
            hints.push_span(Span::styled(" Give a number above 0 and at most 100, such as 0.5", theme.hot));
        }
        hints.render(key_bar, buffer);
    }
}
