//! What threads, processes and states are called in every format.

use indexmap::IndexMap;
use serde::Serialize;
use whyslow_analysis::{ranks, timeline};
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

/// Such as "3" or "0, 2-63". Empty without ranks.
pub(crate) fn ranks(lane: Option<&Lane>) -> String {
    lane.map(|lane| lane.ranks.to_string()).unwrap_or_default()
}

/// Empty unless the job has several, and the lane is on one of them.
pub(crate) fn host<'a>(view: &'a View, lane: Option<&Lane>) -> &'a str {
    lane.and_then(|lane| ranks::host_name(&view.summary, lane.host)).unwrap_or_default()
}

pub(crate) fn thread(view: &View, id: LaneId) -> String {
    match lane(view, id) {
        Some(lane) if !lane.ranks.is_empty() => names::lane_name(&view.lanes, id),
        Some(Lane { tid: Some(tid), thread, process, .. }) => format!("{} {tid}", thread.as_ref().unwrap_or(process)),
        Some(pool) => format!("brief or idle threads of {}", pool.process),
        None => "[unknown thread]".to_owned(),
    }
}

/// The lanes of each process, in order of appearance. A pool of threads counts as a process of its own, and so do
/// ranks that were folded into one. Launchers are left out.
pub(crate) fn processes(view: &View) -> Vec<Vec<(LaneId, &Lane)>> {
    let mut processes = IndexMap::<_, Vec<_>>::new();
    for (id, lane) in timeline::lanes(view).zip(&view.lanes).filter(|(_, lane)| !lane.is_launcher) {
        processes.entry((lane.host, lane.pid, &lane.process, &lane.ranks)).or_default().push((id, lane));
    }
    processes.into_values().collect()
}
