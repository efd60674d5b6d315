//! Where a cost lies, in words.

use whyslow_consultant::{Finding, LibraryShare, Place, Summary};
use whyslow_metrics::Function;

use crate::names::{self, base_name, elide};
use crate::page::Tone::{Code, Faint, Plain};
use crate::page::{Span, unbroken};
use crate::ranks;
use crate::words::percent;

const CALLERS: usize = 3;
const CALLERS_COLUMNS: usize = 30;
const NAME_COLUMNS: usize = 60;

/// Such as "post_entry  ledger.c:8  <- worker".
pub(crate) fn code_line(finding: &Finding) -> Vec<Span> {
    let place = &finding.focus;
    let Some(name) = code(place) else { return Vec::new() };
    let prefix = match (finding.spread, &place.function) {
        (true, Some(_)) => "spread under ",
        (true, None) => "spread over ",
        (false, _) => "",
    };
    let mut spans = vec![(Plain, prefix.to_owned()), (Code, name)];
    let set_off = |source| if place.file.is_some() { format!("  {source}") } else { format!(" ({source})") };
    spans.extend(source(place).map(|source| (Plain, set_off(source))));
    let mut columns = 0;
    for (index, caller) in place.callers.iter().take(CALLERS).map(|caller| names::function(caller)).enumerate() {
        columns += caller.len();
        if index > 0 && columns > CALLERS_COLUMNS {
            break;
        }
        let space = if index == 0 { "  " } else { " " };
        spans.push((Faint, format!("{space}{}", unbroken(&format!("<- {caller}")))));
    }
    spans
}

/// What the code line and the title leave unsaid, such as "calling fsync, on /data/log, in process app (811)".
pub(crate) fn circumstances(finding: &Finding, summary: &Summary) -> String {
    let place = &finding.focus;
    let call = place.call.as_deref().map(|call| format!("calling {}", names::function(call)));
    let object = place.object.as_deref().filter(|object| !finding.title.contains(object));
    let object = object.map(|object| format!("on {}", elide(object, NAME_COLUMNS)));
    let peer = place.peer.as_deref().filter(|peer| !finding.title.contains(peer));
    let peer = peer.map(|peer| format!("with {peer} at the other end"));
    let task = task(place, summary).map(|task| format!("in {task}"));
    let group = place.group.as_deref().map(|group| format!("the {group} group"));
    let group = group.filter(|group| !finding.title.contains(group)).map(|group| format!("under {group}"));
    let in_loop = place.in_loop.map(|lines| format!("in the {lines}"));
    [in_loop, group, call, object, peer, task].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Such as " Of that, 80% is in numpy, 20% in the interpreter."
pub(crate) fn libraries(place: &Place) -> String {
    let told = |(index, part): (usize, &LibraryShare)| {
        let name = part.library.as_deref().map_or("the interpreter".into(), |name| elide(name, NAME_COLUMNS));
        format!("{}{} in {name}", percent(part.share), if index == 0 { " is" } else { "" })
    };
    let parts: Vec<String> = place.libraries.iter().enumerate().map(told).collect();
    if place.libraries.iter().all(|part| part.library.is_none()) {
        return String::new();
    }
    format!(" Of that, {}.", parts.join(", "))
}

/// Such as "audit_entries (ledger.c:5)".
pub(crate) fn brief(place: &Place) -> Option<String> {
    let name = code(place)?;
    let caller = place.callers.first().filter(|_| is_stripped(place));
    let detail = caller.map(|caller| format!("under {}", names::function(caller))).or_else(|| source(place));
    Some(detail.map_or_else(|| name.clone(), |detail| format!("{name} ({detail})")))
}

/// The thread or process, where the job has others to tell it from. Ranks are named by the sentences themselves.
pub(crate) fn task(place: &Place, summary: &Summary) -> Option<String> {
    if !place.ranks.is_empty() {
        let thread = place.thread.as_ref().filter(|_| place.thread != place.process && place.tid != place.pid);
        return thread.map(|thread| format!("thread {thread}"));
    }
    thread_or_process(place, summary).map(|task| task + &ranks::on_host(place, summary))
}

fn thread_or_process(place: &Place, summary: &Summary) -> Option<String> {
    let named = |kind: &str, name: &str, id: Option<u32>| match id {
        Some(id) => format!("{kind} {name} ({id})"),
        None => format!("{kind} {name}"),
    };
    let process = place.process.as_deref().filter(|_| summary.processes > 1);
    let is_main = place.tid.is_some() && place.tid == place.pid;
    match (place.thread.as_deref().filter(|_| summary.threads > summary.processes), process) {
        (Some(thread), Some(process)) if !is_main => {
            Some(format!("{} of {process}", named("thread", thread, place.tid)))
        }
        (_, Some(process)) => Some(named("process", process, place.pid)),
        (Some(_), None) if is_main => Some("the main thread".to_owned()),
        (Some(thread), None) => Some(named("thread", thread, place.tid)),
        (None, None) => None,
    }
}

/// Titles and advice quote names in full; this gives them the short forms used elsewhere in the report.
pub(crate) fn with_short_names(text: &str, finding: &Finding) -> String {
    let places = [Some(&finding.focus), finding.cause.as_ref().map(|cause| &cause.place)];
    places.into_iter().flatten().fold(text.to_owned(), |mut text, place| {
        for name in place.function.iter().chain(&place.call).chain(place.callers.first()) {
            text = text.replace(name, &names::function(name));
        }
        place.object.iter().fold(text, |text, object| text.replace(object, &elide(object, NAME_COLUMNS)))
    })
}

fn code(place: &Place) -> Option<String> {
    place.function.as_deref().or(place.module.as_deref().map(base_name)).map(names::function)
}

pub(crate) fn source(place: &Place) -> Option<String> {
    let short = |path| elide(base_name(path), NAME_COLUMNS);
    match (place.file.as_deref(), place.line) {
        (Some(file), Some(line @ 1..)) => Some(format!("{}:{line}", short(file))),
        (Some(file), _) => Some(short(file)),
        // The name already holds the module.
        _ if is_stripped(place) => Some(unbroken("no symbols")),
        _ => place.function.as_ref().and(place.module.as_deref()).map(short),
    }
}

fn is_stripped(place: &Place) -> bool {
    place.function.as_ref().is_some_and(|name| !Function::is_symbol(name))
}
