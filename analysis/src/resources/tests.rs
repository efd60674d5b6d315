use std::sync::Arc;

use fastrand::Rng;
use whyslow_consultant::{Phase, ProfileRow, Summary};
use whyslow_metrics::{Focus, Frame, Function, HostId, Lane, LaneId, Object, ObjectKind, Stack};

use super::*;

const AXES: [Axis; 3] = [Axis::Code, Axis::Machine, Axis::Object];

fn frame(number: u32, line: u32) -> Arc<Frame> {
    let function = Function { name: format!("f{number}"), module: format!("m{}", number % 3), runtime: number < 2 };
    Arc::new(Frame { function: Arc::new(function), file: None, line: Some(line) })
}

fn row(state: State, stack: Option<Stack>, time_s: f64) -> ProfileRow {
    let stack = stack.map(Arc::new);
    ProfileRow { phase: 0, lane: LaneId(0), state, stack, object: None, time_s, critical_s: 0.0, samples: 1 }
}

fn ten_seconds(profile: Vec<ProfileRow>) -> View {
    let phases = vec![Phase { id: 0, spans: vec![[0.0, 2.0], [6.0, 10.0]] }, Phase { id: 1, spans: vec![[2.0, 6.0]] }];
    View { summary: Summary { elapsed_s: 10.0, ..Summary::default() }, phases, profile, ..View::default() }
}

/// Some of its rows name a lane that it lacks.
fn random_view(seed: u64) -> View {
    let states = [State::User, State::Paging, State::Runnable, State::Blocked(Wait::Lock), State::Calling(Wait::Disk)];
    let mut rng = Rng::with_seed(seed);
    let profile = (0..200).map(|_| {
        let frames = (0..rng.usize(..5)).map(|_| frame(rng.u32(..8), rng.u32(..3))).collect();
        let kind = if rng.bool() { ObjectKind::Lock } else { ObjectKind::File };
        ProfileRow {
            phase: rng.u32(..2),
            lane: LaneId(rng.u16(..7)),
            object: rng.bool().then(|| Arc::new(Object { kind, name: rng.u8(..3).to_string(), peer: None })),
            ..row(states[rng.usize(..states.len())], rng.bool().then(|| Stack::new(frames, false)), rng.f64())
        }
    });
    let lane = |index: u32| Lane {
        host: HostId(index % (1 + seed as u32 % 2)),
        process: format!("p{}", index % 3),
        pid: None,
        thread: None,
        tid: None,
        latest: None,
        ended: false,
        ..Lane::default()
    };
    View { lanes: (0..6).map(lane).collect(), ..ten_seconds(profile.collect()) }
}

fn table(view: &View, axis: Axis, phase: Option<u32>) -> Resources {
    Resources::new(view, axis, Period::new(view, phase), |_| true)
}

#[test]
fn children_add_up_to_their_parent() {
    for (seed, axis) in (0..20).flat_map(|seed| AXES.map(|axis| (seed, axis))) {
        let table = table(&random_view(seed), axis, None);
        for parent in table.nodes().iter().filter(|node| !node.children.is_empty()) {
            let children = parent.children.iter().map(|index| &table.nodes()[*index]);
            let (callers, others): (Vec<_>, _) =
                children.partition(|node| matches!(node.resource, Resource::Caller(_)));
            assert_eq!(!callers.is_empty(), matches!(parent.resource, Resource::Function(_)));
            for (division, metric) in [&callers, &others].into_iter().flat_map(|nodes| METRICS.map(|m| (nodes, m))) {
                let sum: f64 = division.iter().filter_map(|node| table.time_s(node, metric)).sum();
                let whole = table.time_s(parent, metric).unwrap_or_default();
                assert!(division.is_empty() || (sum - whole).abs() < 1e-9, "{seed} {metric:?} {parent:?}");
            }
        }
    }
}

#[test]
fn the_total_is_the_sum_of_the_activities() {
    let table = table(&random_view(0), Axis::Machine, None);
    for node in table.nodes() {
        let sum: f64 = Activity::COUNTED.iter().filter_map(|activity| table.time_s(node, activity.metric())).sum();
        assert!((table.time_s(node, Metric::TotalTime).unwrap() - sum).abs() < 1e-9, "{node:?}");
    }
}

#[test]
fn phases_add_up_to_the_run() {
    for (seed, axis) in (0..20).flat_map(|seed| AXES.map(|axis| (seed, axis))) {
        let view = random_view(seed);
        let [whole, first, second] = [None, Some(0), Some(1)].map(|phase| table(&view, axis, phase));
        for node in whole.nodes().iter().filter(|node| node.resource.focus().is_some()) {
            let mean = |table: &Resources| {
                let same = table.nodes().iter().find(|other| other.resource == node.resource);
                same.and_then(|same| table.value(&view, same, Metric::TotalTime, Statistic::Mean)).unwrap_or_default()
            };
            assert!((mean(&first) * 0.6 + mean(&second) * 0.4 - mean(&whole)).abs() < 1e-9, "{seed} {node:?}");
        }
    }
}

