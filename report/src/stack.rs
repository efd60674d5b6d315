//! A call path, as a reader wants it.

use whyslow_consultant::Place;

use crate::names::{self, base_name, safe};

/// Every stack begins with some of these, so they say nothing.
const STARTUP: [&str; 6] = ["_start", "__libc_start_main", "__libc_start_call_main", "clone", "clone3", "start_thread"];

/// Innermost first, from the runtime call that the job's own code made.
pub fn frames(place: &Place) -> Vec<String> {
    let own = place.stack.iter().rposition(|name| Some(name) == place.function.as_ref());
    // In a stripped program `_start` has no name.
    let is_startup = |name: &String| STARTUP.contains(&name.as_str());
    let start = place.stack.iter().take(STARTUP.len()).rposition(is_startup).map_or(0, |last| last + 1);
    let frames = place.stack.iter().enumerate().take(own.map_or(usize::MAX, |own| own + 2)).skip(start).rev();
    let named = frames.map(|(depth, name)| if Some(depth) == own { sited(name, place) } else { names::function(name) });
    let named: Vec<String> = named.collect();
    let once = |run: &[String]| if run.len() > 1 { format!("{} ×{}", run[0], run.len()) } else { run[0].clone() };
    let mut frames: Vec<String> = named.chunk_by(String::eq).map(once).collect();
    if frames.is_empty() {
        frames.extend(place.function.as_ref().map(|name| sited(name, place)));
    }
    frames.extend(place.truncated.then(|| "(outer frames are missing)".to_owned()));
    frames
}

/// Such as "post_entry (ledger.c:8)".
pub fn sited(function: &str, place: &Place) -> String {
    match (place.file.as_deref().map(base_name), place.line) {
        (Some(file), Some(line @ 1..)) => format!("{} ({}:{line})", names::function(function), safe(file)),
        _ => names::function(function),
    }
}
