//! The terminal's events, cut down to those that mean something.

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::layout::Position;

use crate::pane::Gesture;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    /// Text in a prompt, and a command elsewhere.
    Char(char),
    Backspace,
    /// Ctrl-U.
    EraseLine,
    NextTab,
    PreviousTab,
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-Z.
    Suspend,
    Gesture(Gesture),
}

impl Input {
    pub(crate) fn of(event: &Event) -> Option<Self> {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => Self::of_key(key),
            Event::Mouse(mouse) => Some(Self::Gesture(match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => Gesture::Click(Position::new(mouse.column, mouse.row)),
                MouseEventKind::ScrollUp => Gesture::Up,
                MouseEventKind::ScrollDown => Gesture::Down,
                MouseEventKind::ScrollLeft => Gesture::Left,
                MouseEventKind::ScrollRight => Gesture::Right,
                _ => return None,
            })),
            _ => None,
        }
    }

    fn of_key(key: &KeyEvent) -> Option<Self> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') => Some(Self::Interrupt),
                KeyCode::Char('z') => Some(Self::Suspend),
                KeyCode::Char('u') => Some(Self::EraseLine),
                KeyCode::Char('h') => Some(Self::Backspace),
                KeyCode::Char('f') => Some(Self::Gesture(Gesture::PageDown)),
                KeyCode::Char('b') => Some(Self::Gesture(Gesture::PageUp)),
                _ => None,
            };
        }
        Some(match key.code {
            KeyCode::Char(key) => Self::Char(key),
            KeyCode::Backspace => Self::Backspace,
            KeyCode::Tab => Self::NextTab,
            KeyCode::BackTab => Self::PreviousTab,
            KeyCode::Up => Self::Gesture(Gesture::Up),
            KeyCode::Down => Self::Gesture(Gesture::Down),
            KeyCode::Left => Self::Gesture(Gesture::Left),
            KeyCode::Right => Self::Gesture(Gesture::Right),
            KeyCode::PageUp => Self::Gesture(Gesture::PageUp),
            KeyCode::PageDown => Self::Gesture(Gesture::PageDown),
            KeyCode::Home => Self::Gesture(Gesture::First),
            KeyCode::End => Self::Gesture(Gesture::Last),
            KeyCode::Enter => Self::Gesture(Gesture::Enter),
            KeyCode::Esc => Self::Gesture(Gesture::Back),
            _ => return None,
        })
    }

    /// What it means where no text is being typed.
    pub(crate) fn gesture(self) -> Option<Gesture> {
        Some(match self {
            Self::Gesture(gesture) => gesture,
            Self::Backspace => Gesture::Back,
            Self::Char('h') => Gesture::Left,
            Self::Char('j') => Gesture::Down,
            Self::Char('k') => Gesture::Up,
            Self::Char('l') => Gesture::Right,
            Self::Char('g') => Gesture::First,
            Self::Char('G') => Gesture::Last,
            Self::Char(key) => Gesture::Key(key),
            Self::EraseLine | Self::NextTab | Self::PreviousTab | Self::Interrupt | Self::Suspend => return None,
        })
    }
}