#[test]
fn loops_nest_between_a_function_and_its_lines() {
    let nest = [(1, 9), (2, 4)].map(|(first_line, last_line)| whyslow_metrics::Loop { first_line, last_line });
    let at = |line, depth| Some(Stack::new(vec![frame(5, line)], false).in_loops(&nest[..depth]));
    let view = ten_seconds(vec![
        row(State::User, at(3, 2), 6.0),
        row(State::User, at(8, 1), 3.0),
        row(State::User, at(11, 0), 1.0),
    ]);
    let table = table(&view, Axis::Code, None);
    let mean = |node| table.value(&view, node, Metric::UserTime, Statistic::Mean);
    let [outer, inner] =
        nest.map(|each| table.nodes().iter().find(|node| node.resource == Resource::Loop(each)).unwrap());
    let children =
        |node: &Node| node.children.iter().map(|child| table.nodes()[*child].resource.clone()).collect::<Vec<_>>();
    assert_eq!([mean(outer), mean(inner)], [Some(0.9), Some(0.6)]);
    assert_eq!(children(outer), [Resource::Loop(nest[1]), Resource::Line(frame(5, 8))]);
    assert_eq!(children(inner), [Resource::Line(frame(5, 3))]);
}

#[test]
fn what_was_not_measured_has_no_value() {
    let stack = || Some(Stack::new(vec![frame(5, 1)], false));
    let view = ten_seconds(vec![
        row(State::User, stack(), 5.0),
        row(State::User, stack(), f64::NAN),
        row(State::Runnable, None, 1.0),
        row(State::Blocked(Wait::Unknown), None, 4.0),
    ]);
    let table = table(&view, Axis::Code, None);
    let value = |index: usize, metric, statistic| table.value(&view, &table.nodes()[index], metric, statistic);
    assert!(matches!(table.nodes()[2].resource, Resource::Function(_)));
    assert_eq!(value(2, Metric::UserTime, Statistic::Mean), Some(0.5));
    assert_eq!(value(2, Metric::UserTime, Statistic::Maximum), None);
    assert_eq!(value(2, Metric::ProcessorWait, Statistic::Mean), None);
    assert_eq!(value(0, Metric::LockWait, Statistic::Mean), None);
    assert_eq!(value(0, Metric::SystemTime, Statistic::Mean), Some(0.0));
    assert_eq!(table.metrics(), [Metric::TotalTime, Metric::UserTime, Metric::WaitTime, Metric::ProcessorWait]);
}

#[test]
fn the_current_value_lies_within_the_extremes() {
    let mut view = ten_seconds(Vec::new());
    view.usage.record(Metric::UserTime, &Focus::default(), 0.0..9.99, 3.0);
    view.usage.record(Metric::UserTime, &Focus::default(), 9.99..10.0, 1.0);
    let table = table(&view, Axis::Code, None);
    assert_eq!(table.value(&view, &table.nodes()[0], Metric::UserTime, Statistic::Minimum), Some(1.0));
}

#[test]
fn a_phase_has_its_own_extremes() {
    let mut view = ten_seconds(Vec::new());
    for (span, threads) in [(0.0..2.0, 1.0), (2.0..4.0, 8.0), (4.0..6.0, 6.0), (6.0..10.0, 2.0)] {
        view.usage.record(Metric::UserTime, &Focus::default(), span, threads);
    }
    let extremes = |phase| {
        let table = table(&view, Axis::Code, phase);
        [Statistic::Minimum, Statistic::Maximum, Statistic::Current]
            .map(|statistic| table.value(&view, &table.nodes()[0], Metric::UserTime, statistic).map(f64::round))
    };
    assert_eq!(extremes(None), [1.0, 8.0, 2.0].map(Some));
    assert_eq!(extremes(Some(0)), [1.0, 2.0, 2.0].map(Some));
    assert_eq!(extremes(Some(1)), [6.0, 8.0, 6.0].map(Some));
}

#[test]
fn the_total_has_a_gap_where_any_part_has() {
    let mut view = ten_seconds(Vec::new());
    view.usage.record(Metric::UserTime, &Focus::default(), 0.0..10.0, 1.0);
    view.usage.record(Metric::WaitTime, &Focus::default(), 5.0..10.0, 2.0);
    let table = table(&view, Axis::Code, None);
    let total = table.history(&view, &table.nodes()[0], Metric::TotalTime).unwrap();
    assert_eq!(total.histogram.over(0.0..4.0).value(), None);
    assert_eq!([total.current, total.minimum().map(f64::round)], [Some(3.0); 2]);
}
