//! The Search view: the tree of hypotheses, and the detail of the selected one.

mod deck;
mod detail;
mod fields;
mod keys;
mod place;
mod playback;
mod rows;
mod shown;

use std::time::Duration;

pub(crate) use playback::Playback;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Widget};
use shown::Shown;
use whyslow_consultant::{ExperimentId, ExperimentView, Steer, View};
pub(crate) use whyslow_report::search::Mark;
use whyslow_report::search::{Folds, Key, Outline, Row, Tree};

use crate::cursor::Cursor;
use crate::pane::{Gesture, KeyHelp, Pane, Reaction, Scene, SourceTarget};

/// From this width on, the detail stands beside the tree.
const WIDE: u16 = 130;

#[derive(Default)]
pub(crate) struct SearchPane {
    may_steer: bool,
    is_live: bool,
    folds: Folds,
    cursor: Cursor,
    /// Absent until the user moves: the selection then follows the top finding, or the playback.
    chosen: Option<Key>,
    shows_only_detail: bool,
    playback: Option<Playback>,
    /// Where the playback's bar was last drawn.
    track: Rect,
    /// The revision and the filter that the fields below were made for, unless something else has changed since.
    made_for: Option<(u64, String)>,
    /// The experiments at the playback's moment.
    past: Option<Vec<ExperimentView>>,
    tree: Tree,
    rows: Vec<Row>,
}

impl SearchPane {
    pub(crate) fn new(may_steer: bool) -> Self {
        Self { may_steer, ..Self::default() }
    }

    pub(crate) fn playback(&self) -> Option<&Playback> {
        self.playback.as_ref()
    }

    pub(crate) fn is_playing(&self) -> bool {
        self.playback.as_ref().is_some_and(|playback| playback.is_playing)
    }

    pub(crate) fn hold_playback(&mut self) {
        self.playback.iter_mut().for_each(|playback| playback.is_playing = false);
    }

    /// Returns whether the playback has moved on.
    pub(crate) fn tick(&mut self, passed: Duration, view: &View) -> bool {
        let Some(playback) = self.playback.as_mut().filter(|playback| playback.is_playing) else { return false };
        playback.play(passed, view);
        self.made_for = None;
        true
    }

    fn shown<'a>(&'a self, scene: &'a Scene) -> Shown<'a> {
        let experiments = self.past.as_ref().unwrap_or(&scene.run.view.experiments);
        Shown { scene, experiments, tree: &self.tree, playback: self.playback.as_ref() }
    }

    fn update(&mut self, scene: &Scene) {
        self.is_live = scene.live;
        if self
            .made_for
            .as_ref()
            .is_some_and(|(revision, filter)| *revision == scene.revision && filter == scene.filter)
        {
            return;
        }
        self.made_for = Some((scene.revision, scene.filter.to_owned()));
        self.playback.take_if(|_| scene.live);
        let view = &scene.run.view;
        self.past = self.playback.as_ref().map(|playback| playback.experiments(view));
        // The report may put a wait before its costlier cause, and the views must agree on what comes first.
        let lead = || whyslow_report::lines(scene.run, WIDE.into(), scene.live).iter().find_map(|line| line.finding);
        let lead = self.playback.is_none().then(lead).flatten();
        // The ranking is made at the end, so playback has none.
        self.tree = match &self.past {
            Some(past) => Tree::new(past, &[], None),
            None => Tree::new(&view.experiments, &view.findings, lead),
        };
        let followed = match &self.playback {
            Some(playback) => playback.subject(view),
            None => view.findings.get(lead.unwrap_or(0)).map(|finding| finding.experiment),
        };
        let wanted = self.chosen.or(followed.map(Key::Experiment));
        let revealed = if let Some(Key::Experiment(id)) = wanted { self.tree.find(id) } else { None };
        let shown = self.shown(scene);
        let matches = (!scene.filter.is_empty()).then(|| shown.matches());
        let admitted = matches.as_ref().map(|matches| self.tree.with_ancestors(matches));
        let outline =
            Outline { experiments: shown.experiments, tree: &self.tree, folds: &self.folds, revealed, admitted };
        self.rows = outline.rows();
        let fits = |row: &Row| matches.as_ref().is_none_or(|matches| matches.contains(&row.node));
        let found = self.rows.iter().position(|row| Some(row.key) == wanted && (fits(row) || self.chosen.is_some()));
        let first_match = || matches.as_ref().and_then(|_| self.rows.iter().position(fits));
        let index = found.or_else(first_match).unwrap_or(self.cursor.index());
        self.cursor.follow(index.min(self.rows.len().saturating_sub(1)));
    }

    fn selected(&self) -> Option<&Row> {
        self.rows.get(self.cursor.index())
    }

    fn choose_selected(&mut self) {
        self.chosen = self.selected().map(|row| row.key);
    }

    /// Right and left open and close a row, and go down and up the tree where there is nothing to open or close.
    fn fold(&mut self, gesture: Gesture) -> Option<()> {
        let (index, &Row { key, is_open, depth, .. }) = (self.cursor.index(), self.selected()?);
        match (gesture, is_open) {
            (Gesture::Right, Some(true)) => _ = self.cursor.handle(Gesture::Down, self.rows.len()),
            (Gesture::Left, Some(false) | None) => {
                self.cursor.select(self.rows[..index].iter().rposition(|row| row.depth < depth)?);
            }
            (_, is_open) => {
                self.folds.set(key, !is_open?);
                self.made_for = None;
            }
        }
        self.choose_selected();
        Some(())
    }

    fn steer(&mut self, order: fn(ExperimentId) -> Steer) -> Reaction {
        self.choose_selected();
        match self.chosen {
            Some(Key::Experiment(id)) => Reaction::Steer(order(id)),
            Some(_) => Reaction::Say("This row stands for several. Unfold it with Enter, and choose one.".to_owned()),
            None => Reaction::Say("There is nothing here to steer.".to_owned()),
        }
    }

