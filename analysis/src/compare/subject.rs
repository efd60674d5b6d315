//! A cost described by names alone, so that it can be measured in any run.

use whyslow_consultant::{Finding, View};
use whyslow_metrics::{CodeFocus, Group, Metric, State, Wait, base_name};

use super::side::{Row, Side, ratio, sound};
use crate::cost::time_at_work_s;

/// What compilers add to the names of their copies of a function.
const CLONE_MARKS: [&str; 7] = [".isra.", ".constprop.", ".part.", ".cold", ".llvm.", ".lto_priv.", " [clone "];
/// A profile with more rows than this may have had its light ones merged at random.
const EXACT_ROWS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Code<'a> {
    All,
    Module(&'a str),
    Under(&'a str),
    Group(&'a Group),
    /// A name, and a module if both sides have that module.
    Function(&'a str, Option<&'a str>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Objects<'a> {
    All,
    Named(&'a str),
    /// Those that only one side names, or neither: addresses, ephemeral ports, temporary files.
    Unmatched,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Subject<'a> {
    pub(super) metric: Metric,
    pub(super) code: Code<'a>,
    objects: Objects<'a>,
    pub(super) process: Option<&'a str>,
    /// Whether waits that hold nothing up count too.
    counts_idling: bool,
}

/// A subject's thread time on one side.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Measure {
    pub(super) seen_s: f64,
    /// Time that may be the subject's too.
    pub(super) unseen_s: f64,
    /// The standard error of sampling.
    pub(super) error_s: f64,
}

impl<'a> Subject<'a> {
    pub(super) fn of_finding(finding: &'a Finding, view: &'a View, sides: &[Side; 2]) -> Self {
        let experiment = view.experiments.iter().find(|experiment| experiment.id == finding.experiment);
        let metric = match experiment.map_or(Metric::TotalTime, |experiment| experiment.metric) {
            // These are no states, so the time that holds them stands in.
            Metric::StallTime | Metric::SmallCallTime => Metric::UserTime,
            Metric::DeadlockTime => Metric::LockWait,
            // One finding holds every kind of wait that its cause is behind.
            metric if metric.is_about_ranks() => Metric::RankWait,
            Metric::SmallMessageTime => Metric::TransferTime,
            metric => metric,
        };
        let is_in_one_call = metric == Metric::RankWait && finding.other_calls.is_empty();
        let is_of_whole_job = metric.is_about_team() || matches!(metric, Metric::ProcessorWait | Metric::ThrottledTime);
        if is_of_whole_job && !is_in_one_call {
            return Self { counts_idling: true, ..Self::of_functions(metric, Code::All, sides) };
        }
        let place = &finding.focus;
        let module = place.module.as_deref().and_then(|module| shared_module(base_name(module), sides));
        let code = match (&place.function, experiment.map(|experiment| &experiment.focus.code)) {
            (Some(name), _) if !finding.spread => Code::Function(source_name(name), module),
            (_, Some(CodeFocus::Group(group))) => Code::Group(group),
            (Some(name), _) => Code::Under(source_name(name)),
            (None, Some(CodeFocus::Module(path))) => Code::Module(base_name(path)),
            (None, _) => Code::All,
        };
        let objects = match place.object.as_deref() {
            None => Objects::All,
            Some(name) if is_shared(name, sides) => Objects::Named(name),
            Some(_) => Objects::Unmatched,
        };
        let is_placed = code != Code::All || objects != Objects::All;
        let process = place.process.as_deref().filter(|_| !is_placed && sides.iter().any(|it| it.processes.len() > 1));
        Self { metric, code, objects, process, counts_idling: is_placed }
    }

    pub(super) fn of_functions(metric: Metric, code: Code<'a>, sides: &[Side; 2]) -> Self {
        // That one thread idles is just what sets it apart from another.
        let counts_idling = sides[0].part.is_task();
        Self { metric, code, objects: Objects::All, process: None, counts_idling }
    }

    /// As in the search, a cost belongs to the most specific subject that holds it.
    pub(super) fn specificity(&self) -> impl Ord + use<> {
        let code = match self.code {
            Code::All => 0,
            Code::Module(_) => 1,
            Code::Under(_) => 2,
            Code::Group(_) => 3,
            Code::Function(..) => 4,
        };
        let metric = Metric::OF_STATES.iter().position(|metric| *metric == self.metric);
        (metric, code, self.objects != Objects::All, self.process.is_some())
    }

    pub(super) fn time_s(&self, row: &Row) -> f64 {
        let raw = row.raw;
        let at_work_s = time_at_work_s(raw).max(sound(raw.critical_s)).min(raw.time_s);
        row.weight * if self.counts_idling { raw.time_s } else { at_work_s }
    }

    /// Small messages are transfers until their sizes have been measured, so the two are one kind here.
    pub(super) fn includes(&self, state: State) -> bool {
        self.metric.includes(state) || (self.metric == Metric::TransferTime && Metric::SmallMessageTime.includes(state))
    }

    pub(super) fn holds(&self, row: &Row, sides: &[Side; 2]) -> bool {
        let stack = row.raw.stack.as_deref();
        self.includes(row.raw.state)
            && self.process.is_none_or(|process| process == row.process)
            && match self.code {
                Code::All => true,
                Code::Module(module) => row.own.is_some_and(|own| own.1 == module),
                Code::Group(group) => stack.is_some_and(|stack| group.depth_in(stack).is_some()),
                Code::Under(name) => stack.is_some_and(|stack| {
                    let mut names = stack.frames().iter().map(|frame| &frame.function.name);
                    names.any(|called| called.starts_with(name) && source_name(called) == name)
                }),
                Code::Function(name, module) => {
                    row.own.is_some_and(|own| own.0 == name && module.is_none_or(|module| module == own.1))
                }
            }
            && match self.objects {
                Objects::All => true,
                Objects::Named(name) => row.object == Some(name),
                Objects::Unmatched => row.object.is_none_or(|name| !is_shared(name, sides)),
            }
    }

    /// Whether a row that it does not hold might be its own, had more been seen.
    fn may_hold(&self, row: &Row, spins: bool) -> bool {
        let (state, stack) = (row.raw.state, row.raw.stack.as_deref());
        let is_of_kind = self.includes(state);
        let may_be_of_kind = match state {
            State::Blocked(Wait::Unknown) => self.is_wait(),
            State::User => stack.is_none() && (spins || self.metric == Metric::AllocatorTime),
            _ => false,
        };
        let is_unplaced = match (stack, self.code) {
            (None, _) => true,
            (Some(stack), Code::Under(_) | Code::Group(_)) => stack.is_truncated(),
            (Some(stack), _) => stack.is_truncated() && row.own.is_none(),
        };
        self.process.is_none_or(|process| process == row.process) && (is_of_kind || may_be_of_kind) && is_unplaced
    }

    pub(super) fn is_wait(&self) -> bool {
        !self.metric.is_processor_time()
    }

    /// Its time on both sides, less what `narrower` subjects hold.
    pub(super) fn measure(&self, sides: &[Side; 2], narrower: &[&Subject]) -> [Measure; 2] {
        let is_spin = |row: &Row| matches!(row.raw.state, State::Spinning(_)) && self.holds(row, sides);
        let spins = sides.iter().flat_map(|side| &side.rows).any(is_spin);
        sides.each_ref().map(|side| {
            let (mut measure, mut variance) = (Measure::default(), 0.0);
            let (mut pool_s, mut pool_samples) = (0.0, 0.0);
            for row in &side.rows {
                let (time_s, samples) = (self.time_s(row), row.raw.samples as f64);
                let is_sampled = row.raw.stack.is_some();
                if is_sampled && row.raw.state.wait().is_some() == self.is_wait() {
                    (pool_s, pool_samples) = (pool_s + row.time_s(), pool_samples + samples);
                }
                if !self.holds(row, sides) {
                    measure.unseen_s += if self.may_hold(row, spins) { time_s } else { 0.0 };
                } else if !is_sampled && narrower.iter().any(|it| !it.holds(row, sides) && it.may_hold(row, false)) {
                    measure.unseen_s += time_s;
                } else if !narrower.iter().any(|other| other.holds(row, sides)) {
                    measure.seen_s += time_s;
                    let is_merged = side.rows.len() > EXACT_ROWS && time_s < side.duration_s / EXACT_ROWS as f64;
                    let draws = if is_merged { 1.0 } else { samples.max(1.0) };
                    variance += if is_sampled { time_s * time_s / draws } else { 0.0 };
                }
            }
            // Counters give the total, and samples only divide it. Even none at all leave a sample's worth of doubt.
            let rest = 1.0 - ratio(measure.seen_s, pool_s).min(1.0);
            Measure { error_s: (variance * rest).sqrt().hypot(ratio(pool_s, pool_samples)), ..measure }
        })
    }
}

fn is_shared(object: &str, sides: &[Side; 2]) -> bool {
    sides.iter().all(|side| side.objects.contains(object))
}

/// A binary is often kept under another name to be compared with, so a module that one side lacks tells nothing.
pub(super) fn shared_module<'a>(module: &'a str, sides: &[Side; 2]) -> Option<&'a str> {
    sides.iter().all(|side| side.modules.contains(module)).then_some(module)
}

pub(super) fn source_name(function: &str) -> &str {
    let marks = function.match_indices(['.', ' ']).map(|(at, _)| function.split_at(at));
    let mut clones = marks.filter(|(_, rest)| CLONE_MARKS.iter().any(|mark| rest.starts_with(mark)));
    clones.next().filter(|_| !function.contains("+0x")).map_or(function, |(name, _)| name)
}
