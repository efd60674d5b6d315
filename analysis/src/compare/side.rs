//! One side of a comparison: a run, or a part of one.

use std::collections::BTreeSet;
use std::path::Path;

use whyslow_consultant::{ExperimentView, Finding, ProfileRow, Status};
use whyslow_metrics::{CodeFocus, LaneId, Metric, ObjectKind, State, base_name};
use whyslow_store::Run;

use super::Doubt;
use super::subject::source_name;
use crate::cost::sound_rows;
use crate::ranks::thread_number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    Thread(LaneId),
    Rank(u32),
    Phase(u32),
}

impl Part {
    /// Whether it runs beside the part that it is compared with, so that their seconds compare.
    pub(super) fn is_task(self) -> bool {
        matches!(self, Self::Thread(_) | Self::Rank(_))
    }
}

/// A row of the profile, with the names that survive a rebuild.
pub(super) struct Row<'a> {
    pub(super) raw: &'a ProfileRow,
    /// The part of `raw` that is this side's: less than all for a rank that was folded with others.
    pub(super) weight: f64,
    /// The function that is charged, and its module.
    pub(super) own: Option<(&'a str, &'a str)>,
    pub(super) process: &'a str,
    /// None for a lock that is known only by its address.
    pub(super) object: Option<&'a str>,
}

pub struct Side<'a> {
    pub run: &'a Run,
    pub part: Part,
    /// The elapsed time, or the life of a thread or a rank.
    pub duration_s: f64,
    /// The part of it that was lost to other jobs, quotas and stops.
    pub machine_s: f64,
    pub(super) rows: Vec<Row<'a>>,
    pub(super) modules: BTreeSet<&'a str>,
    pub(super) objects: BTreeSet<&'a str>,
    pub(super) processes: BTreeSet<&'a str>,
}

impl Row<'_> {
    pub(super) fn time_s(&self) -> f64 {
        self.raw.time_s * self.weight
    }
}

impl<'a> Side<'a> {
    pub fn new(run: &'a Run, part: Part) -> Self {
        let view = &run.view;
        let weight = |row: &ProfileRow| match part {
            Part::Whole => Some(1.0),
            Part::Thread(lane) => (row.lane == lane).then_some(1.0),
            Part::Rank(rank) => {
                let ranks = &view.lanes.get(usize::from(row.lane.0))?.ranks;
                ranks.contains(rank).then(|| 1.0 / ranks.copies())
            }
            Part::Phase(phase) => (row.phase == phase).then_some(1.0),
        };
        let rows = sound_rows(view).filter_map(|raw| Some((raw, weight(raw)?))).map(|(raw, weight)| {
            let own = raw.stack.as_ref().and_then(|stack| stack.own_function());
            let object = raw.object.as_ref().filter(|it| it.kind != ObjectKind::Lock || !it.name.starts_with("0x"));
            Row {
                raw,
                weight,
                own: own.map(|function| (source_name(&function.name), base_name(&function.module))),
                process: view.lanes.get(usize::from(raw.lane.0)).map_or("", |lane| &lane.process),
                object: object.map(|object| object.name.as_str()),
            }
        });
        let rows: Vec<Row> = rows.collect();
        let duration_s = sound(match part {
            Part::Whole => view.summary.elapsed_s,
            Part::Thread(_) => rows.iter().map(Row::time_s).sum(),
            Part::Rank(_) => of_main_thread(run, &rows).map(Row::time_s).sum(),
            Part::Phase(id) => {
                let spans = view.phases.iter().filter(|phase| phase.id == id).flat_map(|phase| &phase.spans);
                spans.map(|[start, end]| end - start).sum()
            }
        });
        Self {
            run,
            part,
            duration_s,
            machine_s: machine_s(run, part, &rows).min(duration_s),
            modules: rows.iter().filter_map(|row| Some(row.own?.1)).collect(),
            objects: rows.iter().filter_map(|row| row.object).collect(),
            processes: rows.iter().map(|row| row.process).collect(),
            rows,
        }
    }

    /// Whether it covers a job from its start to its end.
    pub(super) fn is_whole_job(&self) -> bool {
        self.part == Part::Whole && self.run.info.complete && !self.run.info.attached
    }

    pub fn tid(&self) -> Option<u32> {
        let Part::Thread(lane) = self.part else { return None };
        self.run.view.lanes.get(usize::from(lane.0))?.tid
    }

    pub(super) fn machine_share(&self) -> f64 {
        ratio(self.machine_s, self.duration_s)
    }

    pub fn is_too_short(&self) -> bool {
        self.run.view.summary.too_short || self.rows.is_empty() || self.duration_s == 0.0
    }

    /// What kept this side's search from a finding of the other's.
    pub(super) fn blindness(&self, finding: &Finding) -> Option<Doubt> {
        let covers = |experiment: &&ExperimentView| {
            // Names nest as paths do.
            Path::new(&finding.hypothesis).starts_with(&experiment.hypothesis)
                && match &experiment.focus.code {
                    CodeFocus::Function(function) => finding.focus.function.as_ref() == Some(&function.name),
                    CodeFocus::Under(function) => finding.focus.stack.contains(&function.name),
                    _ => true,
                }
        };
        self.run.view.experiments.iter().filter(covers).find_map(|experiment| match experiment.status {
            Status::Pruned => Some(Doubt::Pruned),
            Status::Unmeasurable => Some(Doubt::Unmeasurable),
            _ => None,
        })
    }
}

fn of_main_thread<'r, 'a>(run: &'r Run, rows: &'r [Row<'a>]) -> impl Iterator<Item = &'r Row<'a>> {
    rows.iter().filter(|row| thread_number(&run.view.lanes, row.raw.lane) == 0)
}

fn machine_s(run: &Run, part: Part, rows: &[Row]) -> f64 {
    let rows: Vec<&Row> =
        if matches!(part, Part::Rank(_)) { of_main_thread(run, rows).collect() } else { rows.iter().collect() };
    let lost_s = |wanted: fn(State) -> bool| -> f64 {
        let rows = rows.iter().filter(|row| wanted(row.raw.state));
        rows.map(|row| if part.is_task() { row.time_s() } else { sound(row.raw.critical_s) }).sum()
    };
    // Threads that crowd each other are the job's doing, and only a finding's gain tells the two apart.
    let is_shortage = |finding: &&Finding| {
        let experiment = run.view.experiments.iter().find(|experiment| experiment.id == finding.experiment);
        experiment.is_some_and(|it| matches!(it.metric, Metric::ProcessorWait | Metric::ThrottledTime))
    };
    let shortages = run.view.findings.iter().filter(is_shortage).filter(|_| part == Part::Whole);
    let foreign_s = shortages.map(|finding| sound(finding.gain * run.view.summary.elapsed_s)).reduce(|a, b| a + b);
    foreign_s.unwrap_or_else(|| lost_s(State::is_queued))
        + lost_s(|state| matches!(state, State::Stopped | State::Unknown))
}

/// A file may hold any number.
pub(super) fn sound(seconds: f64) -> f64 {
    if seconds > 0.0 && seconds < 1e15 { seconds } else { 0.0 }
}

pub(super) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
