//! Runs such as the search produces.

use std::sync::Arc;

use whyslow_consultant::*;
use whyslow_metrics::{Frame, Function, Histogram, HostId, Lane, LaneId, Metric, Stack, State, Wait};
use whyslow_store::{Ending, Run, RunInfo, SourceNote};

pub(crate) fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

pub(crate) fn run(command: &[&str], elapsed_s: f64, breakdown: &[(&str, f64)], findings: Vec<Finding>) -> Run {
    let summary = Summary {
        elapsed_s,
        threshold: 0.1,
        overhead: Overhead { budget: 0.02, observed: 0.004_012_345 },
        threads: 1,
        processes: 1,
        processors_used: 1.0,
        efficiency: None,
        breakdown: breakdown.iter().map(|&(activity, share)| Part { activity: activity.into(), share }).collect(),
        ruled_out: strings(&["sleep", "paging", "processor shortage"]),
        ..Summary::default()
    };
    let info = RunInfo {
        command: strings(command),
        pid: Some(811),
        complete: true,
        ending: Some(Ending::Exited(0)),
        ..RunInfo::default()
    };
    Run { info, view: View { summary, findings, ..View::default() } }
}

pub(crate) fn finding(title: &str, activity: &str, share: f64, when: &[Span], focus: Place) -> Finding {
    let mut history = Histogram::default();
    when.iter().for_each(|&[start, end]| history.record(start..end, share));
    Finding {
        experiment: ExperimentId(1),
        hypothesis: "cpu".into(),
        title: title.into(),
        gain: share,
        gain_if_halved: activity.starts_with("computing").then_some(share / 2.0),
        harmless: false,
        share,
        interval: [share - 0.03, (share + 0.03).min(1.0)],
        threads: 1,
        activity: activity.into(),
        confirmed_at_s: 0.912_345,
        when: when.to_vec(),
        history,
        focus,
        spread: false,
        cause: None,
        cycle: Vec::new(),
        slow_threads: Vec::new(),
        outside_job: false,
        evidence: [].into(),
        advice: "Call it less often, or make each call cheaper.".into(),
        other_calls: Vec::new(),
    }
}

pub(crate) fn at(function: &str, source: Option<(&str, u32)>, callers: &[&str]) -> Place {
    Place {
        function: Some(function.into()),
        file: source.map(|(file, _)| file.into()),
        line: source.map(|(_, line)| line),
        module: Some("/src/app".into()),
        callers: strings(callers),
        ..Place::default()
    }
}

/// A lock, and the function that holds it.
pub(crate) fn ledger() -> Run {
    let holder = at("audit_entries", Some(("/src/ledger.c", 5)), &["worker"]);
    let waiter = Place {
        stack: strings(&["start_thread", "worker", "post_entry", "pthread_mutex_lock"]),
        call: Some("pthread_mutex_lock".into()),
        process: Some("app".into()),
        object: Some("ledger_lock".into()),
        ..at("post_entry", Some(("/src/ledger.c", 8)), &["worker"])
    };
    let wait = Finding {
        hypothesis: "wait/lock".into(),
        threads: 2,
        cause: Some(Cause { place: holder.clone(), activity: "computing".into(), inferred: false, finding: Some(1) }),
        evidence: [("calls_per_s".into(), 550.123)].into(),
        advice: "Move audit_entries out of the critical section, or split the lock.".into(),
        ..finding("Lock contention on ledger_lock", "waiting for this lock", 0.451_234, &[[0.0, 5.1]], waiter)
    };
    let work = finding("Computing in audit_entries", "computing here", 0.4, &[[0.0, 5.1]], holder);
    let mut run = run(
        &["./ledger"],
        5.1,
        &[("computing", 0.54), ("waiting for locks", 0.455), ("asleep", 0.005)],
        vec![wait, work],
    );
    run.view.summary.threads = 3;
    run.view.summary.not_tested =
        vec![NotTested { topic: "memory stalls".into(), reason: "no hardware counters on this machine".into() }];
    run
}