    fn show_source(&self, scene: &Scene) -> Reaction {
        let shown = self.shown(scene);
        let place = self
            .selected()
            .filter(|row| !matches!(row.key, Key::Rejected(_)))
            .and_then(|row| place::locate(&shown.experiments[row.node], shown.finding(row), &scene.run.view));
        match place.as_ref().and_then(SourceTarget::of) {
            Some(target) => Reaction::ShowSource(target),
            None => Reaction::Say("No sample places this row in the job's own code.".to_owned()),
        }
    }

    fn play(&mut self, key: char, scene: &Scene) -> Option<Reaction> {
        let view = &scene.run.view;
        if scene.live || view.decisions.is_empty() {
            let why =
                if scene.live { "Playback is for a search that has ended." } else { "This run has no log to play." };
            return Some(Reaction::Say(why.to_owned()));
        }
        let start = if key == ',' { Playback::at_end } else { Playback::at_start };
        let playback = self.playback.get_or_insert_with(|| start(view));
        match key {
            ',' => playback.step(-1, view),
            '.' => playback.step(1, view),
            '<' => playback.change_speed(0.5),
            '>' => playback.change_speed(2.0),
            _ => playback.toggle(view),
        }
        (self.chosen, self.made_for) = (None, None);
        None
    }

    /// Returns how many rows lie beneath the last one drawn.
    fn draw_tree(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) -> usize {
        let [legend, list] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let window = self.cursor.window(list, self.rows.len());
        let shown = self.shown(scene);
        rows::draw_legend(legend, buffer, &shown);
        if self.rows.is_empty() {
            let why = match scene.filter {
                "" if shown.is_measuring() => " The search is starting.",
                "" => " Nothing was tested.",
                _ => " Nothing matches the filter. Esc clears it.",
            };
            Line::styled(why, scene.theme.faint).render(list, buffer);
        }
        for (index, area) in window.clone().zip(list.rows()) {
            rows::draw(area, buffer, &shown, &self.rows[index], index == self.cursor.index());
        }
        self.rows.len() - window.end
    }
}

impl Pane for SearchPane {
    fn function(&mut self, scene: &Scene) -> Option<SourceTarget> {
        self.show_source(scene).source()
    }

    fn keys(&self) -> &'static [KeyHelp] {
        match (self.is_live, self.may_steer) {
            (true, true) => keys::STEERING,
            (true, false) => keys::WATCHING,
            _ if self.playback.is_some() => keys::PLAYBACK,
            _ => keys::FINISHED,
        }
    }

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction> {
        self.update(scene);
        let before = self.cursor.index();
        match gesture {
            Gesture::Key('r') => return Some(self.steer(Steer::Refine)),
            Gesture::Key('x') => return Some(self.steer(Steer::Prune)),
            Gesture::Key('f') => return Some(self.show_source(scene)),
            Gesture::Enter if self.selected()?.is_open.is_none() => return Some(self.show_source(scene)),
            Gesture::Key(key @ (' ' | ',' | '.' | '<' | '>')) => return self.play(key, scene),
            Gesture::Key('d') => self.shows_only_detail = !self.shows_only_detail,
            Gesture::Key('a') => {
                self.folds.toggle_all();
                self.made_for = None;
            }
            Gesture::Back if self.shows_only_detail => self.shows_only_detail = false,
            Gesture::Back => (self.playback, self.chosen, self.made_for) = (None, None, None),
            Gesture::Enter | Gesture::Left | Gesture::Right => self.fold(gesture)?,
            Gesture::Click(at) if self.track.contains(at) => {
                let progress = f64::from(at.x - self.track.x + 1) / f64::from(self.track.width);
                self.playback.as_mut()?.seek(progress, &scene.run.view);
                (self.chosen, self.made_for) = (None, None);
            }
            Gesture::Click(_) if self.shows_only_detail => {}
            _ if self.cursor.handle(gesture, self.rows.len()) => {
                self.choose_selected();
                if matches!(gesture, Gesture::Click(_)) && self.cursor.index() == before {
                    self.fold(Gesture::Enter)?;
                }
            }
            _ => {}
        }
        None
    }

    fn draw(&mut self, mut area: Rect, buffer: &mut Buffer, scene: &Scene) {
        self.update(scene);
        let (length, rest) = (Constraint::Length, Constraint::Fill(1));
        self.track = Rect::ZERO;
        if let Some(playback) = &self.playback {
            let [top, below] = Layout::vertical([length(deck::HEIGHT), rest]).areas(area);
            deck::draw(top, buffer, &self.shown(scene), playback);
            (self.track, area) = (deck::track(top), below);
        }
        let [tree, detail] = if self.shows_only_detail && !self.rows.is_empty() {
            [Rect::ZERO, area]
        } else if area.width >= WIDE {
            let [tree, border, detail] = Layout::horizontal([rest, length(1), Constraint::Percentage(42)]).areas(area);
            Block::new().borders(Borders::LEFT).border_style(scene.theme.faint).render(border, buffer);
            [tree, detail]
        } else {
            let rows = if self.playback.is_some() { 5 } else { (area.height * 2 / 5).min(10) };
            Layout::vertical([rest, length(rows)]).areas(area)
        };
        let beneath = if tree.is_empty() { 0 } else { self.draw_tree(tree, buffer, scene) };
        if let Some(row) = self.selected() {
            let more = if beneath > 0 && area.width < WIDE { format!("↓ {beneath} more") } else { String::new() };
            detail::draw(detail, buffer, &self.shown(scene), row, Span::styled(more, scene.theme.accent));
        }
    }
}
