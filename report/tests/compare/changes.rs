//! Each kind of change is told, and nothing else is.

use std::sync::Arc;

use whyslow_analysis::compare::{Basis, Comparison, Doubt, Part, Side, USUAL_NOISE};
use whyslow_consultant::Status;
use whyslow_metrics::{Frame, Function, LaneId, Object, ObjectKind, Stack, State, Wait};
use whyslow_simulator::{Job, Loop, Step};
use whyslow_store::Run;

use crate::{compare, computing, search};

fn labels(comparison: &Comparison) -> Vec<String> {
    let labels = comparison.findings.iter().map(|each| {
        let (finding, difference) = (each.finding, each.difference);
        let verdict = difference.doubt.map_or(format!("{:?}", difference.change), |doubt| format!("{doubt:?}"));
        format!("{verdict} {} {}", finding.hypothesis, finding.focus.function.as_deref().unwrap_or("job"))
    });
    labels.collect()
}

fn told(before: &Job, after: &Job) -> Vec<String> {
    labels(&compare(&search(before, 1), &search(after, 2)))
}

fn has_change(comparison: &Comparison) -> bool {
    comparison.elapsed.change.is_change()
        || !comparison.functions.is_empty()
        || comparison.findings.iter().any(|each| each.difference.change.is_change())
}

fn threads(run: &Run) -> [Side<'_>; 2] {
    let lane = |name| run.view.lanes.iter().position(|lane| lane.thread.as_deref() == Some(name)).unwrap() as u16;
    ["thread-0", "thread-1"].map(|name| Side::new(run, Part::Thread(LaneId(lane(name)))))
}

fn solver() -> Job {
    computing(&[("solve", 6.0), ("parse", 3.0), ("log", 0.6)])
}

fn ledger() -> Job {
    let steps = [
        Step::compute("worker;parse", 0.001),
        Step::lock("worker;post", 0),
        Step::compute("worker;post;audit", 0.008),
        Step::unlock(0),
    ];
    let worker = vec![Loop::new(400, steps)];
    Job::new([vec![Loop::new(1, [Step::join("main", 1), Step::join("main", 2)])], worker.clone(), worker])
}

fn client(peer: &str) -> Job {
    let fetch = Step::wait(Wait::Network, "main;fetch", 0.006).on(ObjectKind::Socket, peer);
    Job::new([vec![Loop::new(500, [fetch, Step::compute("main;parse", 0.004)])]])
}

#[test]
fn two_runs_of_one_job_do_not_differ() {
    let near_threshold = computing(&[("solve", 2.4), ("parse", 0.3), ("log", 0.33)]);
    let mut changed = Vec::new();
    for job in [solver(), ledger(), client("db:5432"), near_threshold] {
        let runs: Vec<Run> =
            (0..12).map(|seed| search(&job.scaled("solve", 1.0 + 0.004 * seed as f64), seed)).collect();
        assert!(runs.iter().all(|run| !run.view.findings.is_empty()));
        let pairs = runs.iter().enumerate().flat_map(|(at, a)| runs[..at].iter().map(move |b| compare(a, b)));
        changed.extend(pairs.filter(has_change).map(|comparison| labels(&comparison)));
    }
    assert!(changed.len() <= 1, "of 264 pairs: {changed:?}");
}

#[test]
fn each_kind_of_change_is_told() {
    let changed = |function, factor| told(&solver(), &solver().scaled(function, factor));
    assert_eq!(changed("solve", 0.5), ["Better cpu solve", "Unchanged cpu parse"]);
    assert_eq!(changed("parse", 2.0), ["Worse cpu parse", "Unchanged cpu solve"]);
    assert_eq!(changed("parse", 0.02), ["Fixed cpu parse", "Unchanged cpu solve"]);
    assert_eq!(changed("log", 8.0), ["New cpu log", "Unchanged cpu solve", "Unchanged cpu parse"]);
}

