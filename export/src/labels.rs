//! What threads, processes and states are called in every format.

use indexmap::IndexMap;
use serde::Serialize;
use whyslow_analysis::timeline;
use whyslow_consultant::View;
use whyslow_metrics::{Lane, LaneId, State};
use whyslow_report::names;
use whyslow_store::Run;

/// The name that a plain variant has in run files, such as "user-time".
pub(crate) fn keyword(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| Some(name.as_str()?.to_owned())).unwrap_or_default()
}

/// Such as "kernel" or "blocked: lock".
pub(crate) fn state(state: State) -> String {
    match state {
        State::Calling(wait) => format!("calling: {}", keyword(wait)),
        State::Spinning(wait) => format!("spinning: {}", keyword(wait)),
        State::Blocked(wait) => format!("blocked: {}", keyword(wait)),
        plain => keyword(plain),
    }
}

/// Reports count phases from 1.
pub(crate) fn phase(id: u32) -> u64 {
    u64::from(id) + 1
}

pub(crate) fn command(run: &Run) -> String {
    names::safe(&run.info.command.iter().map(|word| names::quoted(word)).collect::<Vec<_>>().join(" "))
}

pub(crate) fn lane(view: &View, id: LaneId) -> Option<&Lane> {
    view.lanes.get(usize::from(id.0))
}

pub(crate) fn process(lane: Option<&Lane>) -> &str {
    lane.map_or("[unknown process]", |lane| &lane.process)
}

pub(crate) fn thread(lane: Option<&Lane>) -> String {
    match lane {
        Some(Lane { tid: Some(tid), thread, process, .. }) => format!("{} {tid}", thread.as_ref().unwrap_or(process)),
        Some(pool) => format!("brief or idle threads of {}", pool.process),
        None => "[unknown thread]".to_owned(),
    }
}

/// The lanes of each process, in order of appearance. A pool of threads counts as a process of its own.
pub(crate) fn processes(view: &View) -> Vec<Vec<(LaneId, &Lane)>> {
    let mut processes = IndexMap::<_, Vec<_>>::new();
    for (id, lane) in timeline::lanes(view).zip(&view.lanes) {
        processes.entry((lane.host, lane.pid, &lane.process)).or_default().push((id, lane));
    }
    processes.into_values().collect()
}
