//! Which threads' time counts.

use whyslow_metrics::Wait;
use whyslow_simulator::{Job, Loop, Step};

use crate::driver::*;

fn forever(step: Step) -> Vec<Loop> {
    vec![Loop::new(u64::MAX, [step])]
}

#[test]
fn an_idle_pool_and_a_heartbeat_are_no_findings() {
    let main = vec![Loop::new(1000, [Step::compute("main;rebuild", 0.005)])];
    let pool = (0..63).map(|_| forever(Step::receive("await_task", 0)));
    let view = search(&Job::new([main, forever(Step::wait(Wait::Sleep, "heartbeat", 0.05))].into_iter().chain(pool)));
    assert_eq!(labels(&view), ["cpu in rebuild"]);
    assert_near(view.findings[0].share, 1.0, 0.01);
    assert_near(view.findings[0].gain, 1.0, 0.01);
    assert_eq!(view.summary.threads, 65);
}

#[test]
fn blame_follows_a_join() {
    let worker =
        vec![Loop::new(1000, [Step::wait(Wait::Disk, "worker;load", 0.004), Step::compute("worker;sum", 0.001)])];
    let view = search(&joining(vec![worker]));
    assert_eq!(labels(&view), ["wait/disk in load", "cpu in sum"]);
    assert_near(view.findings[0].gain, 0.8, 0.03);
    assert_eq!(view.findings[0].focus.thread.as_deref(), Some("thread-1"));
}

#[test]
fn a_server_is_judged_by_its_workers() {
    let main = vec![Loop::new(1, [Step::wait(Wait::Network, "main;accept", 5.0)])];
    let view = search(&Job::new([main, forever(Step::compute("worker;serve", 0.002))]));
    assert_eq!(labels(&view), ["cpu in serve"]);
}

#[test]
fn one_slow_thread_among_many_is_found() {
    let worker = |index| {
        let extra = Step::compute("worker;repair", if index == 40 { 0.01 } else { 0.0 });
        vec![Loop::new(300, [Step::compute("worker;step", 0.01), extra])]
    };
    let view = search(&joining((0..63).map(worker).collect()));
    let repair = view.findings.iter().find(|finding| label(finding) == "cpu in repair").unwrap();
    assert_eq!(repair.focus.thread.as_deref(), Some("thread-41"));
    assert_near(repair.gain, 0.5, 0.06);
}

#[test]
fn threads_that_only_crowd_each_other_are_harmless() {
    let workers = (0..50).map(|_| vec![Loop::new(200, [Step::compute("worker;trace", 0.001)])]);
    let view = search(&Job { processors: 2, ..joining(workers.collect()) });
    assert_eq!(labels(&view), ["cpu in trace", "wait/processor across the job, harmless"]);
    assert_near(view.findings[0].gain, 1.0, 0.03);
    assert_near(view.findings[1].share, 0.96, 0.02);
}

#[test]
fn a_thread_off_the_critical_path_is_harmless_but_caps_the_gain() {
    let steps = [Step::wait(Wait::Sleep, "main;pause", 0.004), Step::compute("main;send", 0.001)];
    let main = vec![Loop::new(1000, steps), Loop::new(1, [Step::join("main", 1)])];
    let view = search(&Job::new([main, vec![Loop::new(1000, [Step::compute("warm", 0.0025)])]]));
    assert_eq!(labels(&view), ["wait/sleep in pause", "cpu in send", "cpu in warm, harmless"]);
    assert_near(view.findings[0].gain, 0.5, 0.04);
}

#[test]
fn a_lock_is_blamed_on_its_holder() {
    let steps = [
        Step::compute("worker;parse", 0.0002),
        Step::lock("worker;post", 0),
        Step::compute("worker;post;audit", 0.0018),
        Step::unlock(0),
    ];
    let view = search(&joining(vec![vec![Loop::new(1400, steps)]; 2]));
    assert_eq!(labels(&view), ["cpu in audit", "wait/lock in post"]);
    let (wait, cause) = (&view.findings[1], view.findings[1].cause.as_ref().unwrap());
    assert_eq!((cause.place.function.as_deref(), cause.finding, cause.inferred), (Some("audit"), Some(0), false));
    assert_eq!((wait.focus.object.as_deref(), wait.threads), (Some("lock_0"), 2));
    assert_near(wait.gain, 0.44, 0.04);
    assert_near(wait.share, 0.44, 0.03);
}

#[test]
fn a_chain_of_waits_is_followed_to_its_root() {
    let writer = [
        Step::lock("save", 0),
        Step::wait(Wait::Disk, "save;flush", 0.004),
        Step::unlock(0),
        Step::compute("pack", 0.0002),
    ];
    let reader = [Step::lock("look_up", 0), Step::unlock(0), Step::compute("answer", 0.001)];
    let job = Job::new([vec![Loop::new(1200, reader)], vec![Loop::new(u64::MAX, writer)]]);
    let view = search(&job);
    assert_eq!(labels(&view)[..2], ["wait/disk in flush", "wait/lock in look_up"]);
    let cause = view.findings[1].cause.as_ref().unwrap();
    assert_eq!((cause.place.function.as_deref(), cause.finding), (Some("flush"), Some(0)));
    assert_eq!(cause.activity, "waiting for the disk");
}

