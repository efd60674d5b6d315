//! The Grid view: metrics by resources.

mod column;
mod draw;
mod labels;
mod outline;
mod probed;

use std::collections::HashSet;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use whyslow_analysis::resources::{Period, Probed, Resource, Resources, Statistic};
use whyslow_metrics::{Axis, Function};

use crate::cursor::Cursor;
use crate::pane::{Gesture, KeyHelp, Pane, Reaction, Scene, SourceTarget};
use column::Column;
use outline::{Outline, Path, Row, Sort};

/// What every cell holds.
#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Value(Statistic),
    Histogram,
}

impl Shown {
    fn next(self) -> Self {
        match self {
            Self::Value(Statistic::Mean) => Self::Histogram,
            Self::Histogram => Self::Value(Statistic::Current),
            Self::Value(Statistic::Current) => Self::Value(Statistic::Minimum),
            Self::Value(Statistic::Minimum) => Self::Value(Statistic::Maximum),
            Self::Value(Statistic::Maximum) => Self::Value(Statistic::Mean),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Value(Statistic::Mean) => "mean",
            Self::Value(Statistic::Current) => "current",
            Self::Value(Statistic::Minimum) => "minimum",
            Self::Value(Statistic::Maximum) => "maximum",
            Self::Histogram => "history",
        }
    }

    /// What the rows are sorted by.
    fn statistic(self) -> Statistic {
        if let Self::Value(statistic) = self { statistic } else { Statistic::Mean }
    }
}

/// What a key or a click does. A column without a metric is that of the names.
#[derive(Clone, Copy)]
enum Action {
    Show(Axis),
    NextShown,
    StepPhase(isize),
    Select(Option<Column>),
    Sort(Option<Column>),
    /// Opens or closes the selected row.
    Toggle,
}

pub(crate) struct GridPane {
    axis: Axis,
    phase: Option<u32>,
    shown: Shown,
    sort: Sort,
    toggled: HashSet<Path>,
    /// What the user last chose. The cursor is as near to it as the rows allow.
    selected: Path,
    cursor: Cursor,
    column: Option<Column>,
    first_column: usize,
    /// What can be clicked, as it was last drawn.
    targets: Vec<(Rect, Action)>,
    table: Option<(TableKey, Rc<Resources>)>,
    rows: Vec<Row>,
    /// The filter that `rows` was made with, unless they are out of date.
    rows_filter: Option<String>,
}

/// The revision, the hierarchy and the phase.
type TableKey = (u64, Axis, Option<u32>);

impl Default for GridPane {
    fn default() -> Self {
        Self {
            axis: Axis::Code,
            phase: None,
            shown: Shown::Value(Statistic::Mean),
            sort: Sort { metric: Some(Column::TOTAL), reversed: false },
            toggled: HashSet::new(),
            selected: Path::new(),
            cursor: Cursor::default(),
            column: Some(Column::TOTAL),
            first_column: 0,
            targets: Vec::new(),
            table: None,
            rows: Vec::new(),
            rows_filter: None,
        }
    }
}

impl GridPane {
    /// Brings the table and its rows up to date.
    fn refresh(&mut self, scene: &Scene) -> Rc<Resources> {
        let (view, key) = (&scene.run.view, (scene.revision, self.axis, self.phase));
        let table = match self.table.take() {
            Some((kept_for, table)) if kept_for == key => table,
            _ => {
                self.rows_filter = None;
                let is_open = |function: &Function| {
                    self.toggled
                        .iter()
                        .any(|path| matches!(path.last(), Some(Resource::Function(open)) if **open == *function))
                };
                Rc::new(Resources::new(view, self.axis, Period::new(view, self.phase), is_open))
            }
        };
        if self.rows_filter.as_deref() != Some(scene.filter) {
            let metrics = Column::all(&table, view);
            for metric in [&mut self.column, &mut self.sort.metric] {
                *metric = metric.map(|metric| if metrics.contains(&metric) { metric } else { Column::TOTAL });
            }
            let (sort, statistic, toggled) = (self.sort, self.shown.statistic(), &self.toggled);
            self.rows = Outline { table: &table, scene, sort, statistic, toggled }.rows();
            self.rows_filter = Some(scene.filter.to_owned());
            self.cursor.select(outline::find(&table, &self.rows, &self.selected));
        }
        self.table = Some((key, Rc::clone(&table)));
        table
    }

