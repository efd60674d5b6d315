//! What the search makes of its own probes, and keeps of the user's.

use std::time::Duration;

use whyslow_consultant::{Consultant, Event, Input, Steer, View};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{
    Batch, Capabilities, Firing, Latency, Measurement, ObjectKind, Point, Probe, ProbeId, ProbeReport, ProbeSite, State,
};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::*;

fn looping(steps: impl IntoIterator<Item = Step>) -> Job {
    Job::new([vec![Loop::new(1500, steps)]])
}

fn short_and_long_calls() -> Job {
    looping([
        Step::compute("main;tiny", 0.004).in_calls_of(4e-9),
        Step::compute("main;block", 0.003).in_calls_of(0.003),
        Step::compute("main;inlined", 0.002),
    ])
}

fn last_rate(view: &View, wanted: Measurement) -> Option<(f64, Option<f64>)> {
    view.decisions.iter().rev().find_map(|decision| match decision.event {
        Event::Instrument { measurement, rate, .. } if measurement == wanted => Some((decision.at_s, rate)),
        _ => None,
    })
}

#[test]
fn counters_tell_short_calls_from_long_ones_and_are_taken_out() {
    let mut host = Host::new(&short_and_long_calls());
    host.may_patch = true;
    let view = search_on(host);
    assert_eq!(labels(&view), ["cpu/small-calls in tiny", "cpu in block", "cpu in inlined"]);
    assert_near(view.findings[0].evidence["calls_per_s"] / (4.0 / 9.0 / 4e-9), 1.0, 0.1);
    assert_near(view.findings[1].evidence["calls_per_s"] / (1.0 / 0.009), 1.0, 0.1);
    assert_near(view.findings[0].gain, 4.0 / 9.0, 0.04);
    assert_eq!(view.findings[0].title, "Very short calls to tiny");
    assert!(view.findings[2].evidence.is_empty());
    assert!(view.summary.not_tested.iter().any(|untested| untested.reason == "inlined: it is inlined"));
    assert!(matches!(last_rate(&view, Measurement::CallCounts), Some((..5.0, None))));
}

#[test]
fn nothing_is_patched_without_leave() {
    let view = search(&short_and_long_calls());
    assert_eq!(labels(&view), ["cpu in tiny", "cpu in block", "cpu in inlined"]);
    assert_eq!(last_rate(&view, Measurement::CallCounts), None);
    assert!(view.summary.not_tested.iter().any(|untested| untested.topic == "short calls"));
}

#[test]
fn small_writes_are_one_finding_with_their_wrapper_file_and_size() {
    let writes = Step::spend(State::SmallIo, "main;emit;libc:write", 0.004).on(ObjectKind::File, "/data/table");
    let view = search(&looping([
        writes.in_calls_of(1e-6).sized(12),
        Step::compute("main;emit;libc:write", 0.002),
        Step::spend(State::Kernel, "main;remap;libc:munmap", 0.003),
        Step::compute("main;rest", 0.0003),
    ]));
    assert_eq!(labels(&view), ["cpu/kernel/small-io in emit", "cpu/kernel in remap"]);
    let small = &view.findings[0];
    assert_eq!((small.focus.object.as_deref(), small.evidence["bytes_per_call"]), (Some("/data/table"), 12.0));
    assert_near(small.gain, 6.0 / 9.3, 0.04);
    assert!(small.advice.contains("every 12 bytes"), "{}", small.advice);
}

#[test]
fn allocations_are_sized_until_enough_are_seen() {
    let allocate = |path, bytes| Step::spend(State::Allocating, path, 0.004).in_calls_of(1e-7).sized(bytes);
    let view = search(&looping([allocate("main;nodes", 48), allocate("main;rows", 4096)]));
    let sizes = |function: &str| {
        let finding = view.findings.iter().find(|finding| finding.focus.function.as_deref() == Some(function));
        finding.unwrap().evidence["bytes_per_call"]
    };
    assert_eq!([sizes("nodes"), sizes("rows")], [48.0, 4096.0]);
    assert!(matches!(last_rate(&view, Measurement::AllocationSizes), Some((..11.0, None))));
}

#[test]
fn a_probe_is_asked_for_until_it_is_removed_and_its_totals_stay() {
    let mut consultant = Consultant::new(DEFAULTS, Catalogue::built_in(), Capabilities::default());
    let (text, name) = ("scale".to_owned(), "scale".to_owned());
    let probe = Probe { text, module: None, name, point: Point::Calls, firing: Firing::Always, logs: Vec::new() };
    consultant.handle(Input::Steer(Steer::AddProbe(probe)));
    assert_eq!(consultant.poll_command().unwrap().probes.len(), 1);

    let site = ProbeSite { probe: ProbeId(0), name: "scale".into(), module: "app".into(), detail: None };
    for (second, call_s) in [(0, 1e-3), (1, 3e-3)] {
        let (total_s, squares) = (10.0 * call_s, 10.0 * call_s * call_s);
        let latency = Some(Latency { calls: 10, total_s, squares, min_s: call_s, max_s: call_s, buckets: Vec::new() });
        let report =
            ProbeReport { site: site.clone(), hits: 10, latency, log: Vec::new(), lost_entries: 0, value: None };
        let (start, end) = (Duration::from_secs(second), Duration::from_secs(second + 1));
        consultant.handle(Input::Batch(Batch { start, end, probes: vec![report], ..Batch::default() }));
    }
    consultant.handle(Input::Steer(Steer::RemoveProbe(ProbeId(0))));
    assert!(consultant.poll_command().unwrap().probes.is_empty());

    let site = &consultant.view().probes[0].sites[0];
    let latency = site.latency.as_ref().unwrap();
    assert_eq!((site.hits, latency.min_s, latency.max_s), (20, 1e-3, 3e-3));
    assert_near(latency.mean_s().unwrap(), 2e-3, 1e-9);
    assert_near(latency.deviation_s().unwrap(), 1e-3, 1e-9);
}
