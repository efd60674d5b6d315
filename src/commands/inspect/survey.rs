//! A program's structure and what the planner says of each point, in the shape of the JSON form.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use whyslow_patch::{Action, Place, Plan, Refusal};
use whyslow_structure::{Flow, Program, Routine, Sources};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    /// Only entries and exits are planned, and loops have no lines.
    Functions,
    Points,
}

#[derive(Serialize)]
pub(super) struct Survey<'a> {
    pub(super) binary: &'a str,
    pub(super) functions: Vec<Function<'a>>,
    pub(super) summary: Summary,
    /// Why a part of the file is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) problem: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Function<'a> {
    pub(super) name: &'a str,
    pub(super) symbols: &'a [String],
    pub(super) address: u64,
    pub(super) size: u64,
    pub(super) exported: bool,
    pub(super) ifunc: bool,
    pub(super) file: Option<Arc<str>>,
    pub(super) line: Option<u32>,
    pub(super) cold_parts: Vec<[u64; 2]>,
    /// These three are absent if the code cannot be followed.
    pub(super) callees: Option<Vec<String>>,
    pub(super) indirect_calls: Option<bool>,
    pub(super) loops: Option<Vec<Loop>>,
    pub(super) points: Vec<Point>,
}

#[derive(Serialize)]
pub(super) struct Loop {
    pub(super) head: u64,
    pub(super) depth: usize,
    /// The function that it is written in, which may be an inlined one.
    pub(super) function: Option<String>,
    pub(super) file: Option<Arc<str>>,
    #[serde(flatten)]
    pub(super) lines: Option<whyslow_metrics::Loop>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Entry,
    Exit,
    Timed,
    Call,
    Loop,
}

#[derive(Serialize)]
pub(super) struct Point {
    pub(super) kind: Kind,
    /// As `--probe` takes it.
    pub(super) probe: String,
    pub(super) refusal: Option<Refused>,
}

#[derive(Serialize)]
pub(super) struct Refused {
    pub(super) reason: &'static str,
    pub(super) detail: String,
}

#[derive(Default, Serialize)]
pub(super) struct Summary {
    pub(super) points: BTreeMap<Kind, Tally>,
    pub(super) exported_entries: Tally,
}

#[derive(Default, Serialize)]
pub(super) struct Tally {
    pub(super) total: u64,
    pub(super) can_be_probed: u64,
    /// By reason.
    pub(super) refusals: BTreeMap<&'static str, u64>,
}

impl Tally {
    fn add(&mut self, point: &Point) {
        self.total += 1;
        match &point.refusal {
            Some(refusal) => *self.refusals.entry(refusal.reason).or_default() += 1,
            None => self.can_be_probed += 1,
        }
    }
}

impl<'a> Survey<'a> {
    pub(super) fn of(program: &'a Program, routines: &[&'a Routine], detail: Detail) -> Self {
        let mut sources = Sources::new(program);
        let functions: Vec<_> = routines.iter().map(|routine| survey(program, routine, &mut sources, detail)).collect();
        let mut summary = Summary::default();
        for function in &functions {
            for point in &function.points {
                summary.points.entry(point.kind).or_default().add(point);
                if function.exported && point.kind == Kind::Entry {
                    summary.exported_entries.add(point);
                }
            }
        }
        let module = program.module();
        Self { binary: module.path(), functions, summary, problem: module.problem().map(ToString::to_string) }
    }
}