    fn act(&mut self, action: Action, table: &Resources, scene: &Scene) -> Option<Reaction> {
        match action {
            Action::Select(column) => {
                self.column = column;
                return None;
            }
            Action::Show(axis) => self.axis = axis,
            Action::NextShown => self.shown = self.shown.next(),
            Action::StepPhase(_) if scene.run.view.phases.len() < 2 => {
                return Some(Reaction::Say("This run has only one phase.".to_owned()));
            }
            Action::StepPhase(step) => {
                let periods: Vec<_> = scene.run.view.phases.iter().map(|phase| Some(phase.id)).chain([None]).collect();
                let index = periods.iter().position(|phase| *phase == table.period().phase())?;
                self.phase = periods[(index + periods.len()).saturating_add_signed(step) % periods.len()];
            }
            Action::Sort(metric) => {
                self.sort = Sort { metric, reversed: self.sort.metric == metric && !self.sort.reversed };
                self.column = metric;
            }
            Action::Toggle => {
                let path = self.path(table);
                if !self.toggled.remove(&path) {
                    self.toggled.insert(path);
                }
                self.table = None;
            }
        }
        self.rows_filter = None;
        None
    }

    fn path(&self, table: &Resources) -> Path {
        outline::path(table, &self.rows, self.cursor.index())
    }

    fn column_beside(&self, step: isize, table: &Resources, scene: &Scene) -> Option<Action> {
        let columns: Vec<_> =
            [None].into_iter().chain(Column::all(table, &scene.run.view).into_iter().map(Some)).collect();
        let index = columns.iter().position(|column| *column == self.column)?.checked_add_signed(step)?;
        columns.get(index).copied().map(Action::Select)
    }

    fn show_source(&self, table: &Resources) -> Reaction {
        let show = |function: &Function, line| {
            let (function, module) = (function.name.clone(), Some(function.module.clone()));
            Reaction::ShowSource(SourceTarget { function, module, line })
        };
        let path = self.path(table);
        let function =
            path.iter().find_map(|each| if let Resource::Function(function) = each { Some(function) } else { None });
        match path.last() {
            Some(Resource::Function(function) | Resource::Caller(Some(function))) => show(function, None),
            Some(Resource::Loop(lines)) if let Some(function) = function => show(function, Some(lines.first_line)),
            Some(Resource::Line(frame)) => show(&frame.function, frame.line),
            Some(Resource::Probed(Probed(site))) => {
                let (function, module) = (site.name.clone(), Some(site.module.clone()));
                Reaction::ShowSource(SourceTarget { function, module, line: None })
            }
            _ => Reaction::Say("Select a function or a line to see its source.".to_owned()),
        }
    }
}

impl Pane for GridPane {
    fn keys(&self) -> &'static [KeyHelp] {
        &[
            KeyHelp { keys: "c m o", label: "rows", meaning: "list the code, the machine or the objects" },
            KeyHelp { keys: "Enter", label: "open", meaning: "open or close a row; a function has lines and callers" },
            KeyHelp { keys: "s", label: "sort", meaning: "sort by this column, or the other way round" },
            KeyHelp { keys: "v", label: "value", meaning: "show mean, history, current, minimum or maximum" },
            KeyHelp { keys: "[ ]", label: "phase", meaning: "show one phase, or the whole run" },
            KeyHelp { keys: "f", label: "source", meaning: "show the function's source" },
            KeyHelp { keys: "←→", label: "column", meaning: "select a column" },
        ]
    }

    fn handle(&mut self, gesture: Gesture, scene: &Scene) -> Option<Reaction> {
        let table = self.refresh(scene);
        let before = self.cursor.index();
        let has_moved = self.cursor.handle(gesture, self.rows.len());
        if has_moved {
            self.selected = self.path(&table);
        }
        let row = self.rows.get(self.cursor.index())?;
        let resource = &table.nodes()[row.node].resource;
        let action = match gesture {
            Gesture::Key('c') => Action::Show(Axis::Code),
            Gesture::Key('m') => Action::Show(Axis::Machine),
            Gesture::Key('o') => Action::Show(Axis::Object),
            Gesture::Key('v') => Action::NextShown,
            Gesture::Key('[') => Action::StepPhase(-1),
            Gesture::Key(']') => Action::StepPhase(1),
            Gesture::Key('s') => Action::Sort(self.column),
            Gesture::Left => self.column_beside(-1, &table, scene)?,
            Gesture::Right => self.column_beside(1, &table, scene)?,
            Gesture::Key('f') => return Some(self.show_source(&table)),
            Gesture::Enter if matches!(resource, Resource::Line(_) | Resource::Caller(_)) => {
                return Some(self.show_source(&table));
            }
            Gesture::Enter => Action::Toggle,
            Gesture::Back => {
                self.cursor.select(row.parent?);
                self.selected = self.path(&table);
                return None;
            }
            Gesture::Click(at) => match self.targets.iter().find(|(place, _)| place.contains(at)) {
                Some((_, action)) => *action,
                None if has_moved && self.cursor.index() == before => Action::Toggle,
                None => return None,
            },
            _ => return None,
        };
        self.act(action, &table, scene)
    }

    fn function(&mut self, scene: &Scene) -> Option<SourceTarget> {
        let table = self.refresh(scene);
        self.show_source(&table).source()
    }

    fn draw(&mut self, area: Rect, buffer: &mut Buffer, scene: &Scene) {
        let table = self.refresh(scene);
        self.paint(&table, area, buffer, scene);
    }
}
