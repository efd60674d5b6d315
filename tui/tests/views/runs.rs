//! Runs to look at. Those for snapshots are written out, so that they do not change when the search is tuned.

use std::sync::Arc;

use whyslow_consultant::*;
use whyslow_metrics::{Frame, Function, Histogram, HostId, Lane, LaneId, Stack, State, Wait};
use whyslow_store::{Ending, Run, RunInfo};

pub(crate) const ELAPSED_S: f64 = 10.0;
pub(crate) const MODULE: &str = "/nowhere/ledger";
pub(crate) const FILE: &str = "/nowhere/src/ledger.c";

/// A finished run in which nothing was measured.
pub(crate) fn bare() -> Run {
    let info = RunInfo {
        command: vec!["./ledger".into()],
        pid: Some(811),
        host: "desk".into(),
        complete: true,
        ending: Some(Ending::Exited(0)),
        ..RunInfo::default()
    };
    let overhead = Overhead { budget: 0.02, observed: 0.004 };
    let summary =
        Summary { elapsed_s: ELAPSED_S, threshold: 0.1, overhead, threads: 1, processes: 1, ..Summary::default() };
    let phases = vec![Phase { id: 0, spans: vec![[0.0, ELAPSED_S]] }];
    Run { info, view: View { summary, phases, ..View::default() } }
}

/// With no thread, a pool.
pub(crate) fn lane(thread: Option<(&str, u32)>) -> Lane {
    Lane {
        host: HostId(0),
        process: "ledger".into(),
        pid: thread.map(|_| 811),
        thread: thread.map(|(name, _)| name.into()),
        tid: thread.map(|(_, tid)| tid),
        latest: None,
        ended: false,
        ..Lane::default()
    }
}

/// From a path such as "worker:24 post_entry:15 pthread_mutex_lock". A frame with no line is the runtime's.
pub(crate) fn stack(file: &str, path: &str) -> Arc<Stack> {
    let frame = |call: &str| {
        let (name, line) = call.split_once(':').map_or((call, None), |(name, line)| (name, line.parse().ok()));
        let module = if line.is_some() { MODULE } else { "/lib/libc.so.6" };
        let function = Arc::new(Function { name: name.into(), module: module.into(), runtime: line.is_none() });
        Arc::new(Frame { function, file: line.map(|_| file.into()), line })
    };
    Arc::new(Stack::new(path.split(' ').map(frame).collect(), false))
}

pub(crate) fn row(lane: u16, state: State, stack: Option<Arc<Stack>>, time_s: f64) -> ProfileRow {
    ProfileRow { phase: 0, lane: LaneId(lane), state, stack, object: None, time_s, critical_s: 0.0, samples: 50 }
}

