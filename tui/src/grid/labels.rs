//! What the Grid calls its rows and columns.

use whyslow_analysis::resources::Resource;
use whyslow_consultant::View;
use whyslow_metrics::{Metric, ObjectKind};
use whyslow_report::names::{self, base_name};

use crate::timeline::labels::{host_name, lane_name, object_name};

/// A heading of six columns at most, and what it means.
pub(super) fn metric(metric: Metric) -> (&'static str, &'static str) {
    match metric {
        Metric::TotalTime => ("total", "all its time"),
        Metric::UserTime => ("user", "computing"),
        Metric::AllocatorTime => ("alloc", "computing in the allocator"),
        Metric::StallTime => ("stall", "stalled on memory"),
        Metric::SystemTime => ("kernel", "in the kernel"),
        Metric::SmallCallTime => ("calls", "computing in very short calls"),
        Metric::SmallIoTime => ("io", "in small reads and writes"),
        Metric::PagingTime => ("paging", "paging in the kernel"),
        Metric::WaitTime => ("wait", "waiting"),
        Metric::LockWait => ("lock", "waiting for locks"),
        Metric::GilWait => ("gil", "waiting for Python's interpreter lock"),
        Metric::DeadlockTime => ("stuck", "deadlocked"),
        Metric::BarrierWait => ("team", "waiting for the rest of a team"),
        Metric::SerialWait => ("serial", "waiting for serial code"),
        Metric::ConditionWait => ("cond", "waiting on conditions and joins"),
        Metric::ChildWait => ("child", "waiting for child processes"),
        Metric::DiskWait => ("disk", "waiting for the disk"),
        Metric::NetworkWait => ("net", "waiting for the network"),
        Metric::PipeWait => ("pipe", "waiting on pipes"),
        Metric::SleepTime => ("sleep", "sleeping"),
        Metric::ProcessorWait => ("queued", "waiting for a processor"),
        Metric::ThrottledTime => ("quota", "held back by a CPU quota"),
        Metric::MpiTime => ("mpi", "inside MPI"),
        Metric::RankWait => ("late", "waiting for late ranks"),
        Metric::LateSenderWait => ("recv", "waiting for late senders"),
        Metric::LateReceiverWait => ("send", "waiting for late receivers"),
        Metric::CollectiveWait => ("coll", "waiting for ranks in collectives"),
        Metric::SmallMessageTime => ("small", "exchanging small messages"),
        Metric::TransferTime => ("comm", "communicating, with no rank late"),
    }
}

/// It holds text from the job, and is not yet safe to print.
pub(super) fn resource(resource: &Resource, view: &View) -> String {
    match resource {
        Resource::Job => "whole job".to_owned(),
        Resource::Module(path) => base_name(path).to_owned(),
        Resource::Function(function) => names::function(&function.name),
        Resource::Loop(lines) => lines.to_string(),
        Resource::Line(frame) => match (&frame.file, frame.line) {
            (Some(file), Some(line)) => format!("{}:{line}", base_name(file)),
            (None, Some(line)) => format!("line {line}"),
            (_, None) => "(line unknown)".to_owned(),
        },
        Resource::Caller(Some(caller)) => format!("← {}", names::function(&caller.name)),
        Resource::Caller(None) => "← (no caller seen)".to_owned(),
        Resource::Probed(probed) => format!("● {}", whyslow_report::probes::title(&probed.0)),
        Resource::Runtime => "(runtime code only)".to_owned(),
        Resource::NoStack => "(no stack sampled)".to_owned(),
        Resource::Host(host) => host_name(view, *host),
        Resource::Process(name, _) => name.clone(),
        Resource::Ranks(ranks) => format!("{}, all threads", ranks.label()),
        Resource::Thread(id) => lane_name(&view.lanes, *id),
        Resource::Kind(ObjectKind::Lock) => "locks".to_owned(),
        Resource::Kind(ObjectKind::File) => "files".to_owned(),
        Resource::Kind(ObjectKind::Socket) => "sockets".to_owned(),
        Resource::Kind(ObjectKind::Pipe) => "pipes".to_owned(),
        Resource::Kind(ObjectKind::Process) => "processes".to_owned(),
        Resource::Object(object) => object_name(object),
        Resource::NoObject => "(on no known object)".to_owned(),
    }
}
