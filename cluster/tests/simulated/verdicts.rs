//! The search, on folded and merged batches.

use whyslow_cluster::{FRONT_END_UNITS, Folder};
use whyslow_consultant::{Consultant, Finding, Input, Settings, View};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{Batch, Capabilities, HostId, Request, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::Cluster;

fn search(capabilities: Capabilities, mut next: impl FnMut(Option<Request>) -> Option<Batch>) -> View {
    let mut consultant =
        Consultant::new(Settings { budget: 0.02, threshold: 0.1 }, Catalogue::built_in(), capabilities);
    while let Some(batch) = next(consultant.poll_command()) {
        consultant.handle(Input::Batch(batch));
    }
    consultant.handle(Input::Finished);
    consultant.view()
}

/// 64 ranks on one host, for about 6 s. `work` gives what a rank does before they all meet.
fn search_host(noise: f64, work: impl Fn(usize) -> Vec<Step>) -> View {
    let meet = || Step::barrier("main;residual;libc:MPI_Allreduce", 64).in_mpi(Wait::Collective);
    let job = Job::new((0..64).map(|rank| vec![Loop::new(1200, work(rank).into_iter().chain([meet()]))]));
    let (mut host, mut folder) = (Host::of_ranks(&Job { noise, ..job }), Folder::new(FRONT_END_UNITS, 0));
    search(host.capabilities(), |request| {
        request.into_iter().for_each(|request| host.request(request));
        Some(folder.fold(host.next_batch()?))
    })
}

fn search_cluster(mut cluster: Cluster) -> View {
    search(Capabilities::default(), |request| {
        request.iter().for_each(|request| cluster.request(request));
        Some(cluster.next_batch()).filter(|batch| batch.end.as_secs() < 8)
    })
}

fn labels(view: &View) -> Vec<String> {
    let label =
        |found: &Finding| format!("{} in {}", found.hypothesis, found.focus.function.as_deref().unwrap_or("all"));
    view.findings.iter().map(label).collect()
}

#[track_caller]
fn finding<'a>(view: &'a View, label: &str) -> &'a Finding {
    let labels = labels(view);
    &view.findings[labels.iter().position(|found| found == label).unwrap_or_else(|| panic!("{labels:?}"))]
}

/// The ranks that wait, those that they wait for, and what those do meanwhile.
#[track_caller]
fn blame(view: &View) -> [String; 3] {
    assert_eq!(labels(view).iter().filter(|label| label.starts_with("mpi")).count(), 1, "{:?}", labels(view));
    let wait = finding(view, "mpi/collective in residual");
    let cause = &wait.cause.as_ref().unwrap().place;
    [wait.focus.ranks.to_string(), cause.ranks.to_string(), cause.function.clone().unwrap()]
}

#[track_caller]
fn assert_near(value: f64, wanted: f64, tolerance: f64) {
    assert!((value - wanted).abs() <= tolerance, "{value:.3} is not within {tolerance} of {wanted:.3}");
}

fn solve(seconds: f64) -> Step {
    Step::compute("main;solve", seconds)
}

#[test]
fn one_slow_rank_among_64_is_blamed_for_what_it_alone_does() {
    let extra = |rank| (rank == 17).then(|| Step::compute("main;extra", 0.002));
    let view = search_host(0.02, |rank| extra(rank).into_iter().chain([solve(0.003)]).collect());
    assert_eq!(blame(&view), ["0-16, 18-63", "17", "extra"]);
    assert_near(finding(&view, "mpi/collective in residual").gain, 0.4 * 63.0 / 64.0, 0.03);
    assert_near(finding(&view, "cpu in extra").gain, 0.4, 0.06);
    assert_eq!(finding(&view, "cpu in extra").focus.ranks.sole(), Some(17));
    let efficiency = view.summary.ranks.unwrap();
    assert_eq!((efficiency.count, view.summary.processes, view.summary.threads), (64, 64, 64));
    assert_near(efficiency.load_balance, (63.0 * 3.0 + 5.0) / 64.0 / 5.0, 0.03);
    assert_near(efficiency.communication, 1.0, 0.02);
    assert_eq!(view.phases.len(), 1);
}

#[test]
fn an_even_job_has_no_odd_rank() {
    let view = search_host(0.02, |_| vec![solve(0.005)]);
    assert_eq!(labels(&view), ["cpu in solve"]);
    assert_near(view.findings[0].gain, 0.98, 0.03);
    assert_eq!(view.lanes.iter().map(|lane| lane.ranks.to_string()).collect::<Vec<_>>(), ["0-63"]);
}

#[test]
fn the_half_with_more_work_is_blamed() {
    let view = search_host(0.02, |rank| vec![solve(if rank < 32 { 0.002 } else { 0.005 })]);
    assert_eq!(blame(&view), ["0-31", "32-63", "solve"]);
    assert_near(finding(&view, "mpi/collective in residual").gain, 0.3, 0.03);
    assert_near(view.summary.ranks.unwrap().load_balance, 0.7, 0.04);
}

#[test]
fn a_load_that_grows_with_the_rank_is_not_taken_to_be_balanced() {
    let view = search_host(0.02, |rank| vec![solve(0.002 + 0.003 * rank as f64 / 63.0)]);
    let wait = finding(&view, "mpi/collective in residual");
    let late = &wait.cause.as_ref().unwrap().place.ranks;
    assert!(late.contains(63) && late.runs()[0].0 > 40, "{late}");
    assert_near(wait.gain, 0.3, 0.04);
    assert_near(view.summary.ranks.unwrap().load_balance, 0.7, 0.06);
}

#[test]
fn ranks_that_take_turns_to_be_late_stay_folded_and_are_not_taken_to_communicate() {
    let view = search_host(0.6, |_| vec![solve(0.003)]);
    assert_eq!(view.lanes.len(), 1);
    assert_near(finding(&view, "mpi/collective in residual").gain, 0.36, 0.04);
    assert_eq!(blame(&view), ["0-63", "0-63", "solve"]);
}

#[test]
fn one_slow_rank_is_found_on_its_host() {
    let view = search_cluster(Cluster::new(12, 40, |rank| if rank == 217 { 1.0 } else { 0.6 }));
    assert_eq!(blame(&view), ["0-216, 218-479", "217", "extra"]);
    let wait = finding(&view, "mpi/collective in residual");
    assert_eq!((wait.focus.host, wait.cause.as_ref().unwrap().place.host), (None, Some(HostId(6))));
    // The time before the rank stood out is no part of what its own code is known to cost.
    assert_near(wait.gain, 0.38, 0.04);
    assert_eq!(view.phases.len(), 1);
    let efficiency = view.summary.ranks.unwrap();
    assert_eq!((efficiency.count, view.summary.processes, view.summary.threads), (480, 492, 972));
    assert_near(efficiency.load_balance, 0.6, 0.02);
    assert!(view.summary.overhead.observed < 0.02, "{:?}", view.summary.overhead);
}
