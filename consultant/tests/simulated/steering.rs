//! What the user's orders do to a live search, and what the search keeps for the user to look at.

use whyslow_consultant::{Consultant, Event, ExperimentId, Input, Status, Steer, View};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{CodeFocus, Focus, Metric, Request, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::*;

struct Live {
    host: Host,
    consultant: Consultant,
    request: Option<Request>,
}

impl Live {
    fn new(job: &Job) -> Self {
        let host = Host::new(job);
        Self { consultant: Consultant::new(DEFAULTS, Catalogue::built_in(), host.capabilities()), host, request: None }
    }

    fn until(&mut self, end_s: f64) -> View {
        loop {
            if let Some(request) = self.consultant.poll_command() {
                self.request = Some(request.clone());
                self.host.request(request);
            }
            let batch = self.host.next_batch().unwrap();
            let now_s = batch.end.as_secs_f64();
            self.consultant.handle(Input::Batch(batch));
            if now_s >= end_s {
                return self.consultant.view();
            }
        }
    }

    fn steer(&mut self, order: Steer) -> &mut Self {
        self.consultant.handle(Input::Steer(order));
        self
    }
}

/// Computing 55% in `hot` and 5% in `minor`, and waiting 34% for the disk and 6% asleep.
fn mixed() -> Job {
    let steps = [
        Step::compute("main;hot", 0.0055),
        Step::compute("main;minor", 0.0005),
        Step::wait(Wait::Disk, "main;commit", 0.0034),
        Step::wait(Wait::Sleep, "main;nap", 0.0006),
    ];
    Job::new([vec![Loop::new(u64::MAX, steps)]])
}

fn experiment(view: &View, label: &str) -> Option<(ExperimentId, Status)> {
    let mut experiments = view.experiments.iter();
    let found = experiments.find(|each| each.hypothesis.clone() + &each.focus.qualifier(&view.lanes) == label);
    found.map(|found| (found.id, found.status))
}

fn id(view: &View, label: &str) -> ExperimentId {
    experiment(view, label).unwrap().0
}

#[test]
fn a_pruned_cost_leaves_the_findings_and_does_not_return_at_its_caller() {
    let mut live = Live::new(&mixed());
    let hot = id(&live.until(3.0), "cpu in hot");
    let view = live.steer(Steer::Prune(hot)).until(20.0);
    assert_eq!(labels(&view), ["wait/disk in commit"]);
    assert_eq!(experiment(&view, "cpu in hot"), Some((hot, Status::Pruned)));
    assert_eq!(view.limits, ["Pruned from the search, and left out of the findings: cpu in hot."]);

    let view = live.steer(Steer::Refine(hot)).until(25.0);
    assert_eq!(labels(&view), ["cpu in hot", "wait/disk in commit"]);
    assert!(view.limits.is_empty());
}

#[test]
fn a_pruned_hypothesis_gives_back_its_measurement_and_is_not_ruled_out() {
    let mut live = Live::new(&mixed());
    let waiting = id(&live.until(0.1), "wait");
    let view = live.steer(Steer::Prune(waiting)).until(20.0);
    assert_eq!(labels(&view), ["cpu in hot"]);
    assert!(!live.request.unwrap().rates.contains_key(&Metric::WaitTime.explained_by().unwrap()));
    assert!(view.summary.not_tested.iter().any(|untested| untested.topic == "disk" && untested.reason == "pruned"));
    assert!(!view.summary.ruled_out.contains(&"disk".to_owned()));
}

#[test]
fn refining_tests_what_is_too_small_to_be_nominated_and_makes_no_finding_of_it() {
    let mut live = Live::new(&mixed());
    let before = live.until(0.05);
    assert_eq!(experiment(&before, "wait/sleep in nap"), None);
    let sleep = id(&live.until(10.0), "wait/sleep");
    let view = live.steer(Steer::Refine(sleep)).until(30.0);
    assert_eq!(experiment(&view, "wait/sleep in nap").map(|(_, status)| status), Some(Status::False));
    assert_eq!(labels(&view), ["cpu in hot", "wait/disk in commit"]);
}

#[test]
fn findings_follow_the_threshold_down_and_up() {
    let mut live = Live::new(&mixed());
    live.until(10.0);
    let mut found = labels(&live.steer(Steer::Threshold(0.02)).until(60.0));
    found.sort();
    assert_eq!(found, ["cpu in hot", "cpu in minor", "wait/disk in commit", "wait/sleep in nap"]);
    assert_eq!(labels(&live.steer(Steer::Threshold(0.45)).until(70.0)), ["cpu in hot"]);
}

#[test]
fn a_smaller_budget_is_kept_from_then_on() {
    let mut live = Live::new(&mixed());
    let spent_s = |view: View| view.summary.overhead.observed * view.summary.elapsed_s;
    let before_s = spent_s(live.until(3.0));
    let after_s = spent_s(live.steer(Steer::Budget(0.002)).until(63.0));
    assert!(before_s / 3.0 > 0.004 && (after_s - before_s) / 60.0 < 0.002, "{before_s} {after_s}");
}

#[test]
fn a_marked_phase_stays_apart_though_nothing_changed() {
    let mut live = Live::new(&mixed());
    for at_s in [5.0, 10.0] {
        live.until(at_s);
        live.steer(Steer::StartPhase);
    }
    let view = live.until(15.0);
    assert_eq!(view.phases.len(), 3);
    assert_near(view.phases[1].spans[0][0], 5.0, 0.3);
    assert_eq!(labels(&view), ["cpu in hot", "wait/disk in commit"]);
}

#[test]
fn a_pause_measures_nothing_and_claims_nothing() {
    let turns = |function: &str| Loop::new(1000, [Step::compute(function, 0.01)]);
    let mut live = Live::new(&Job::new([vec![turns("main;first"), turns("main;unseen"), turns("main;last")]]));
    live.until(9.0);
    let paused = live.steer(Steer::Pause).until(21.0);
    assert!(paused.summary.paused && live.request.as_ref().unwrap().rates.is_empty());
    assert!(paused.experiments.iter().all(|experiment| !experiment.instrumented));

    let view = live.steer(Steer::Resume).until(28.0);
    let first = view.findings.iter().find(|finding| label(finding) == "cpu in first").unwrap();
    assert_near(first.gain, 9.0 / 28.0, 0.03);
    assert!(labels(&view).contains(&"cpu in last".to_owned()) && !labels(&view).concat().contains("unseen"));
    assert!(view.limits.iter().any(|limit| limit.starts_with("The search was paused for 1")), "{:?}", view.limits);
}

#[test]
fn no_run_of_orders_makes_a_false_finding_or_an_unbounded_graph() {
    for seed in 0..10 {
        let (mut random, mut live) = (fastrand::Rng::with_seed(seed), Live::new(&mixed()));
        for step in 1..=60 {
            let view = live.until(0.3 * f64::from(step));
            let id = ExperimentId(random.u64(0..view.experiments.len() as u64 + 2));
            let share = [f64::NAN, -1.0, 0.0, 0.01, 0.1, 0.5][random.usize(..6)];
            let orders = [Steer::Refine(id), Steer::Prune(id), Steer::StartPhase, Steer::Threshold(share)];
            live.steer(
                random.choice([&orders[..], &[Steer::Budget(share), Steer::Pause, Steer::Resume]].concat()).unwrap(),
            );
            let real = ["cpu in hot", "cpu in minor", "wait/disk in commit", "wait/sleep in nap"];
            for label in
                view.findings.iter().filter(|finding| !finding.spread && finding.focus.function.is_some()).map(label)
            {
                assert!(real.contains(&label.as_str()), "seed {seed}: {label}");
            }
            assert!(
                view.summary.threshold > 0.0 && view.summary.overhead.budget > 0.0 && view.experiments.len() <= 256
            );
        }
        assert!(live.consultant.view().decisions.iter().any(|decision| matches!(decision.event, Event::Steer { .. })));
    }
}

#[test]
fn usage_follows_a_function_that_no_experiment_asks_about() {
    let view = Live::new(&mixed()).until(30.0);
    let is_minor = |focus: &Focus| matches!(&focus.code, CodeFocus::Function(function) if function.name == "minor");
    let (metric, _, cell) = view.usage.cells().find(|(_, focus, _)| is_minor(focus)).unwrap();
    assert_eq!(metric, Metric::UserTime);
    assert_near(cell.mean().unwrap(), 0.05, 0.015);
    assert_near(view.usage.cell(Metric::DiskWait, &Focus::default()).unwrap().mean().unwrap(), 0.34, 0.04);
    let latest = view.lanes.iter().find_map(|lane| lane.latest.clone()?.frame).unwrap();
    assert!(["hot", "commit"].contains(&latest.function.name.as_str()));
}

#[test]
fn usage_makes_room_for_a_late_hot_spot_and_leaves_its_past_a_gap() {
    let thin = (0..100).map(|index| Step::compute(&format!("main;f_{index}"), 0.0001));
    let job = Job::new([vec![Loop::new(2000, thin), Loop::new(u64::MAX, [Step::compute("main;late", 0.01)])]]);
    let view = Live::new(&job).until(25.0);
    let is_late = |focus: &Focus| matches!(&focus.code, CodeFocus::Function(function) if function.name == "late");
    let (_, _, cell) = view.usage.cells().find(|(_, focus, _)| is_late(focus)).unwrap();
    assert_eq!(cell.histogram.over(0.0..19.0).value(), None);
    assert_near(cell.histogram.over(22.0..25.0).value().unwrap(), 1.0, 0.02);
    assert!(view.usage.cells().count() < 50);
}