pub(crate) fn finding(title: &str, activity: &str, share: f64, focus: Place) -> Finding {
    let mut history = Histogram::default();
    history.record(0.0..ELAPSED_S, share);
    Finding {
        experiment: ExperimentId(1),
        hypothesis: "cpu".into(),
        title: title.into(),
        gain: share,
        gain_if_halved: None,
        harmless: false,
        share,
        interval: [share - 0.03, share + 0.03],
        threads: 2,
        activity: activity.into(),
        confirmed_at_s: 0.9,
        when: vec![[0.0, ELAPSED_S]],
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

pub(crate) fn ledger() -> Run {
    ledger_from(FILE)
}

/// Two workers that share a lock, built from `file`: findings, lanes and a profile.
pub(crate) fn ledger_from(file: &str) -> Run {
    let at = |function: &str, line| Place {
        function: Some(function.into()),
        file: Some(file.into()),
        line: Some(line),
        module: Some(MODULE.into()),
        callers: vec!["worker".into()],
        ..Place::default()
    };
    let cause =
        Cause { place: at("audit_entries", 9), activity: "computing".into(), inferred: false, finding: Some(1) };
    let mut run = bare();
    run.view.findings = vec![
        Finding {
            hypothesis: "wait/lock".into(),
            cause: Some(cause),
            advice: "Move audit_entries out of the critical section, or split the lock.".into(),
            ..finding("Lock contention on ledger_lock", "waiting for this lock", 0.4, at("post_entry", 15))
        },
        finding("Computing in audit_entries", "computing here", 0.45, at("audit_entries", 9)),
        finding("Waiting for the disk", "waiting for the disk", 0.12, at("worker", 25)),
        Finding { harmless: true, gain: 0.0, ..finding("Sleeping", "asleep", 0.11, Place::default()) },
    ];
    run.view.lanes = [("ledger", 811), ("worker", 812), ("worker", 813)].map(|thread| lane(Some(thread))).into();
    run.view.profile = vec![row(0, State::Blocked(Wait::Join), Some(stack(file, "main:33 pthread_join")), ELAPSED_S)];
    for (state, path, times_s) in [
        (State::User, "worker:24 post_entry:16 audit_entries:9", [4.5, 3.5]),
        (State::User, "worker:24 post_entry:16 audit_entries:8", [0.6, 0.4]),
        (State::Blocked(Wait::Lock), "worker:24 post_entry:15 pthread_mutex_lock", [3.4, 4.6]),
        (State::Blocked(Wait::Disk), "worker:25 fsync", [1.2, 1.2]),
    ] {
        let rows = (1..).zip(times_s).map(|(lane, time_s)| row(lane, state, Some(stack(file, path)), time_s));
        run.view.profile.extend(rows);
    }
    run.view.profile.extend([1, 2].map(|lane| row(lane, State::Kernel, None, 0.3)));
    let summary = &mut run.view.summary;
    summary.threads = 3;
    summary.breakdown = [("computing", 0.48), ("waiting for locks", 0.4), ("waiting for the disk", 0.12)]
        .map(|(activity, share)| Part { activity: activity.into(), share })
        .into();
    summary.ruled_out = vec!["network".into(), "paging".into()];
    summary.not_tested =
        vec![NotTested { topic: "memory stalls".into(), reason: "no hardware counters on this machine".into() }];
    run
}

/// What a damaged or hostile file might make of `run`.
pub(crate) fn damaged(run: &Run) -> Vec<Run> {
    const NAME: &str = "a\x1b[2J\r\x07\u{202e}\n行";
    let damage = |number: f64| {
        let mut run = run.clone();
        run.view.summary.elapsed_s = number;
        run.view.limits.push(NAME.into());
        for finding in &mut run.view.findings {
            (finding.gain, finding.share, finding.when) = (number, number, vec![[number; 2]]);
            (finding.title, finding.focus.line) = (NAME.into(), Some(u32::MAX));
        }
        run.view.profile.iter_mut().step_by(2).for_each(|row| row.time_s = number);
        let path = format!("{NAME}:0 {NAME}:{}", u32::MAX);
        run.view.profile.push(row(u16::MAX, State::User, Some(stack(NAME, &path)), 99.0));
        run
    };
    [f64::NAN, f64::INFINITY, f64::MAX, -1.0, 0.0].map(damage).into_iter().chain([Run::default()]).collect()
}

/// A real search of two simulated workers that share a lock. It changes with the search, so it is not for snapshots.
pub(crate) fn simulated() -> Run {
    use whyslow_simulator::{Host, Job, Loop, Step};

    let turn = [Step::lock("worker;post", 0), Step::compute("worker;post;audit", 0.0018), Step::unlock(0)];
    let main = vec![Loop::new(1, [Step::join("main", 1), Step::join("main", 2)])];
    let worker = vec![Loop::new(1400, turn)];
    let mut host = Host::new(&Job::new([main, worker.clone(), worker]));
    let settings = Settings { budget: 0.02, threshold: 0.1 };
    let mut consultant = Consultant::new(settings, whyslow_hypotheses::Catalogue::built_in(), host.capabilities());
    loop {
        if let Some(request) = consultant.poll_command() {
            host.request(request);
        }
        let Some(batch) = host.next_batch() else { break };
        consultant.handle(Input::Batch(batch));
    }
    consultant.handle(Input::Finished);
    Run { view: consultant.view(), ..bare() }
}
