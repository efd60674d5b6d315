//! Seeded runs that use every field.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use whyslow_consultant::*;
use whyslow_metrics::*;
use whyslow_store::*;

const LANES_USED: u16 = 4;

/// A run with `size` experiments, and ten times as many profile rows.
pub(crate) fn run(seed: u64, size: usize) -> Run {
    let rng = &mut Rng::with_seed(seed);
    let functions =
        many(rng, 2 * size + 1, |rng| Arc::new(Function { name: name(rng), module: name(rng), runtime: rng.bool() }));
    let frames = many(rng, 5 * size + 1, |rng| {
        let file = maybe(rng, |rng| name(rng).into());
        Arc::new(Frame { function: pick(rng, &functions), file, line: maybe(rng, |rng| rng.u32(..)) })
    });
    let experiments = many(rng, size, |rng| experiment(rng, &functions));
    let mut grid = Grid::default();
    for ExperimentView { metric, focus, value, .. } in &experiments {
        grid.insert(*metric, focus.clone(), Cell { current: *value, histogram: histogram(rng) });
    }
    let view = View {
        summary: summary(rng),
        limits: many(rng, size.min(3), name),
        findings: many(rng, size.min(4), finding),
        experiments,
        decisions: many(rng, 3 * size, decision),
        phases: many(rng, size.min(3), |rng| Phase { id: rng.u32(..), spans: many(rng, 2, pair) }),
        lanes: many(rng, (size / 4).max(LANES_USED.into()), |rng| Lane {
            host: HostId(rng.u32(..)),
            process: name(rng),
            pid: maybe(rng, |rng| rng.u32(..)),
            thread: maybe(rng, name),
            tid: maybe(rng, |rng| rng.u32(..)),
            latest: maybe(rng, |rng| LatestCall {
                state: State::Blocked(Wait::Disk),
                frame: Some(pick(rng, &frames)),
                call: Some(pick(rng, &functions)),
            }),
            ended: rng.bool(),
            ..Lane::default()
        }),
        probes: many(rng, size.min(3), probe),
        messages: maybe(rng, |rng| messages(rng, &frames)),
        events: many(rng, size.min(2), |rng| whyslow_consultant::EventView {
            name: name(rng),
            unit: maybe(rng, name),
            includes_kernel: rng.bool(),
            total: maybe(rng, Rng::f64),
            counted_share: maybe(rng, Rng::f64),
            per_s: Cell { current: maybe(rng, Rng::f64), histogram: histogram(rng) },
            places: many(rng, size.min(3), |rng| whyslow_consultant::EventPlace {
                frame: pick(rng, &frames),
                amount: rng.f64(),
                samples: rng.u64(..),
            }),
            unsampled: maybe(rng, name),
        }),
        usage: grid.clone(),
        grid,
        profile: many(rng, 10 * size, |rng| profile_row(rng, &frames)),
    };
    let info = RunInfo {
        command: many(rng, size.min(3), name),
        pid: maybe(rng, |rng| rng.u32(..)),
        attached: rng.bool(),
        host: name(rng),
        started_unix_s: rng.u64(..),
        complete: rng.bool(),
        ending: pick(rng, &[None, Some(Ending::Exited(-1)), Some(Ending::Signalled(9))]),
        output: maybe(rng, |rng| name(rng).into()),
        sources: many(rng, size.min(3), |rng| (name(rng), source_note(rng))).into_iter().collect(),
        contract: maybe(rng, conduct),
        commands: many(rng, size.min(3), |rng| GivenCommand { at_s: rng.f64(), command: name(rng) }),
        tags: many(rng, size.min(3), |rng| (name(rng), name(rng))).into_iter().collect(),
    };
    Run { info, view }
}

fn conduct(rng: &mut Rng) -> Conduct {
    let sensor = SensorChange { name: name(rng), unit: Unit::PerSecond, before: Some(rng.f64()), after: None };
    let action = ActionRecord { at_s: rng.f64(), outcome: name(rng), sensors: vec![sensor], ..ActionRecord::default() };
    let rule =
        RuleRecord { name: name(rng), when: name(rng), highest_degree: Some(rng.f64()), violated: vec![[0.5, 2.0]] };
    Conduct { rules: vec![rule], actions: vec![action], status: Some(rng.u8(..)), ..Conduct::default() }
}

