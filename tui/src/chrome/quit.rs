//! Asks what becomes of a running job when the UI closes.

use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::input::Input;
use crate::cursor::Cursor;
use crate::orders::{Control, Parting, Progress};
use crate::pane::Gesture;
use crate::theme::Theme;

#[derive(Clone, Copy)]
pub(crate) enum Choice {
    Part(Parting),
    Cancel,
}

const CHOICES: [(char, Choice); 4] = [
    ('l', Choice::Part(Parting::LeaveJob)),
    ('s', Choice::Part(Parting::KeepSearching)),
    ('e', Choice::Part(Parting::EndJob)),
    ('c', Choice::Cancel),
];
const INSIDE: Size = Size::new(76, 2 + CHOICES.len() as u16);

#[derive(Default)]
pub(crate) struct QuitQuestion {
    cursor: Cursor,
}

impl QuitQuestion {
    pub(crate) fn handle(&mut self, input: Input) -> Option<Choice> {
        if let Some((_, choice)) = CHOICES.iter().find(|(key, _)| input == Input::Char(*key)) {
            return Some(*choice);
        }
        // Whoever quits twice wants out, and gets the way that cannot harm the job.
        if matches!(input, Input::Interrupt | Input::Char('q')) {
            return Some(Choice::Part(Parting::LeaveJob));
        }
        let (gesture, before) = (input.gesture()?, self.cursor.index());
        let has_moved = self.cursor.handle(gesture, CHOICES.len());
        let (_, selected) = CHOICES[self.cursor.index()];
        match gesture {
            Gesture::Back => Some(Choice::Cancel),
            Gesture::Enter => Some(selected),
            // One stray click must not end a job.
            Gesture::Click(_) if has_moved && self.cursor.index() == before => Some(selected),
            _ => None,
        }
    }

    pub(crate) fn draw(
        &mut self,
        screen: Rect,
        buffer: &mut Buffer,
        theme: &Theme,
        control: Control,
        progress: Progress,
    ) {
        let inside = super::dialog(screen, buffer, theme, ["Quit", "Enter chooses · Esc cancels"], INSIDE);
        let question = match progress {
            Progress::JobPaused => "The job is paused, and quitting resumes it. What should become of it?",
            _ => "The job is still running. What should become of it?",
        };
        Line::raw(question).render(inside, buffer);
        let list = Rect { y: inside.y + 2, height: inside.height.saturating_sub(2), ..inside };
        for (index, row) in self.cursor.window(list, CHOICES.len()).zip(list.rows()) {
            let (key, choice) = CHOICES[index];
            let (action, outcome) = wording(choice, control);
            let is_selected = index == self.cursor.index();
            let spans = vec![
                Span::raw(if is_selected { "› " } else { "  " }),
                Span::styled(format!("{key}  "), theme.accent.patch(theme.heading)),
                Span::styled(format!("{action:<23}"), theme.heading),
                Span::raw(outcome),
            ];
            Line::from(spans).render(row, buffer);
            if is_selected {
                theme.select(row, buffer);
            }
        }
    }
}

fn wording(choice: Choice, control: Control) -> (&'static str, &'static str) {
    match (choice, control) {
        (Choice::Part(Parting::LeaveJob), Control::Attached) => {
            ("Leave the job running", "detach from it, and report now")
        }
        (Choice::Part(Parting::LeaveJob), _) => ("Leave the job running", "stop searching, and report now"),
        (Choice::Part(Parting::KeepSearching), Control::Attached) => {
            ("Keep searching", "close the UI, and stay attached")
        }
        (Choice::Part(Parting::KeepSearching), _) => ("Keep searching", "close the UI, and report when it ends"),
        (Choice::Part(Parting::EndJob), Control::Attached) => {
            ("End the job", "SIGTERM, though whyslow did not start it")
        }
        (Choice::Part(Parting::EndJob), _) => ("End the job", "send it SIGTERM, and report"),
        (Choice::Part(Parting::Close) | Choice::Cancel, _) => ("Cancel", ""),
    }
}