#[test]
fn an_imbalance_names_its_region_its_slow_thread_and_its_code() {
    let worker = |seconds| vec![Loop::new(1000, [Step::compute("sweep;update", seconds), Step::barrier("sweep", 4)])];
    let view = search(&Job { noise: 0.05, ..joining([0.001, 0.001, 0.005, 0.001].map(worker).into()) });
    assert_eq!(labels(&view), ["cpu in update", "parallel/imbalance in sweep"]);
    let imbalance = &view.findings[1];
    assert_eq!(imbalance.cause.as_ref().unwrap().place.function.as_deref(), Some("update"));
    assert_eq!(
        imbalance.slow_threads,
        [view.lanes.iter().find(|lane| lane.thread.as_deref() == Some("thread-3")).unwrap().tid.unwrap()]
    );
    assert_near(imbalance.gain, 0.6, 0.03);
    let efficiency = view.summary.efficiency.unwrap();
    assert_near(efficiency.load_balance, 0.4, 0.01);
    assert_near(efficiency.parallel, 0.4, 0.01);
    assert_near(view.summary.processors_used, 1.6, 0.03);
}

/// Two threads that work for a while, and then take two locks in opposite orders.
fn deadlocking() -> [Vec<Loop>; 2] {
    [("debit", 0, 1), ("credit", 1, 0)].map(|(function, first, second)| {
        let fatal = [Step::lock(function, first), Step::compute("think", 1.0), Step::lock(function, second)];
        vec![Loop::new(1000, [Step::compute("think", 0.003)]), Loop::new(1, fatal)]
    })
}

#[test]
fn a_deadlock_is_reported_at_once_even_where_the_job_goes_on() {
    for main in [Step::wait(Wait::Sleep, "main;pause", 8.0), Step::compute("main;work", 8.0)] {
        let view =
            search(&Job { noise: 0.0, ..Job::new([vec![Loop::new(1, [main])]].into_iter().chain(deadlocking())) });
        let waits: Vec<_> =
            view.findings.iter().filter(|finding| finding.hypothesis.starts_with("wait/lock")).collect();
        let [deadlock] = waits[..] else { panic!("{:?}", labels(&view)) };
        let cycle: Vec<_> =
            deadlock.cycle.iter().map(|place| (place.function.as_deref(), place.object.as_deref())).collect();
        assert_eq!(cycle, [(Some("debit"), Some("lock_1")), (Some("credit"), Some("lock_0"))]);
        assert_near(deadlock.confirmed_at_s, 4.75, 0.75);
    }
}

#[test]
fn a_main_thread_that_sleeps_on_without_its_worker_was_not_polling_it() {
    let main = vec![Loop::new(600, [Step::wait(Wait::Sleep, "main;pause", 0.01)])];
    let view = search(&Job::new([main, vec![Loop::new(1000, [Step::compute("warm", 0.003)])]]));
    assert_eq!(labels(&view), ["wait/sleep in pause", "cpu in warm, harmless"]);
    assert_near(view.findings[0].gain, 0.5, 0.05);
}

#[test]
fn a_main_thread_that_polls_after_a_busy_start_is_no_finding() {
    let poll = [Step::wait(Wait::Sleep, "main;poll", 0.01), Step::compute("main;report", 0.0001)];
    let main = vec![Loop::new(1, [Step::compute("main;start", 0.3)]), Loop::new(400, poll)];
    let worker = vec![Loop::new(u64::MAX, [Step::wait(Wait::Disk, "flush", 0.0009), Step::compute("fill", 0.0001)])];
    let view = search(&Job::new([main, worker]));
    assert!(!labels(&view).iter().any(|label| label.starts_with("wait/sleep")), "{:?}", labels(&view));
    assert_eq!(label(&view.findings[0]), "wait/disk in flush");
    assert_near(view.findings[0].gain, 0.85, 0.06);
}

#[test]
fn a_lock_counts_in_a_pool_that_the_main_thread_awaits_without_a_join() {
    let steps =
        [Step::compute("parse", 0.0002), Step::lock("post", 0), Step::compute("post;audit", 0.0018), Step::unlock(0)];
    let worker = vec![Loop::new(700, steps), Loop::new(1, [Step::send("done", 0)])];
    let main = vec![Loop::new(4, [Step::receive("main", 0)])];
    let job = Job::new([main].into_iter().chain(vec![worker; 4]));
    let view = search(&job);
    assert_eq!(labels(&view), ["cpu in audit", "wait/lock in post"]);
    assert_near(view.findings[1].gain, 1.0 - job.without_lock("lock_0").elapsed_s() / job.elapsed_s(), 0.05);
}