fn survey<'a>(program: &Program, routine: &'a Routine, sources: &mut Sources, detail: Detail) -> Function<'a> {
    let flow = program.flow(routine).ok();
    let flow = flow.as_deref();
    let start = sources.line_at(routine.range.start);
    let callees = flow.map(|flow| flow.callees().into_iter().map(|callee| program.name_of(callee)).collect::<Vec<_>>());
    let loops = flow.map(|flow| loops(flow, sources, detail));

    let mut wanted = vec![
        (Kind::Entry, "@entry".to_owned(), vec![Place::Entry]),
        (Kind::Exit, "@exit".to_owned(), vec![Place::Exits]),
        (Kind::Timed, String::new(), vec![Place::Entry]),
    ];
    if let Some((flow, loops)) = flow.zip(loops.as_ref()).filter(|_| detail == Detail::Points) {
        let calls = flow.calls.iter().map(|call| (program.name_of(&call.callee), Place::CallSite(call.address)));
        wanted.extend(grouped(Kind::Call, "@call", calls));
        let heads = loops.iter().map(|each| (line_naming(each, loops), Place::LoopHead(each.head)));
        wanted.extend(grouped(Kind::Loop, "@loop", heads));
    }
    let point = |(kind, words, places): (Kind, String, Vec<Place>)| Point {
        kind,
        probe: format!("{}{words}", routine.name),
        refusal: refusal(program, routine, kind, &places)
            .map(|refusal| Refused { reason: refusal.kind(), detail: refusal.to_string() }),
    };
    Function {
        name: &routine.name,
        symbols: &routine.symbols,
        address: routine.range.start,
        size: routine.range.end - routine.range.start,
        exported: routine.is_exported,
        ifunc: routine.is_ifunc,
        line: start.as_ref().map(|start| start.line),
        file: start.map(|start| start.file),
        cold_parts: flow.iter().flat_map(|flow| &flow.parts[1..]).map(|part| [part.start, part.end]).collect(),
        indirect_calls: callees.as_ref().map(|callees| callees.contains(&None)),
        callees: callees.map(|callees| {
            let mut names: Vec<_> = callees.into_iter().flatten().collect();
            names.sort();
            names.dedup();
            names
        }),
        points: wanted.into_iter().map(point).collect(),
        loops,
    }
}

fn loops(flow: &Flow, sources: &mut Sources, detail: Detail) -> Vec<Loop> {
    let describe = |each: &whyslow_structure::Loop| {
        let source = (detail == Detail::Points).then(|| sources.of_loop(flow, each)).flatten();
        Loop {
            head: each.head,
            depth: each.depth,
            function: source.as_ref().map(|source| source.function.name.clone()),
            lines: source.as_ref().map(|source| source.lines),
            file: source.map(|source| source.file),
        }
    };
    flow.loops.iter().map(describe).collect()
}

/// The first line for which this is the innermost loop.
fn line_naming(of: &Loop, loops: &[Loop]) -> Option<u32> {
    let deeper = || loops.iter().filter(|other| other.depth > of.depth).filter_map(|other| other.lines);
    let after_deeper = deeper().map(|inner| inner.last_line.saturating_add(1));
    let candidates = after_deeper.chain([of.lines?.first_line]);
    candidates
        .filter(|&line| of.lines.is_some_and(|own| own.holds(line)) && !deeper().any(|inner| inner.holds(line)))
        .min()
}

/// A point for all the places, then one for those of each name.
fn grouped<Name: Ord + std::fmt::Display>(
    kind: Kind,
    word: &str,
    places: impl Iterator<Item = (Option<Name>, Place)>,
) -> impl Iterator<Item = (Kind, String, Vec<Place>)> {
    let mut groups = BTreeMap::<Option<Name>, Vec<Place>>::new();
    for (name, place) in places {
        groups.entry(None).or_default().push(place);
        if name.is_some() {
            groups.entry(name).or_default().push(place);
        }
    }
    let words = move |name: Option<Name>| name.map_or_else(|| word.to_owned(), |name| format!("{word}={name}"));
    groups.into_iter().map(move |(name, places)| (kind, words(name), places))
}

fn refusal(program: &Program, routine: &Routine, kind: Kind, places: &[Place]) -> Option<Refusal> {
    let action = Action { times: kind == Kind::Timed, ..Action::default() };
    let probes: Vec<_> = places.iter().map(|place| (*place, action.clone())).collect();
    Plan::new(program, routine, &probes).map_or_else(Some, |plan| plan.untimed().cloned())
}
