//! Resources, metrics, time-histograms, and what the collector and the search say to each other.
//!
//! Internal to whyslow: no part of this crate is a stable interface.
#![forbid(unsafe_code)]

mod batch;
mod calls;
mod census;
mod code;
mod event;
mod focus;
mod grid;
mod group;
mod histogram;
mod messages;
mod metric;
mod probe;
mod ranks;
mod request;
mod resource;
pub mod sketch;

pub use batch::{Awaited, Batch, Counts, Doing, Limit, Misses, Moment, Sighting, Slice, ThreadReport, Waiting};
pub use calls::{CallCount, CountingWindow, SizedCalls};
pub use census::{Census, Newcomers};
pub use code::{Frame, Function, GENERATED_CODE, Loop, NAMELESS_CODE, Stack, base_name};
pub use event::EventReport;
pub use focus::{Axis, CodeFocus, Focus, MachineFocus};
pub use grid::{Cell, Grid};
pub use group::{Group, Pattern, ends_path};
pub use histogram::{Bucket, Histogram};
pub use messages::{MessageEnd, MessageReport, MessageSampling, Unpaired, Volume};
pub use metric::{Metric, State, Wait};
pub use probe::{
    Firing, Format, Latency, LatencyBucket, LogEntry, Logged, Point, Probe, ProbeId, ProbeProblem, ProbeReport,
    ProbeSite,
};
pub use ranks::{Ranks, is_rank_at_work};
pub use request::{Capabilities, Measurement, Price, Request};
pub use resource::{HostId, Lane, LaneId, LatestCall, Object, ObjectKind, ProcessId, Thread, ThreadId};
