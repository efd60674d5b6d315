//! How much of each kind of time the costliest resources take, over time, whether or not any experiment asks.

use std::collections::BTreeMap;

use std::sync::Arc;

use whyslow_metrics::{
    Cell, CodeFocus, Focus, Function, Grid, LaneId, MachineFocus, Measurement, Metric, Object, State,
};

use crate::sketch::OrderedMap;
use crate::table::{Row, Table};
use crate::view::Span;

const MOST_OF_A_KIND: usize = 32;
/// A resource keeps its place by its use over the whole run, or over about this much of the past.
const RECENT_S: f64 = 5.0;

/// The total is left to the reader, who can add up its parts.
const METRICS: [Metric; Metric::OF_STATES.len() - 1] = {
    let [_total, parts @ ..] = Metric::OF_STATES;
    parts
};

/// A focus that is narrowed along one axis at most.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource<'a> {
    Job,
    Process(&'a str),
    Thread(LaneId),
    Module(&'a str),
    Function(&'a Arc<Function>),
    Object(&'a Arc<Object>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Job,
    Process,
    Thread,
    Module,
    Function,
    Object,
}

impl<'a> Resource<'a> {
    fn all_of(row: &Row<'a>, table: &Table<'a>) -> impl Iterator<Item = Self> {
        let (site, function) = (row.site, row.site.function());
        [Self::Job, Self::Process(&table.lane(site.lane).process), Self::Thread(site.lane)]
            .into_iter()
            .chain(function.map(|function| Self::Module(&function.module)))
            .chain(function.map(Self::Function))
            .chain(site.object.as_ref().map(Self::Object))
    }

    fn focus(self) -> (Kind, Focus) {
        let on_machine = |machine| Focus { machine, ..Focus::default() };
        let in_code = |code| Focus { code, ..Focus::default() };
        match self {
            Self::Job => (Kind::Job, Focus::default()),
            Self::Process(name) => (Kind::Process, on_machine(MachineFocus::Process(name.to_owned()))),
            Self::Thread(lane) => (Kind::Thread, on_machine(MachineFocus::Thread(lane))),
            Self::Module(path) => (Kind::Module, in_code(CodeFocus::Module(path.to_owned()))),
            Self::Function(function) => (Kind::Function, in_code(CodeFocus::Function(Arc::clone(function)))),
            Self::Object(object) => (Kind::Object, Focus { object: Some(Arc::clone(object)), ..Focus::default() }),
        }
    }
}

/// One resource's part of a batch, in threads.
#[derive(Default)]
struct Load {
    total: f64,
    by_metric: [f64; METRICS.len()],
}

impl Load {
    fn add(&mut self, state: State, threads: f64) {
        self.total += threads;
        let sums = METRICS.iter().zip(&mut self.by_metric);
        sums.filter(|(metric, _)| metric.includes(state)).for_each(|(_, sum)| *sum += threads);
    }
}

#[derive(Default)]
struct Account {
    cells: BTreeMap<Metric, Cell>,
    total_s: f64,
    recent: f64,
    /// It may have had time before it was followed, so its past is a gap and not zero.
    joined_late: bool,
}

#[derive(Default)]
struct Accounts {
    followed: OrderedMap<Focus, Account>,
    has_overflowed: bool,
}

impl Accounts {
    /// Follows `focus`, if there is room or it outweighs another.
    fn admit(&mut self, focus: &Focus, recent: f64, now_s: f64) {
        if self.followed.contains_key(focus) {
            return;
        }
        if self.followed.len() == MOST_OF_A_KIND {
            let weights = self.followed.values().map(|account| account.recent.max(account.total_s / now_s));
            let lightest = weights.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            self.has_overflowed = true;
            let Some((index, _)) = lightest.filter(|(_, weight)| *weight < recent) else { return };
            self.followed.swap_remove_index(index);
        }
        self.followed.insert(focus.clone(), Account { joined_late: self.has_overflowed, ..Account::default() });
    }
}

#[derive(Default)]
pub(crate) struct Usage {
    kinds: OrderedMap<Kind, Accounts>,
    /// Zero wherever the measurement was on: the past of a cell that has only now had any time.
    blanks: BTreeMap<Option<Measurement>, Cell>,
}

impl Usage {
    /// `table` holds one batch.
    pub(crate) fn record(&mut self, [start_s, end_s]: Span, table: &Table) {
        let length_s = end_s - start_s;
        let step = 1.0 - (-length_s / RECENT_S).exp();
        let mut loads = OrderedMap::<Resource, Load>::default();
        for row in table.times() {
            for resource in Resource::all_of(row, table) {
                loads.entry(resource).or_default().add(row.site.state, row.amount.time_s / length_s);
            }
        }
        let admit = |(resource, load): (Resource, Load)| {
            let (kind, focus) = resource.focus();
            self.kinds.entry(kind).or_default().admit(&focus, load.total * step, end_s);
            (focus, load)
        };
        let loads: OrderedMap<Focus, Load> = loads.into_iter().map(admit).collect();

        let was_on = |source: Option<Measurement>| table.profiles[0].looks_by(source) > 0.0;
        let idle = Load::default();
        for (focus, account) in self.kinds.values_mut().flat_map(|accounts| &mut accounts.followed) {
            let load = loads.get(focus).unwrap_or(&idle);
            account.total_s += load.total * length_s;
            account.recent += (load.total - account.recent) * step;
            for (metric, threads) in METRICS.into_iter().zip(load.by_metric) {
                let source = metric.source(focus);
                if (threads > 0.0 || account.cells.contains_key(&metric)) && was_on(source) {
                    let past =
                        || self.blanks.get(&source).filter(|_| !account.joined_late).cloned().unwrap_or_default();
                    account.cells.entry(metric).or_insert_with(past).record(start_s..end_s, threads);
                }
            }
        }
        for source in Measurement::ALL.map(Some).into_iter().chain([None]).filter(|source| was_on(*source)) {
            self.blanks.entry(source).or_default().record(start_s..end_s, 0.0);
        }
    }

    pub(crate) fn grid(&self) -> Grid {
        let mut grid = Grid::default();
        for (focus, account) in self.kinds.values().flat_map(|accounts| &accounts.followed) {
            account.cells.iter().for_each(|(metric, cell)| grid.insert(*metric, focus.clone(), cell.clone()));
        }
        grid
    }
}
