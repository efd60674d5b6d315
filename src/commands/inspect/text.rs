//! The text form of a survey.

use whyslow_report::names::{base_name, quoted, safe};
use whyslow_report::words::{count, exact};

use super::survey::{Detail, Function, Kind, Loop, Survey, Tally};

pub(super) fn render(survey: &Survey, detail: Detail) -> String {
    let mut lines = match detail {
        Detail::Functions => table(&survey.functions),
        Detail::Points => survey.functions.iter().flat_map(section).collect(),
    };
    lines.push(format!("{} of {}", count(survey.functions.len() as u64, "function"), survey.binary));
    lines.extend(survey.problem.iter().map(|problem| format!("Some of it is left out, because {problem}.")));
    let tallies = survey.summary.points.iter().map(|(kind, tally)| (plural(*kind), tally));
    for (what, tally) in tallies.chain([("exported entries", &survey.summary.exported_entries)]) {
        lines.extend(summarise(what, tally));
    }
    lines.iter().map(|line| safe(line.trim_end()) + "\n").collect()
}

fn table(functions: &[Function]) -> Vec<String> {
    let heading =
        format!("{:>10} {:>7} {:>7} {:>5}  {:<16}  function", "address", "bytes", "callees", "loops", "can probe");
    let row = |function: &Function| {
        let Function { name, address, size, points, .. } = function;
        let known = |length: Option<usize>| length.map_or_else(|| "?".to_owned(), |length| length.to_string());
        let callees = known(function.callees.as_ref().map(Vec::len));
        let loops = known(function.loops.as_ref().map(Vec::len));
        let allowed = points.iter().zip(["entry", "exit", "timed"]).filter(|(point, _)| point.refusal.is_none());
        let allowed = allowed.map(|(_, word)| word).collect::<Vec<_>>().join(" ");
        let refusal = points.iter().find_map(|point| point.refusal.as_ref());
        let reason = refusal.map(|refusal| format!("  ({})", refusal.reason)).unwrap_or_default();
        format!("{address:>#10x} {size:>7} {callees:>7} {loops:>5}  {allowed:<16}  {name}{}{reason}", source(function))
    };
    [heading].into_iter().chain(functions.iter().map(row)).chain([String::new()]).collect()
}

fn section(function: &Function) -> Vec<String> {
    let mut facts = vec![format!("{} at {:#x}", count(function.size, "byte"), function.address)];
    facts.extend(function.cold_parts.iter().map(|[start, end]| format!("{} cold at {start:#x}", exact(end - start))));
    facts.extend(function.exported.then(|| "exported".to_owned()));
    facts.extend(function.ifunc.then(|| "the resolver of an IFUNC".to_owned()));
    let mut lines = vec![format!("{}{}", function.name, source(function)), format!("  {}", facts.join(", "))];

    let symbols = function.symbols.iter().map(String::as_str).filter(|symbol| *symbol != function.name);
    let callees = function.callees.iter().flatten().map(String::as_str);
    let pointers = (function.indirect_calls == Some(true)).then_some("(through a pointer)");
    for (label, names) in [("symbols", Vec::from_iter(symbols)), ("calls", callees.chain(pointers).collect())] {
        lines.extend((!names.is_empty()).then(|| format!("  {label}: {}", names.join(", "))));
    }
    lines.extend(function.loops.iter().flatten().map(|each| loop_line(each, function)));
    lines.extend(function.points.iter().map(|point| match &point.refusal {
        None => format!("  yes  {}", quoted(&point.probe)),
        Some(refusal) => format!("  no   {}: {}", quoted(&point.probe), refusal.detail),
    }));
    lines.push(String::new());
    lines
}

fn loop_line(of: &Loop, function: &Function) -> String {
    let what = of.lines.map_or_else(|| "loop".to_owned(), |lines| lines.to_string());
    let inlined = of.function.as_ref().zip(of.file.as_deref()).filter(|(name, _)| *name != function.name);
    let inlined = inlined.map(|(name, file)| format!(" of {name} ({}, inlined)", base_name(file))).unwrap_or_default();
    format!("{}{what}{inlined}, head at {:#x}", "  ".repeat(of.depth), of.head)
}

fn source(function: &Function) -> String {
    let place = function.file.as_deref().zip(function.line);
    place.map(|(file, line)| format!("  {}:{line}", base_name(file))).unwrap_or_default()
}

fn plural(kind: Kind) -> &'static str {
    match kind {
        Kind::Entry => "entries",
        Kind::Exit => "exits",
        Kind::Timed => "timed calls",
        Kind::Call => "call points",
        Kind::Loop => "loop points",
    }
}

fn summarise(what: &str, tally: &Tally) -> Vec<String> {
    // Rounded down, so that 100% means all.
    let Some(tenths) = (1000 * tally.can_be_probed).checked_div(tally.total) else { return Vec::new() };
    let (allowed, total) = (exact(tally.can_be_probed), exact(tally.total));
    let mut refusals = Vec::from_iter(&tally.refusals);
    refusals.sort_by_key(|(_, times)| std::cmp::Reverse(**times));
    let heading = format!("  {what}: {allowed} of {total} can be probed ({}.{}%)", tenths / 10, tenths % 10);
    let reasons = refusals.into_iter().map(|(reason, times)| format!("  {:>8} refused: {reason}", exact(*times)));
    [heading].into_iter().chain(reasons).collect()
}
