//! MPI jobs: who is late, why, and what spreading the work would save.

use whyslow_consultant::{Finding, View};
use whyslow_metrics::{State, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::*;

/// `turn` gives each rank's steps.
fn job(ranks: usize, turn: impl Fn(usize) -> Vec<Step>) -> Job {
    Job { noise: 0.02, ..Job::new((0..ranks).map(|rank| vec![Loop::new(2000, turn(rank))])) }
}

fn search_ranks(job: &Job) -> View {
    search_on(Host::of_ranks(job))
}

fn reduce(function: &str, ranks: usize) -> Step {
    Step::barrier(&format!("main;{function};libc:MPI_Allreduce"), ranks).in_mpi(Wait::Collective)
}

#[track_caller]
fn sole_mpi_finding(view: &View) -> &Finding {
    let found: Vec<_> = view.findings.iter().filter(|finding| finding.hypothesis.starts_with("mpi")).collect();
    assert_eq!(found.len(), 1, "{:?}", labels(view));
    found[0]
}

fn cause(finding: &Finding) -> (String, &str) {
    let place = &finding.cause.as_ref().unwrap().place;
    (place.ranks.to_string(), place.function.as_deref().unwrap())
}

#[test]
fn one_slow_rank_among_many_is_blamed_for_what_it_alone_does() {
    // Its extra work comes first, so the others wait while it catches up on work that all of them do.
    let view = search_ranks(&job(24, |rank| {
        let extra = (rank == 5).then(|| Step::compute("main;extra", 0.002));
        extra.into_iter().chain([Step::compute("main;solve", 0.003), reduce("residual", 24)]).collect()
    }));
    let finding = sole_mpi_finding(&view);
    assert_eq!(label(finding), "mpi/collective in residual");
    assert_eq!((finding.focus.ranks.to_string(), cause(finding)), ("0-4, 6-23".into(), ("5".into(), "extra")));
    assert_near(finding.gain, 0.4 * 23.0 / 24.0, 0.04);
    let extra = view.findings.iter().find(|finding| label(finding) == "cpu in extra").unwrap();
    assert_near(extra.gain, 0.4, 0.06);
    let efficiency = view.summary.ranks.unwrap();
    assert_eq!(efficiency.count, 24);
    assert_near(efficiency.load_balance, (23.0 * 3.0 + 5.0) / 24.0 / 5.0, 0.03);
    assert_near(efficiency.communication, 1.0, 0.02);
}

#[test]
fn a_share_is_of_the_ranks_that_are_named() {
    let turn = |rank| vec![Step::compute("main;solve", [0.001, 0.003][rank]), reduce("residual", 2)];
    let view = search_ranks(&job(2, turn));
    let solve = view.findings.iter().find(|finding| label(finding) == "cpu in solve").unwrap();
    assert_eq!((solve.focus.ranks.to_string().as_str(), solve.threads), ("1", 1));
    assert_near(solve.share, 1.0, 0.05);
}

#[test]
fn a_late_sender_is_named() {
    let view = search_ranks(&job(2, |rank| match rank {
        0 => vec![Step::compute("main;solve", 0.001), Step::receive("main;halo", 0).in_mpi(Wait::Sender)],
        _ => vec![Step::compute("main;solve", 0.001), Step::compute("main;pack", 0.003), Step::send("main;halo", 0)],
    }));
    let finding = sole_mpi_finding(&view);
    assert_eq!((label(finding).as_str(), cause(finding)), ("mpi/late-sender in halo", ("1".into(), "pack")));
    assert_near(finding.gain, 0.375, 0.04);
}

#[test]
fn an_imbalance_that_shows_in_three_calls_is_one_finding() {
    // In the second job no one call has enough of it to be found alone.
    for extra_s in [0.001, 0.00025] {
        let view = search_ranks(&job(4, |rank| {
            let work = || Step::compute("main;solve", 0.001 + if rank == 2 { extra_s } else { 0.0 });
            ["first", "second", "third"].into_iter().flat_map(|function| [work(), reduce(function, 4)]).collect()
        }));
        let finding = sole_mpi_finding(&view);
        assert_eq!((finding.hypothesis.as_str(), finding.other_calls.len()), ("mpi/collective", 2));
        assert_eq!(cause(finding), ("2".into(), "solve"));
        assert_near(finding.gain, 0.75 * extra_s / (0.001 + extra_s), 0.04);
    }
}

#[test]
fn nobody_is_late_while_all_communicate() {
    let view = search_ranks(&job(4, |_| {
        let transfer = Step::spend(State::Spinning(Wait::Collective), "main;transpose", 0.002);
        vec![Step::compute("main;solve", 0.003), reduce("transpose", 4), transfer]
    }));
    let finding = sole_mpi_finding(&view);
    assert_eq!((label(finding).as_str(), &finding.cause), ("mpi/transfer in transpose", &None));
    assert_near(finding.gain, 0.4, 0.05);
    assert_near(view.summary.ranks.unwrap().communication, 0.6, 0.04);
}

#[test]
fn ranks_that_take_turns_to_be_late_are_not_taken_to_communicate() {
    let view = search_ranks(&job(2, |rank| {
        let work = |turn: usize| Step::compute("main;solve", if rank == turn { 0.003 } else { 0.001 });
        vec![work(0), reduce("residual", 2), work(1), reduce("residual", 2)]
    }));
    let finding = sole_mpi_finding(&view);
    assert_eq!((label(finding).as_str(), cause(finding)), ("mpi/collective in residual", ("0-1".into(), "solve")));
    assert_near(finding.gain, 1.0 / 3.0, 0.04);
}

#[test]
fn small_messages_come_with_their_size() {
    let view = search_ranks(&job(2, |_| {
        let swap = Step::spend(State::Spinning(Wait::SmallMessages), "main;swap;libc:MPI_Sendrecv", 0.003);
        vec![Step::compute("main;solve", 0.001), swap.in_calls_of(1e-6).sized(16), reduce("swap", 2)]
    }));
    assert_eq!(labels(&view)[0], "mpi/small-messages in swap");
    assert_near(view.findings[0].gain, 0.75, 0.05);
    assert_near(view.findings[0].evidence["bytes_per_call"], 16.0, 0.01);
}

#[test]
fn only_an_mpi_job_is_cleared_of_mpi_waits() {
    let even = job(4, |_| vec![Step::compute("main;solve", 0.005), reduce("residual", 4)]);
    let view = search_ranks(&even);
    assert_eq!(labels(&view), ["cpu in solve"]);
    assert!(view.summary.ruled_out.iter().any(|topic| topic == "late ranks"), "{:?}", view.summary);
    let plain = search(&job(1, |_| vec![Step::compute("main;solve", 0.005)])).summary;
    assert!(!format!("{:?} {:?}", plain.ruled_out, plain.not_tested).contains("ranks"), "{plain:?}");
}