/// Hours of several processes: stripped code, long names, a remote peer, phases, and more than fits.
pub(crate) fn pipeline() -> Run {
    let long = "geo::Tree<std::pair<int, std::vector<double, std::allocator<double>>>, geo::Less<int>>::insert";
    let stripped = Place {
        process: Some("bzip2".into()),
        pid: Some(902),
        ..at("libbz2.so.1+0x3a40", None, &["BZ2_compressBlock", "BZ2_bzCompress"])
    };
    let socket = Place {
        call: Some("recv".into()),
        object: Some("127.0.0.1:5432".into()),
        peer: Some("postgres".into()),
        process: Some("loader".into()),
        thread: Some("取得".into()),
        tid: Some(905),
        ..at("fetch_行", Some(("/src/db.c", 41)), &["load", "main"])
    };
    let whole = [[0.0, 12_000.0]];
    let spells = [[0.0, 900.0], [4000.0, 5000.0], [9000.0, 9500.0]];
    let findings = vec![
        finding("Computing in libbz2.so.1+0x3a40", "computing here", 0.3, &whole, stripped),
        Finding {
            gain: 0.2,
            outside_job: true,
            ..finding("Waiting for the network", "waiting for this socket", 0.99, &[[7200.0, 9600.0]], socket)
        },
        Finding {
            gain: 0.14,
            gain_if_halved: Some(0.07),
            ..finding(
                &format!("Computing in {long}"),
                "computing here",
                0.7,
                &spells,
                at(long, Some(("tree.h", 212)), &["index_points", "main"]),
            )
        },
        Finding {
            spread: true,
            ..finding("Allocating memory", "in the allocator", 0.13, &whole, at("parse", None, &[]))
        },
        finding("Time in the kernel", "in the kernel", 0.12, &whole, Place::default()),
        finding("Sleeping", "asleep", 0.11, &whole, Place::default()),
        Finding {
            harmless: true,
            gain: 0.0,
            ..finding("Computing in prefetch", "computing here", 0.8, &whole, at("prefetch", Some(("cache.c", 7)), &[]))
        },
    ];
    let command = ["/opt/etl/bin/nightly", "--input", "/data/2026/all the rows.csv", "--output", "/data/out/rows.bz2"];
    let mut run = run(
        &command,
        12_000.0,
        &[("computing", 0.68), ("waiting for the network", 0.2), ("in the kernel", 0.12)],
        findings,
    );
    (run.view.summary.threads, run.view.summary.processes) = (9, 4);
    run.view.limits =
        strings(&["The set-uid program sudo could not be seen, so its time is counted as a wait for a child process."]);
    run
}

pub(crate) fn sampled(names: &[&str], state: State, time_s: f64) -> ProfileRow {
    let frame = |&name: &&str| {
        let function = Arc::new(Function { name: name.into(), module: "app".into(), runtime: false });
        Arc::new(Frame { function, file: None, line: None })
    };
    let stack = Some(Arc::new(Stack::new(names.iter().map(frame).collect(), false)));
    ProfileRow { phase: 0, lane: LaneId(0), state, stack, object: None, time_s, critical_s: time_s, samples: 4 }
}

pub(crate) fn experiment(id: u64, parent: Option<u64>, hypothesis: &str, status: Status) -> ExperimentView {
    ExperimentView {
        id: ExperimentId(id),
        parents: parent.map(ExperimentId).into_iter().collect(),
        hypothesis: hypothesis.into(),
        metric: Metric::UserTime,
        focus: Default::default(),
        status,
        instrumented: false,
        threshold: 0.1,
        value: Some(1.0),
        interval: None,
        created_at_s: 0.0,
        confirmed_at_s: (status != Status::False).then_some(0.4),
    }
}

pub(crate) fn source(lines: &[(u32, &str)]) -> SourceNote {
    SourceNote { excerpt: lines.iter().map(|&(number, text)| (number, text.into())).collect(), ..SourceNote::default() }
}

/// The one name wherever the job can put one.
pub(crate) fn all_named(name: &str) -> Run {
    let some = || Some(name.to_owned());
    let place = Place {
        stack: strings(&["main", name]),
        call: some(),
        object: some(),
        peer: some(),
        process: some(),
        thread: some(),
        ..at(name, Some((name, 1)), &[name])
    };
    let mut lead = finding(name, name, 0.5, &[[0.0, 1.0]], place.clone());
    let harmless = Finding { harmless: true, ..lead.clone() };
    let deadlock = Finding { cycle: vec![place.clone(); 2], ..lead.clone() };
    (lead.advice, lead.cause) =
        (name.into(), Some(Cause { place, activity: name.into(), inferred: true, finding: None }));
    let mut run = run(&[name], 1.0, &[(name, 1.0)], vec![lead, deadlock, harmless]);
    (run.info.host, run.info.sources) = (name.into(), [(name.into(), source(&[(1, name)]))].into());
    let view = &mut run.view;
    (view.summary.threads, view.summary.processes, view.limits) = (3, 2, vec![name.into()]);
    view.summary.ruled_out = strings(&[name]);
    view.probes = crate::probes::made_up::all_named(name);
    let (host, process) = (HostId(0), name.into());
    view.lanes = vec![Lane {
        host,
        process,
        pid: Some(1),
        thread: some(),
        tid: Some(1),
        latest: None,
        ended: false,
        ..Lane::default()
    }];
    view.experiments = vec![
        experiment(1, None, name, Status::True),
        experiment(2, Some(1), "wait/sleep", Status::False),
        experiment(3, Some(1), "wait/disk", Status::False),
    ];
    view.profile = vec![
        sampled(&["main", name], State::User, 0.25),
        sampled(&["main", "parse", "scan", "parse"], State::User, 0.75),
        sampled(&["main", "nap"], State::Blocked(Wait::Sleep), 0.5),
    ];
    run
}
