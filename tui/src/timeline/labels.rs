//! What lanes, hosts, objects and activities are called. Names hold text from the job, and are not yet safe to print.

use whyslow_consultant::{Host, HostState, View};
use whyslow_metrics::{HostId, LatestCall};
use whyslow_report::names::{base_name, function};
pub(crate) use whyslow_report::names::{lane_name, object_name};
pub(super) use whyslow_report::words::activity;
use whyslow_report::words::duration;

pub(crate) fn host_name(view: &View, id: HostId) -> String {
    let host = view.summary.hosts.iter().find(|host| host.id == id);
    host.map_or_else(|| format!("host {}", id.0), |host| host.name.clone())
}

pub(super) fn host_state(host: &Host) -> String {
    match host.state {
        HostState::Reporting => "reporting".to_owned(),
        HostState::Silent => format!("silent since {}", duration(host.heard_at_s)),
        HostState::Finished => format!("finished at {}", duration(host.heard_at_s)),
    }
}

/// Such as "save → fsync (log.c:12)". Parts are dropped from the end until it fits, if they can be.
pub(super) fn call(latest: &LatestCall, columns: usize) -> String {
    let frame = latest.frame.as_ref();
    let mut parts: Vec<String> = frame.map(|frame| function(&frame.function.name)).into_iter().collect();
    let arrow = if parts.is_empty() { "" } else { " → " };
    parts.extend(latest.call.as_ref().map(|call| format!("{arrow}{}", function(&call.name))));
    parts.extend(frame.and_then(|frame| Some(format!(" ({}:{})", base_name(frame.file.as_ref()?), frame.line?))));
    while parts.len() > 1 && parts.concat().chars().count() > columns {
        parts.pop();
    }
    parts.concat()
}
