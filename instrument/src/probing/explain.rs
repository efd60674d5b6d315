//! Why a name matched nothing.

use std::time::{Duration, Instant};

use whyslow_metrics::{Point, Probe};
use whyslow_structure::{Program, Sources};

use super::aims::{is_bare_glob, is_glob, is_meant_for};

const MOST_SUGGESTIONS: usize = 3;
/// Looking for inlined code reads the debug information of whole files.
const INLINE_PATIENCE: Duration = Duration::from_millis(200);

/// `programs` are the files that the job has loaded so far.
pub(super) fn no_match(probe: &Probe, programs: &[&Program], has_selection: bool) -> String {
    let name = &probe.name;
    if let Err(obstacle) = super::check_patching() {
        return format!("{name} cannot be probed: {obstacle}.");
    }
    let mut programs: Vec<_> = programs.iter().filter(|program| is_meant_for(probe, program)).collect();
    programs.sort_by_key(|program| (program.module().is_runtime(), program.module().path()));
    if let Some(module) = probe.module.as_ref().filter(|_| programs.is_empty()) {
        return format!("The job has loaded no file that matches {module}.");
    }
    if matches!(probe.point, Point::Variable(_)) {
        return format!("No global variable named {name} was found; it needs a symbol, and must not be thread-local.");
    }
    if is_glob(name) {
        let point = match probe.point {
            Point::CallSite(_) => " with such a call",
            Point::LoopHead(_) => " with such a loop",
            _ => "",
        };
        let selected = if has_selection { " that --select includes" } else { "" };
        let remedy = if is_bare_glob(probe) { " outside the system runtimes; MODULE:NAME reaches those" } else { "" };
        return format!("No function{point}{selected} matches {name}{remedy}.");
    }
    let deadline = Instant::now() + INLINE_PATIENCE;
    let mut own = programs.iter().filter(|program| !program.module().is_runtime());
    if let Some(caller) = own.find_map(|program| inliner(program, name, deadline)) {
        return format!(
            "{name} is inlined everywhere, as into {caller}, so it has no calls to count; probe its caller, or mark it \
             noinline."
        );
    }
    let nearest: Vec<_> =
        programs.iter().flat_map(|program| program.nearest_names(name)).take(MOST_SUGGESTIONS).collect();
    let remedy = match &nearest[..] {
        [] => "`whyslow inspect BINARY` lists those that there are".to_owned(),
        [only] => format!("the nearest name is {only}"),
        several => format!("the nearest names are {}", several.join(", ")),
    };
    format!("No function named {name} was found in what the job has loaded; {remedy}.")
}

/// A function that `name` is inlined into.
fn inliner<'a>(program: &'a Program, name: &str, deadline: Instant) -> Option<&'a str> {
    let (mut sources, scoped) = (Sources::new(program), format!("::{name}"));
    let mut routines = program.functions().iter().take_while(|_| Instant::now() < deadline);
    let caller = routines.find(|routine| {
        let Some(flow) = sources.file_of(routine).and_then(|_| program.flow(routine).ok()) else { return false };
        let mut inlined = flow.instructions.iter().flat_map(|instruction| sources.inlined_at(instruction.ip()));
        inlined.any(|function| function == name || function.ends_with(&scoped))
    });
    caller.map(|routine| routine.name.as_str())
}
