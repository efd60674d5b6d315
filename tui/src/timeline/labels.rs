//! What lanes, hosts, objects and activities are called. Names hold text from the job, and are not yet safe to print.

use whyslow_consultant::View;
use whyslow_metrics::{HostId, LatestCall};
use whyslow_report::names::{base_name, function};
pub(crate) use whyslow_report::names::{lane_name, object_name};
pub(super) use whyslow_report::words::activity;

pub(crate) fn host_name(view: &View, id: HostId) -> String {
    match view.summary.hosts.iter().find(|host| host.id == id) {
        Some(host) => host.name.clone(),
        None if id == HostId::SEVERAL => "several hosts".to_owned(),
        None => format!("host {}", id.0),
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