fn probe(rng: &mut Rng) -> ProbeView {
    let id = ProbeId(rng.u32(..));
    let points = [Point::Calls, Point::CallSite(Some(name(rng))), Point::LoopHead(None), Point::Variable(Format::Hex)];
    let firings = [Firing::Always, Firing::Once, Firing::Every(Duration::from_nanos(rng.u64(..)))];
    let logs = vec![
        Logged::Argument(rng.u8(..), Format::Int),
        Logged::Return(Format::Double),
        Logged::Variable(name(rng), Format::Long),
    ];
    let (point, firing) = (pick(rng, &points), pick(rng, &firings));
    ProbeView {
        id,
        probe: Probe { text: name(rng), module: maybe(rng, name), name: name(rng), point, firing, logs },
        added_at_s: rng.f64(),
        removed_at_s: maybe(rng, Rng::f64),
        sites: many(rng, 2, |rng| site(rng, id)),
        problems: many(rng, 1, |rng| ProbeProblem { probe: id, name: maybe(rng, name), sentence: Some(name(rng)) }),
    }
}

fn site(rng: &mut Rng, probe: ProbeId) -> SiteView {
    SiteView {
        site: ProbeSite { probe, name: name(rng), module: name(rng), detail: maybe(rng, name) },
        hits: rng.u64(..),
        latency: maybe(rng, |rng| Latency {
            calls: rng.u64(..),
            total_s: rng.f64(),
            squares: rng.f64(),
            min_s: rng.f64(),
            max_s: rng.f64(),
            buckets: many(rng, 3, |rng| LatencyBucket { up_to_s: rng.f64(), calls: rng.u64(..) }),
        }),
        value: maybe(rng, Rng::f64),
        history: maybe(rng, |rng| SiteHistory {
            hits_per_s: histogram(rng),
            busy: histogram(rng),
            value: histogram(rng),
        }),
        log: many(rng, 2, |rng| LogEntry { at_s: rng.f64(), text: name(rng) }),
        missing_entries: rng.u64(..),
    }
}

fn source_note(rng: &mut Rng) -> SourceNote {
    SourceNote { fingerprint: name(rng), newer_than_module: rng.bool(), excerpt: [(rng.u32(..), name(rng))].into() }
}

fn summary(rng: &mut Rng) -> Summary {
    Summary {
        elapsed_s: rng.f64(),
        threshold: 1.0,
        paused: rng.bool(),
        hosts: many(rng, 2, |rng| Host {
            id: HostId(rng.u32(..)),
            name: name(rng),
            state: HostState::Silent,
            heard_at_s: rng.f64(),
            ..Host::default()
        }),
        overhead: Overhead { budget: rng.f64(), observed: rng.f64() },
        threads: rng.u64(..),
        processes: rng.u64(..),
        processors_used: rng.f64(),
        efficiency: rng.bool().then(|| Efficiency {
            threads: rng.u32(..),
            load_balance: rng.f64(),
            parallel: rng.f64(),
        }),
        breakdown: many(rng, 2, |rng| Part { activity: name(rng), share: rng.f64() }),
        too_short: rng.bool(),
        ruled_out: many(rng, 2, name),
        not_tested: many(rng, 1, |rng| NotTested { topic: name(rng), reason: name(rng) }),
        ranks: Default::default(),
    }
}

fn finding(rng: &mut Rng) -> Finding {
    let place = |rng: &mut Rng| Place {
        function: maybe(rng, name),
        group: maybe(rng, name),
        line: maybe(rng, |rng| rng.u32(..)),
        stack: many(rng, 3, name),
        truncated: rng.bool(),
        ..Place::default()
    };
    Finding {
        experiment: ExperimentId(rng.u64(..)),
        hypothesis: name(rng),
        title: name(rng),
        gain: rng.f64(),
        gain_if_halved: maybe(rng, Rng::f64),
        harmless: rng.bool(),
        share: rng.f64(),
        interval: pair(rng),
        threads: rng.u32(..),
        activity: name(rng),
        confirmed_at_s: rng.f64(),
        when: many(rng, 2, pair),
        history: histogram(rng),
        focus: place(rng),
        spread: rng.bool(),
        cause: maybe(rng, |rng| Cause {
            place: place(rng),
            activity: name(rng),
            inferred: rng.bool(),
            finding: maybe(rng, |rng| rng.usize(..4)),
        }),
        cycle: (0..rng.u8(..3)).map(|_| Place { tid: Some(rng.u32(..)), ..Place::default() }).collect(),
        slow_threads: vec![rng.u32(..)],
        outside_job: rng.bool(),
        evidence: many(rng, 2, |rng| (name(rng), rng.f64())).into_iter().collect(),
        advice: name(rng),
        other_calls: Vec::new(),
    }
}

