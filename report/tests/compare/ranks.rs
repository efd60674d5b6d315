//! MPI jobs, and two ranks of one.

use whyslow_analysis::compare::{Change, Comparison, Part, Side, USUAL_NOISE};
use whyslow_metrics::Wait;
use whyslow_simulator::{Host, Job, Loop, Step};
use whyslow_store::Run;

use crate::{compare, search_on};

/// Rank 2 of four has this much more to do before each collective.
fn search(extra_s: f64, seed: u64) -> Run {
    let turn = |rank| {
        let extra = (rank == 2 && extra_s > 0.0).then(|| Step::compute("main;extra", extra_s));
        let reduce = Step::barrier("main;residual;libc:MPI_Allreduce", 4).in_mpi(Wait::Collective);
        vec![Loop::new(1500, extra.into_iter().chain([Step::compute("main;solve", 0.003), reduce]))]
    };
    search_on(Host::of_ranks(&Job { seed, noise: 0.02, ..Job::new((0..4).map(turn)) }))
}

fn changes<'a>(comparison: &Comparison<'a>, kind: &str) -> Vec<Change> {
    let found = comparison.findings.iter().filter(|each| each.finding.hypothesis.starts_with(kind));
    found.map(|each| each.difference.change).collect()
}

#[test]
fn a_wait_for_a_rank_is_matched_across_runs() {
    let before = search(0.002, 1);
    assert_eq!(changes(&compare(&before, &search(0.002, 2)), "mpi/"), [Change::Unchanged]);
    assert_eq!(changes(&compare(&before, &search(0.0, 2)), "mpi/"), [Change::Fixed]);
}

#[test]
fn two_ranks_differ_in_what_one_alone_does() {
    let run = search(0.002, 1);
    let between = |ranks: [u32; 2]| Comparison::new(ranks.map(|it| Side::new(&run, Part::Rank(it))), USUAL_NOISE);
    let comparison = between([0, 2]);
    let mut functions: Vec<_> = comparison.functions.iter().map(|each| (each.name, each.difference.change)).collect();
    functions.sort_unstable();
    assert_eq!(functions, [("extra", Change::More), ("residual", Change::Less)]);
    assert!(between([0, 1]).functions.is_empty());
}
