//! The UI on a terminal that exists only in memory.

use std::sync::Arc;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::text::Span;
use whyslow_store::Run;
use whyslow_tui::{App, Control, Options, Order, Progress};

const SMALL: (u16, u16) = (80, 24);
const LARGE: (u16, u16) = (140, 40);

/// Without colour, so that a snapshot holds all that the user is told.
pub(crate) fn options() -> Options {
    Options { colour: false, source_dirs: Vec::new(), output: None, control: Control::None }
}

pub(crate) struct Ui {
    pub(crate) app: App,
    /// All that the UI has asked for.
    pub(crate) orders: Vec<Order>,
    size: (u16, u16),
}

impl Ui {
    /// As `whyslow watch` shows a finished run.
    pub(crate) fn new(run: Run) -> Self {
        Self::with(run, options(), Progress::Ended)
    }

    /// As `whyslow run --tui` shows a search.
    pub(crate) fn live(run: Run) -> Self {
        Self::with(run, Options { control: Control::Launched, ..options() }, Progress::Live)
    }

    pub(crate) fn with(run: Run, options: Options, progress: Progress) -> Self {
        let mut app = App::new(options);
        app.show(Arc::new(run), progress);
        Self { app, orders: Vec::new(), size: SMALL }
    }

    pub(crate) fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.size = (columns, rows);
        self.send(Event::Resize(columns, rows))
    }

    /// Types each character. `\n` is Enter, `\t` Tab, `\x1b` Escape, and `←↓↑→⇞⇟` the arrows and the page keys.
    pub(crate) fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                '←' => KeyCode::Left,
                '↓' => KeyCode::Down,
                '↑' => KeyCode::Up,
                '→' => KeyCode::Right,
                '⇞' => KeyCode::PageUp,
                '⇟' => KeyCode::PageDown,
                _ => KeyCode::Char(key),
            };
            self.send(Event::Key(code.into()));
        }
        self
    }

    /// Clicks on the first place where the screen shows `text`.
    #[track_caller]
    pub(crate) fn click_on(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        let place =
            (0..).zip(screen.lines()).find_map(|(row, line)| Some((Span::raw(line.split_once(text)?.0).width(), row)));
        let Some((column, row)) = place else { panic!("no {text:?} in\n{screen}") };
        let kind = MouseEventKind::Down(MouseButton::Left);
        self.send(Event::Mouse(MouseEvent { kind, column: column as u16, row, modifiers: KeyModifiers::NONE }))
    }

    /// A user sees a frame before each event.
    pub(crate) fn send(&mut self, event: Event) -> &mut Self {
        self.buffer();
        self.orders.extend(self.app.handle(event));
        self
    }

    pub(crate) fn buffer(&mut self) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| self.app.draw(frame)).unwrap().buffer.clone()
    }

    pub(crate) fn screen(&mut self) -> String {
        let buffer = self.buffer();
        let mut screen = String::new();
        for row in buffer.content.chunks(usize::from(self.size.0.max(1))) {
            let (mut line, mut column) = (String::new(), 0);
            while let Some(cell) = row.get(column) {
                line += cell.symbol();
                column += Span::raw(cell.symbol()).width().max(1);
            }
            screen += line.trim_end();
            screen.push('\n');
        }
        screen
    }

    /// The screen at 80x24 and at 140x40, for a snapshot.
    pub(crate) fn both_sizes(&mut self) -> String {
        let large = self.resize(LARGE.0, LARGE.1).screen();
        format!("{}\n{large}", self.resize(SMALL.0, SMALL.1).screen())
    }

    #[track_caller]
    pub(crate) fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
        self
    }

    #[track_caller]
    pub(crate) fn hides(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "{text:?} is in\n{screen}");
        self
    }

    /// Types `keys` at sizes from nothing up. No size may panic or put a control character on the screen.
    pub(crate) fn survives(&mut self, keys: &str) {
        for (columns, rows) in [(0, 0), (1, 1), (7, 5), (200, 6), (20, 60), (40, 10), (60, 16), SMALL, LARGE] {
            let screen = self.resize(columns, rows).keys(keys).screen();
            assert!(!screen.contains(|c: char| c.is_control() && c != '\n'), "{screen:?}");
        }
    }
}
