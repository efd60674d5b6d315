//! What the search switches on, and what that costs.

use whyslow_consultant::{Event, Settings, Status, View};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{Measurement, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::*;

fn mixed_job(turns: u64) -> Job {
    Job::new([vec![Loop::new(turns, [Step::compute("main;hot", 0.003), Step::wait(Wait::Sleep, "main;nap", 0.002)])]])
}

/// Each rate that `wanted` was set to while the job ran.
fn rates(view: &View, wanted: Measurement) -> Vec<Option<f64>> {
    let rates = view.decisions.iter().filter_map(|decision| match decision.event {
        Event::Instrument { measurement, rate, .. }
            if measurement == wanted && decision.at_s < view.summary.elapsed_s - 0.01 =>
        {
            Some(rate)
        }
        _ => None,
    });
    rates.collect()
}

#[test]
fn a_rejected_hypothesis_gives_its_instrumentation_back() {
    let view = search(&Job::new([vec![Loop::new(1000, [Step::wait(Wait::Sleep, "main;nap", 0.005)])]]));
    assert!(matches!(rates(&view, Measurement::CpuStacks)[..], [Some(_), .., None]));
    assert!(matches!(rates(&view, Measurement::WaitStacks)[..], [.., Some(_)]));
    assert_eq!(rates(&view, Measurement::FaultStacks), []);
}

#[test]
fn a_settled_search_costs_a_fraction_of_its_budget() {
    let view = search(&mixed_job(24_000));
    assert!(view.summary.overhead.observed < 0.005, "{:?}", view.summary.overhead);
}

#[test]
fn a_job_that_never_settles_is_soon_searched_at_a_fraction_of_the_budget_too() {
    let turn = [
        Loop::new(600, [Step::compute("main;hot", 0.005)]),
        Loop::new(600, [Step::wait(Wait::Sleep, "main;nap", 0.005)]),
    ];
    let view = search(&Job::new([Vec::from_iter(turn.iter().cycle().take(100).cloned())]));
    assert!(view.summary.overhead.observed < 0.006, "{:?}", view.summary.overhead);
    assert_eq!(view.findings.len(), 2, "{:?}", labels(&view));
}

#[test]
fn the_budget_holds_though_prices_are_wrong() {
    for (budget, cost_error) in [(0.02, 1.0), (0.02, 5.0), (0.005, 3.0), (0.001, 1.0)] {
        let mut host = Host::new(&mixed_job(4000));
        host.cost_error = cost_error;
        let view = search_with(host, Settings { budget, ..DEFAULTS }, Catalogue::built_in()).view();
        assert!(view.summary.overhead.observed <= budget, "{:?}", view.summary.overhead);
        assert_eq!(labels(&view).len(), 2, "{:?} at {budget}", labels(&view));
    }
}

#[test]
fn a_measurement_too_dear_to_leave_on_waits_for_budget_and_runs_in_bursts() {
    let mut host = Host::new(&mixed_job(8000));
    host.standing_costs.insert(Measurement::CpuStacks, 0.2);
    let view = search_on(host);
    assert!(view.summary.overhead.observed <= DEFAULTS.budget, "{:?}", view.summary.overhead);
    assert!(
        view.decisions
            .iter()
            .any(|decision| matches!(decision.event, Event::Experiment { status: Status::Queued, .. }))
    );
    assert_eq!(labels(&view), ["cpu in hot", "wait/sleep in nap"]);
    assert_near(view.findings[0].gain, 0.6, 0.05);
}
