//! From a probe as the user typed it to places in one file.

use whyslow_metrics::{Firing, Format, Logged, Point, Probe};
use whyslow_probe::{Action, Place, Value};
use whyslow_structure::{Program, Routine, Sources};
use wildmatch::WildMatch;

use super::values::Column;
use crate::Selection;

/// What one probe is to do in one function.
pub(super) struct Aim<'a> {
    pub routine: &'a Routine,
    /// The error is a clause about the function.
    pub spots: Result<Vec<Spot>, String>,
}

pub(super) struct Spot {
    pub place: Place,
    pub action: Action,
    /// One for each value that the action logs.
    pub columns: Vec<Column>,
    pub detail: Option<String>,
}

pub(super) fn is_glob(name: &str) -> bool {
    name.contains(['*', '?'])
}

/// A glob that names no module stays out of the system runtimes.
pub(super) fn is_bare_glob(probe: &Probe) -> bool {
    probe.module.is_none() && is_glob(&probe.name)
}

pub(super) fn is_meant_for(probe: &Probe, program: &Program) -> bool {
    let module = program.module();
    let matches =
        |glob: &str| [module.file_name(), module.path()].iter().any(|name| WildMatch::new(glob).matches(name));
    // A library's file has a longer name than it is linked by: `libz.so.1.3` for `libz`.
    let is_named = |glob: &String| matches(glob) || matches(&format!("{glob}.*"));
    probe.module.as_ref().is_none_or(is_named) && !(is_bare_glob(probe) && module.is_runtime())
}

pub(super) fn aims<'a>(probe: &Probe, program: &'a Program, selection: Option<&Selection>) -> Vec<Aim<'a>> {
    if matches!(probe.point, Point::Variable(_)) || !is_meant_for(probe, program) {
        return Vec::new();
    }
    let (mut routines, mut sources) = (program.matching(&probe.name), Sources::new(program));
    if is_bare_glob(probe) {
        routines.retain(|routine| !sources.is_runtime(routine));
    }
    if let Some(selection) = selection.filter(|_| is_glob(&probe.name)) {
        routines.retain(|routine| selection.admits(&routine.name, sources.file_of(routine).as_deref()));
    }
    if routines.is_empty() {
        return Vec::new();
    }
    let logs: Result<(Vec<_>, Vec<_>), _> = probe.logs.iter().map(|logged| log(logged, program)).collect();
    let mut spots = |routine| {
        let (logs, columns) = logs.clone()?;
        let action = Action { times: probe.point == Point::Calls, is_armed: probe.firing != Firing::Always, logs };
        let spot = |(place, detail)| Spot { place, action: action.clone(), columns: columns.clone(), detail };
        Ok(places(&probe.point, program, routine, &mut sources)?.into_iter().map(spot).collect::<Vec<_>>())
    };
    let aim = |routine| match spots(routine) {
        Ok(spots) if spots.is_empty() && is_glob(&probe.name) => None,
        Ok(spots) if spots.is_empty() => Some(Aim { routine, spots: Err(lack_of(&probe.point)) }),
        spots => Some(Aim { routine, spots }),
    };
    routines.into_iter().filter_map(aim).collect()
}

fn log(logged: &Logged, program: &Program) -> Result<(Value, Column), String> {
    let is_float = |format| matches!(format, Format::Float | Format::Double);
    match *logged {
        Logged::Argument(index, format) => {
            let value = if is_float(format) { Value::FloatArgument(index) } else { Value::Argument(index) };
            Ok((value, Column::of_register(format!("arg{index}"), format)))
        }
        Logged::Return(format) => {
            let value = if is_float(format) { Value::FloatReturn } else { Value::Return };
            Ok((value, Column::of_register("ret".into(), format)))
        }
        Logged::Variable(ref name, format) => {
            let absent = || format!("{} has no global variable named {name}", program.module().file_name());
            let variable = program.variable(name).ok_or_else(absent)?;
            let column = Column::of_variable(name, format, variable.size)?;
            Ok((Value::Variable { address: variable.address, size: column.bytes }, column))
        }
    }
}

/// Each with the words that tell it from the function's other places.
fn places(
    point: &Point,
    program: &Program,
    routine: &Routine,
    sources: &mut Sources,
) -> Result<Vec<(Place, Option<String>)>, String> {
    if routine.is_ifunc {
        return Err("it is an IFUNC, which only chooses among variants for this processor; probe those, where they \
                    have names, or its calls, with CALLER@call=NAME"
            .into());
    }
    let flow = || program.flow(routine).map_err(|why| why.to_string());
    Ok(match point {
        Point::Calls | Point::Entry => vec![(Place::Entry, None)],
        Point::Exit => vec![(Place::Exits, None)],
        Point::Variable(_) => Vec::new(),
        Point::CallSite(wanted) => {
            let (flow, wanted) = (flow()?, wanted.as_deref().map(WildMatch::new));
            let sites = flow.calls.iter().filter_map(|call| {
                let callee = program.name_of(&call.callee);
                if wanted.as_ref().is_some_and(|wanted| !callee.as_ref().is_some_and(|name| wanted.matches(name))) {
                    return None;
                }
                let callee = callee.map_or_else(|| "through a pointer".into(), |name| format!("to {name}"));
                let line = sources.line_at(call.address).map(|at| format!("line {}", at.line));
                let at = line.unwrap_or_else(|| format!("{:#x}", call.address));
                Some((Place::CallSite(call.address), Some(format!("call {callee} at {at}"))))
            });
            sites.collect()
        }
        Point::LoopHead(wanted) => {
            let flow = flow()?;
            let mut loops: Vec<_> =
                flow.loops.iter().map(|each| (each, sources.of_loop(&flow, each).map(|source| source.lines))).collect();
            if let Some(line) = wanted {
                loops.retain(|(_, lines)| lines.is_some_and(|lines| lines.holds(*line)));
                // The compiler may have made several copies of the innermost one.
                let deepest = loops.iter().map(|(each, _)| each.depth).max();
                loops.retain(|(each, _)| Some(each.depth) == deepest);
            }
            let heads = loops.into_iter().map(|(each, lines)| {
                let detail = lines.map_or_else(|| format!("loop at {:#x}", each.head), |lines| lines.to_string());
                (Place::LoopHead(each.head), Some(detail))
            });
            heads.collect()
        }
    })
}

fn lack_of(point: &Point) -> String {
    let lack = match point {
        Point::CallSite(Some(callee)) => format!("it has no call to {callee}, unless that is inlined or a tail call"),
        Point::CallSite(None) => "it has no call, but for any that are inlined or tail calls".into(),
        Point::LoopHead(Some(line)) => format!("it has no loop that is known to hold line {line}"),
        _ => "it has no loop".into(),
    };
    lack + "; `whyslow inspect` lists what it has"
}