#[test]
fn crossing_the_threshold_is_neither_new_nor_fixed() {
    let (before, after) = (solver(), solver().scaled("solve", 0.0));
    assert_eq!(told(&before, &after), ["Fixed cpu solve", "Unchanged cpu parse", "Unchanged cpu log"]);
    assert_eq!(told(&after, &before), ["New cpu solve", "Unchanged cpu parse", "Unchanged cpu log"]);
    assert_eq!(
        told(&computing(&[("solve", 9.0), ("log", 2.0)]), &computing(&[("solve", 9.0), ("log", 0.7)]))[0],
        "Better cpu log"
    );
}

#[test]
fn a_removed_lock_saves_what_was_predicted() {
    let (before, after) = (search(&ledger(), 1), search(&ledger().without_lock("lock_0"), 2));
    let comparison = compare(&before, &after);
    assert_eq!(labels(&comparison)[..2], ["Fixed wait/lock post", "Unchanged cpu audit"]);
    let (predicted_s, achieved_s) = (comparison.findings[0].predicted_s.unwrap(), comparison.achieved_s().unwrap());
    assert!((predicted_s - achieved_s).abs() < 0.15 * achieved_s, "{predicted_s} against {achieved_s}");
}

#[test]
fn a_rebuild_changes_nothing() {
    let (before, mut after) = (search(&solver(), 1), search(&solver(), 2));
    let rebuilt = |frame: &Arc<Frame>| {
        let name = format!("{}.isra.0", frame.function.name);
        let function = Arc::new(Function { name, module: "/other/job-new".into(), ..(*frame.function).clone() });
        Arc::new(Frame { function, file: Some("/other/job.c".into()), line: Some(977) })
    };
    for stack in after.view.profile.iter_mut().filter_map(|row| row.stack.as_mut()) {
        *stack = Arc::new(Stack::new(stack.frames().iter().map(rebuilt).collect(), false));
    }
    assert_eq!(labels(&compare(&before, &after)), ["Unchanged cpu solve", "Unchanged cpu parse"]);
}

#[test]
fn ports_and_addresses_do_not_tell_costs_apart() {
    let labels_of_ports = told(&client("127.0.0.1:40001"), &client("127.0.0.1:51234"));
    assert_eq!(labels_of_ports, ["Unchanged wait/network fetch", "Unchanged cpu parse"]);

    let [before, after] = ["0x55d0", "0x7f10"].map(|address| {
        let mut run = search(&ledger(), 1);
        for object in run.view.profile.iter_mut().filter_map(|row| row.object.as_mut()) {
            *object = Arc::new(Object { name: address.into(), ..(**object).clone() });
        }
        run.view.findings.iter_mut().filter_map(|it| it.focus.object.as_mut()).for_each(|name| *name = address.into());
        run
    });
    let labels = labels(&compare(&before, &after));
    assert_eq!(labels.iter().filter(|label| label.contains("lock")).collect::<Vec<_>>(), ["Unchanged wait/lock post"]);
}

#[test]
fn a_name_that_changed_is_not_a_fix() {
    let named = |name, seconds| computing(&[(name, seconds), ("parse", 3.0)]);
    assert_eq!(told(&named("solve", 5.0), &named("relax", 5.0))[..2], ["Moved cpu solve", "Moved cpu relax"]);
    assert_eq!(told(&named("solve", 5.0), &named("relax", 6.4))[..2], ["Moved cpu solve", "Moved cpu relax"]);
    assert_eq!(told(&named("job+0x10", 5.0), &named("job+0x40", 2.0))[0], "Stripped cpu job+0x10");
    assert_eq!(told(&named("solve", 5.0), &named("job+0x40", 5.0))[0], "Stripped cpu solve");
}