fn experiment(rng: &mut Rng, functions: &[Arc<Function>]) -> ExperimentView {
    let patterns = vec![Pattern::Function(name(rng)), Pattern::Module(name(rng)), Pattern::File(name(rng))];
    let group = CodeFocus::Group(Arc::new(Group::new(maybe(rng, name), patterns)));
    let code = [CodeFocus::All, CodeFocus::Module(name(rng)), group, CodeFocus::Under(pick(rng, functions))];
    let machine =
        [MachineFocus::All, MachineFocus::Process(name(rng)), MachineFocus::Thread(LaneId(rng.u16(..LANES_USED)))];
    ExperimentView {
        id: ExperimentId(rng.u64(..)),
        parents: many(rng, 2, |rng| ExperimentId(rng.u64(..))),
        hypothesis: name(rng),
        metric: pick(rng, &[Metric::UserTime, Metric::LockWait]),
        focus: Focus { code: pick(rng, &code), machine: pick(rng, &machine), object: maybe(rng, object) },
        status: pick(rng, &[Status::True, Status::False, Status::Queued]),
        instrumented: rng.bool(),
        threshold: rng.f64(),
        value: maybe(rng, Rng::f64),
        interval: maybe(rng, pair),
        created_at_s: rng.f64(),
        confirmed_at_s: maybe(rng, Rng::f64),
    }
}

fn decision(rng: &mut Rng) -> Decision {
    let events = [
        Event::Experiment { id: ExperimentId(rng.u64(..)), status: Status::Undecided },
        Event::Instrument {
            measurement: Measurement::CpuStacks,
            rate: maybe(rng, Rng::f64),
            predicted_cost: rng.f64(),
        },
        Event::Phase { phase: rng.u32(..) },
        Event::Folded,
    ];
    Decision { at_s: rng.f64(), event: pick(rng, &events), reason: name(rng), folded: rng.u64(..) }
}

fn profile_row(rng: &mut Rng, frames: &[Arc<Frame>]) -> ProfileRow {
    let depth = rng.usize(..24);
    ProfileRow {
        phase: rng.u32(..),
        lane: LaneId(rng.u16(..LANES_USED)),
        state: pick(rng, &[State::User, State::Unknown, State::Blocked(Wait::Disk), State::Spinning(Wait::Unknown)]),
        stack: maybe(rng, |rng| {
            let loops = many(rng, 2, |rng| whyslow_metrics::Loop { first_line: rng.u32(..), last_line: rng.u32(..) });
            Arc::new(Stack::new(many(rng, depth, |rng| pick(rng, frames)), rng.bool()).in_loops(&loops))
        }),
        object: (rng.u8(..10) == 0).then(|| object(rng)),
        time_s: rng.f64(),
        critical_s: rng.f64(),
        samples: rng.u64(..),
    }
}

fn object(rng: &mut Rng) -> Arc<Object> {
    Arc::new(Object { kind: pick(rng, &[ObjectKind::Lock, ObjectKind::File]), name: name(rng), peer: maybe(rng, name) })
}

fn histogram(rng: &mut Rng) -> Histogram {
    let mut histogram = Histogram::default();
    histogram.record(rng.f64()..rng.f64() * 100.0, rng.f64());
    histogram
}

/// Some look like numbers, JSON or SQL, and must come back as the same text.
fn name(rng: &mut Rng) -> String {
    match rng.u8(..4) {
        0 => pick(rng, &["", "007", "1e3", "null", "[1]", "a\0b", "'); --", "\x1b[2J"]).to_owned(),
        _ => many(rng, 8, |rng| rng.char(..)).into_iter().collect(),
    }
}

fn pair(rng: &mut Rng) -> [f64; 2] {
    [rng.f64(), rng.f64()]
}

fn many<T>(rng: &mut Rng, count: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..count).map(|_| make(rng)).collect()
}

fn maybe<T>(rng: &mut Rng, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (rng.u8(..4) > 0).then(|| make(rng))
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn messages(rng: &mut Rng, frames: &[Arc<Frame>]) -> whyslow_consultant::MessagesView {
    use whyslow_consultant::{Estimate, MessageTiming, MessagesView, SiteTraffic, SizeTraffic, Traffic};
    let timing = maybe(rng, |rng| MessageTiming { pairs: rng.u64(..), latency_s: rng.f64(), ..Default::default() });
    let messages = Estimate { value: rng.f64(), interval: pair(rng) };
    let traffic = Traffic { messages, timing, ..Traffic::default() };
    MessagesView {
        sampling: whyslow_metrics::MessageSampling::Timer,
        ranks: whyslow_metrics::Ranks::one(rng.u32(..)),
        total: traffic,
        sites: vec![SiteTraffic { site: Some(pick(rng, frames)), is_send: rng.bool(), traffic }],
        sizes: vec![SizeTraffic { bytes: [0, u64::MAX], traffic }],
        unpaired: vec![(whyslow_metrics::Unpaired::Wildcard, rng.u64(..))],
        ..MessagesView::default()
    }
}
