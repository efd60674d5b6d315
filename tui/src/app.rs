//! The UI as a whole: which pane is up, what lies over it, and where input goes.

use std::sync::Arc;
use std::time::Duration;

use ratatui::Frame;
use ratatui::crossterm::event::Event;
use ratatui::layout::{Constraint, Layout, Rect};
use whyslow_consultant::Steer;
use whyslow_store::Run;

use crate::chrome::help::Help;
use crate::chrome::input::Input;
use crate::chrome::prompt::{Answer, Prompt, Question};
use crate::chrome::quit::{Choice, QuitQuestion};
use crate::chrome::status::StatusLine;
use crate::chrome::tabs::Tab;
use crate::chrome::{self, header, keys, tabs};
use crate::orders::{Control, Options, Order, Parting, Progress};
use crate::pane::{Gesture, Reaction, Scene};
use crate::panes::Panes;
use crate::theme::Theme;

const PLAYBACK_FRAME: Duration = Duration::from_millis(50);
const OUTPUT_POLL: Duration = Duration::from_millis(250);

/// The terminal UI. It does no terminal I/O and reads no clock.
pub struct App {
    world: World,
    panes: Panes,
    overlay: Option<Overlay>,
    status: StatusLine,
    /// Where the tabs were last drawn.
    tab_bar: Rect,
}

/// What the panes look at.
struct World {
    options: Options,
    theme: Theme,
    run: Arc<Run>,
    revision: u64,
    progress: Progress,
    tab: Tab,
    filters: [String; Tab::ALL.len()],
}

/// While one is up, it takes all input.
enum Overlay {
    Help(Help),
    Prompt(Prompt),
    Quit(QuitQuestion),
}

impl World {
    fn scene(&self) -> Scene<'_> {
        Scene {
            run: &self.run,
            revision: self.revision,
            theme: &self.theme,
            filter: &self.filters[self.tab as usize],
            live: self.progress != Progress::Ended,
            source_dirs: &self.options.source_dirs,
        }
    }

    fn filter(&mut self) -> &mut String {
        &mut self.filters[self.tab as usize]
    }

    fn why_not_steerable(&self) -> Option<&'static str> {
        match (self.progress, self.options.control) {
            (Progress::Ended, _) => Some("The search is over, so there is nothing to steer."),
            (_, Control::None) => Some("`whyslow watch` only looks on. To steer, start the search with --tui."),
            _ => None,
        }
    }
}

impl App {
    pub fn new(options: Options) -> Self {
        Self {
            panes: Panes::new(&options),
            world: World {
                theme: Theme::new(options.colour),
                options,
                run: Arc::default(),
                revision: 0,
                progress: Progress::Live,
                tab: Tab::Search,
                filters: Default::default(),
            },
            overlay: None,
            status: StatusLine::default(),
            tab_bar: Rect::ZERO,
        }
    }

    /// Replaces the run on show. Selections, folds and filters are kept.
    pub fn show(&mut self, run: Arc<Run>, progress: Progress) {
        if progress == Progress::Ended && self.world.progress != Progress::Ended {
            // Nothing may hide the news, or ask about a search that is over.
            self.status = StatusLine::default();
            self.overlay.take_if(|overlay| match overlay {
                Overlay::Help(_) => false,
                Overlay::Prompt(prompt) => prompt.question != Question::Filter,
                Overlay::Quit(_) => true,
            });
        }
        (self.world.run, self.world.progress) = (run, progress);
        self.world.revision += 1;
        self.refresh_output();
    }

    /// Puts a message on the status line for a few seconds.
    pub fn say(&mut self, message: String) {
        self.status.say(message);
    }

    /// Returns whether the screen has changed in the time that has `passed` since the last tick.
    pub fn tick(&mut self, passed: Duration) -> bool {
        self.status.tick(passed) | self.panes.search.tick(passed, &self.world.run.view) | self.refresh_output()
    }

    /// How soon to tick, if anything can change without an event or a new run.
    pub fn next_tick(&self) -> Option<Duration> {
        // The job may outlive the search, and go on writing.
        let follows_output = self.world.tab == Tab::Output && self.world.options.output.is_some();
        let playback = self.panes.search.is_playing().then_some(PLAYBACK_FRAME);
        [self.status.time_left(), playback, follows_output.then_some(OUTPUT_POLL)].into_iter().flatten().min()
    }

    pub fn handle(&mut self, event: Event) -> Option<Order> {
        let input = Input::of(&event)?;
        if input == Input::Suspend {
            return Some(Order::Suspend);
        }
        match self.overlay.take() {
            Some(Overlay::Quit(question)) => self.answer_quit(question, input),
            _ if input == Input::Interrupt => self.quit(),
            Some(Overlay::Prompt(prompt)) => self.answer_prompt(prompt, input),
            Some(Overlay::Help(mut help)) => {
                self.overlay = help.scroll(input).then_some(Overlay::Help(help));
                None
            }
            None => {
                self.status = StatusLine::default();
                self.obey(input)
            }
        }
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let (area, buffer) = (frame.area(), frame.buffer_mut());
        let (world, scene) = (&self.world, self.world.scene());
        if !chrome::fits(area) {
            chrome::draw_too_small(area, buffer, scene.theme);
        } else {
            let (row, rest) = (Constraint::Length(1), Constraint::Fill(1));
            let [top, tab_bar, body, status, key_bar] = Layout::vertical([row, row, rest, row, row]).areas(area);
            let playback = self.panes.search.playback().filter(|_| world.tab == Tab::Search);
            header::draw(top, buffer, &scene, world.progress, playback);
            tabs::draw(tab_bar, buffer, &scene, world.tab);
            self.tab_bar = tab_bar;

            let pane = self.panes.get(world.tab);
            pane.draw(body, buffer, &scene);
            if let Some(Overlay::Prompt(prompt)) = &self.overlay {
                prompt.draw(status, key_bar, buffer, &scene);
            } else {
                self.status.draw(status, buffer, &scene, world.progress);
                keys::draw(key_bar, buffer, scene.theme, pane.keys(), world.why_not_steerable().is_none());
            }
            if let Some(Overlay::Help(help)) = &mut self.overlay {
                help.draw(area, buffer, scene.theme, world.tab, pane.keys());
            }
        }
        // Quitting must work at any size.
        if let Some(Overlay::Quit(question)) = &mut self.overlay {
            question.draw(area, buffer, scene.theme, world.options.control, world.progress);
        }
    }