#[test]
fn what_a_side_could_not_see_is_not_fixed() {
    let (before, fixed) = (search(&solver(), 1), search(&solver().scaled("solve", 0.0), 2));
    let spoilt = |spoil: fn(&mut Run)| {
        let mut after = fixed.clone();
        spoil(&mut after);
        labels(&compare(&before, &after)).into_iter().find(|label| label.ends_with("solve")).unwrap()
    };
    assert_eq!(spoilt(|_| ()), "Fixed cpu solve");
    assert_eq!(spoilt(|run| run.view.summary.too_short = true), "TooShort cpu solve");
    assert_eq!(spoilt(|run| run.view = Default::default()), "TooShort cpu solve");
    assert_eq!(spoilt(|run| run.view.profile.iter_mut().for_each(|row| row.stack = None)), "NoStacks cpu solve");
    assert_eq!(
        spoilt(|run| run.view.experiments.iter_mut().for_each(|it| it.status = Status::Pruned)),
        "Pruned cpu solve"
    );
    assert_eq!(spoilt(|run| run.info.complete = false), "Less cpu solve");
    assert_eq!(spoilt(|run| run.info.attached = true), "Less cpu solve");
}

fn under_load(job: &Job, lost_s: f64) -> Run {
    let mut loaded = search(job, 2);
    let mut queued = loaded.view.profile[0].clone();
    (queued.state, queued.stack, queued.time_s, queued.critical_s) = (State::Runnable, None, lost_s, lost_s);
    loaded.view.profile.push(queued);
    loaded.view.summary.elapsed_s += lost_s;
    loaded
}

#[test]
fn load_that_hides_a_change_is_a_doubt() {
    let quiet = search(&solver(), 1);
    let mut loaded = under_load(&solver().scaled("solve", 0.0), 6.0);
    assert_eq!(compare(&quiet, &loaded).elapsed.doubt, Some(Doubt::BusyMachine));

    loaded = under_load(&computing(&[("solve", 0.5), ("parse", 3.0)]), 6.1);
    loaded.info.complete = false;
    let labels = labels(&compare(&quiet, &loaded));
    assert!(labels.contains(&"BusyMachine cpu parse".to_owned()), "{labels:?}");
}

#[test]
fn waiting_for_a_processor_is_no_change() {
    let (quiet, loaded) = (search(&solver(), 1), under_load(&solver(), 7.0));
    assert!(!has_change(&compare(&quiet, &loaded)) && !has_change(&compare(&loaded, &quiet)));
}

#[test]
fn phases_compare_by_share_and_threads_in_seconds() {
    let stage = |turns, path| Loop::new(turns, [Step::compute(path, 0.007), Step::compute("main;log", 0.003)]);
    let run = search(&Job::new([vec![stage(1500, "main;load"), stage(4500, "main;solve")]]), 1);
    let phases = [0, 1].map(|index| Side::new(&run, Part::Phase(run.view.phases[index].id)));
    let comparison = Comparison::new(phases, USUAL_NOISE);
    assert_eq!(comparison.basis, Basis::Share);
    assert_eq!(labels(&comparison), ["Less cpu load", "More cpu solve", "Unchanged cpu log"]);

    let run = search(&Job::new([vec![stage(600, "main;load")], vec![stage(590, "main;solve")]]), 1);
    assert_eq!(
        labels(&Comparison::new(threads(&run), USUAL_NOISE)),
        ["Less cpu load", "More cpu solve", "Unchanged cpu log"]
    );
}

#[test]
fn a_thread_that_idles_differs_by_its_wait() {
    let idler = vec![Loop::new(100, [Step::compute("main;poll", 0.006), Step::wait(Wait::Sleep, "main;doze", 0.05)])];
    let run = search(&Job::new([vec![Loop::new(600, [Step::compute("main;solve", 0.01)])], idler]), 1);
    let comparison = Comparison::new(threads(&run), USUAL_NOISE);
    assert!(comparison.functions.iter().any(|it| it.name == "doze" && it.waiting), "{:?}", comparison.functions);
}