    fn obey(&mut self, input: Input) -> Option<Order> {
        let offered = Tab::of(&self.world.run.view);
        match input {
            Input::Char('q') => return self.quit(),
            Input::Char(key @ ('n' | 't' | 'b' | 'p' | 'P' | 'w' | 'A' | 'V')) => return self.steer(key),
            Input::Char('?') => self.overlay = Some(Overlay::Help(Help::default())),
            Input::Char('/') => self.ask(Question::Filter),
            Input::Char(digit @ '1'..='8') => self.open(*offered.get(digit as usize - '1' as usize)?),
            Input::NextTab => self.open(self.world.tab.next(offered)),
            Input::PreviousTab => self.open(self.world.tab.previous(offered)),
            Input::Gesture(Gesture::Click(at)) if self.tab_bar.contains(at) => {
                self.open(tabs::at(offered, at.x - self.tab_bar.x)?);
            }
            Input::Gesture(Gesture::Back) if !self.world.filter().is_empty() => self.world.filter().clear(),
            _ => {
                let reaction = self.panes.get(self.world.tab).handle(input.gesture()?, &self.world.scene())?;
                return self.react(reaction);
            }
        }
        None
    }

    fn react(&mut self, reaction: Reaction) -> Option<Order> {
        match reaction {
            Reaction::Steer(steer) => return self.may_steer().then(|| self.order(steer)),
            Reaction::ShowSource(target) => {
                self.open(Tab::Source);
                self.world.filter().clear();
                self.panes.source.show(target, &self.world.scene());
            }
            Reaction::Say(message) => self.say(message),
        }
        None
    }

    fn open(&mut self, tab: Tab) {
        self.panes.search.hold_playback();
        self.world.tab = tab;
        self.refresh_output();
    }

    fn refresh_output(&mut self) -> bool {
        self.world.tab == Tab::Output && self.panes.output.refresh()
    }

    fn steer(&mut self, key: char) -> Option<Order> {
        match key {
            // A report needs no live search.
            'w' => return Some(Order::SaveReport),
            _ if !self.may_steer() => {}
            't' => self.ask(Question::Threshold),
            'b' => self.ask(Question::Budget),
            'A' => self.ask(Question::Probe),
            'V' => self.ask(Question::Variable),
            'n' => return Some(self.order(Steer::StartPhase)),
            'p' if self.world.run.view.summary.paused => return Some(self.order(Steer::Resume)),
            'p' => return Some(self.order(Steer::Pause)),
            _ if self.world.progress == Progress::JobPaused => return Some(Order::ResumeJob),
            _ => return Some(Order::PauseJob),
        }
        None
    }

    /// If not, says why.
    fn may_steer(&mut self) -> bool {
        self.world.why_not_steerable().map(|reason| self.say(reason.to_owned())).is_none()
    }

    fn order(&mut self, steer: Steer) -> Order {
        if matches!(steer, Steer::AddProbe(_)) {
            self.open(Tab::Probes);
            self.world.filter().clear();
        }
        self.status.acknowledge(&steer);
        Order::Steer(steer)
    }

    fn ask(&mut self, question: Question) {
        let text = match question {
            Question::Filter => Some(self.world.filter().clone()),
            Question::Probe => self.panes.get(self.world.tab).function(&self.world.scene()).map(|at| at.function),
            _ => None,
        };
        self.overlay = Some(Overlay::Prompt(Prompt::new(question, text.unwrap_or_default())));
    }

    fn answer_prompt(&mut self, mut prompt: Prompt, input: Input) -> Option<Order> {
        let answer = prompt.handle(input);
        if prompt.question == Question::Filter {
            prompt.text.clone_into(self.world.filter());
        }
        match answer {
            Answer::Pending => self.overlay = Some(Overlay::Prompt(prompt)),
            Answer::Closed => {}
            Answer::Steer(steer) => return Some(self.order(steer)),
        }
        None
    }

    fn quit(&mut self) -> Option<Order> {
        if self.world.why_not_steerable().is_some() {
            return Some(Order::Quit(Parting::Close));
        }
        self.overlay = Some(Overlay::Quit(QuitQuestion::default()));
        None
    }

    fn answer_quit(&mut self, mut question: QuitQuestion, input: Input) -> Option<Order> {
        match question.handle(input) {
            Some(Choice::Part(parting)) => return Some(Order::Quit(parting)),
            Some(Choice::Cancel) => {}
            None => self.overlay = Some(Overlay::Quit(question)),
        }
        None
    }
}
