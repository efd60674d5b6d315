//! Breakpoint probes on real processes.

use std::time::Duration;

use whyslow_instrument::survey;
use whyslow_metrics::Measurement::{AllocationSizes, SystemCalls};
use whyslow_metrics::{SizedCalls, Slice, State};

use crate::rig::{Rig, lacks_perf, passes_through, perf_descriptors, take_turn};
use crate::slices;

fn lacks_breakpoints() -> bool {
    lacks_perf() || {
        let _turn = take_turn();
        survey().breakpoints.inspect_err(|reason| eprintln!("skipped: {reason}")).is_err()
    }
}

fn sized(rig: &Rig, function: &str, is_wanted: impl Fn(&SizedCalls) -> bool) -> SizedCalls {
    rig.until(&format!("the calls of {function} are sized"), |batch| {
        let is_there = |calls: &&SizedCalls| passes_through(Some(&calls.stack), function) && is_wanted(calls);
        batch.sized_calls.iter().find(is_there).cloned()
    })
}

/// The slices of system time from when `function` is first found, until they hold this many samples and their shares
/// are as expected. A share that is off by chance comes right with more samples, and one that is wrong does not.
fn system_slices(
    rig: &Rig,
    function: Option<&str>,
    samples: u32,
    is_expected: impl Fn(&[Slice]) -> bool,
) -> Vec<Slice> {
    if let Some(function) = function {
        let is_there = |slice: &Slice| passes_through(slice.stack.as_ref(), function);
        rig.until(&format!("{function} is found"), |batch| slices(batch).any(is_there).then_some(()));
    }
    let mut found = Vec::new();
    rig.until("enough samples give the expected shares", |batch| {
        found.extend(slices(batch).filter(|slice| matches!(slice.state, State::Kernel | State::SmallIo)).cloned());
        (found.iter().map(|slice| slice.samples).sum::<u32>() >= samples && is_expected(&found)).then_some(())
    });
    found
}

fn share(slices: &[Slice], is_wanted: impl Fn(&Slice) -> bool) -> f64 {
    let wanted: Duration = slices.iter().filter(|slice| is_wanted(slice)).map(|slice| slice.time).sum();
    wanted.div_duration_f64(slices.iter().map(|slice| slice.time).sum())
}

#[test]
fn small_writes_have_their_caller_file_size_and_rate() {
    if lacks_breakpoints() {
        return;
    }
    let rig = Rig::start("dribble", &[SystemCalls]);
    let calls = sized(&rig, "dribble", |calls| calls.calls_per_s.is_some_and(|rate| rate > 1000.0));
    assert_eq!((calls.state, calls.bytes), (State::SmallIo, 9 * u64::from(calls.seen)));
    assert!(calls.object.unwrap().name.ends_with("/dribbled"));
    system_slices(&rig, Some("dribble"), 100, |found| share(found, |slice| slice.state == State::SmallIo) > 0.6);

    rig.measure(&[]);
    assert_eq!(perf_descriptors(), 0);
}

#[test]
fn one_dear_call_outweighs_many_cheap_ones_and_is_not_small() {
    if lacks_breakpoints() {
        return;
    }
    let found = system_slices(&Rig::start("gulp", &[SystemCalls]), Some("gulp"), 150, |found| {
        let of = |function| share(found, |slice| passes_through(slice.stack.as_ref(), function));
        of("gulp") > 0.6 && of("sip") < 0.15
    });
    assert!(found.iter().all(|slice| slice.state == State::Kernel || !passes_through(slice.stack.as_ref(), "gulp")));
}

#[test]
fn calls_through_one_instruction_are_told_apart() {
    if lacks_breakpoints() {
        return;
    }
    let rig = Rig::start("indirect", &[SystemCalls]);
    let calls = sized(&rig, "read_indirectly", |_| true);
    assert_eq!((calls.state, calls.bytes), (State::SmallIo, 5 * u64::from(calls.seen)));
    let found = system_slices(&rig, Some("ask_indirectly"), 50, |_| true);
    let is_asking = |slice: &&Slice| passes_through(slice.stack.as_ref(), "ask_indirectly");
    assert!(found.iter().filter(is_asking).all(|slice| slice.state == State::Kernel && slice.object.is_none()));
}

#[test]
fn system_time_outside_any_call_is_unexplained() {
    if lacks_breakpoints() {
        return;
    }
    // Each trap is a fault that the kernel does not count, and its handler jumps out with no call.
    let rig = Rig::start("traps", &[SystemCalls]);
    let is_unexplained = |slice: &Slice| slice.stack.as_ref().is_some_and(|stack| stack.frames().is_empty());
    rig.until("the usual calls have been tried", |batch| slices(batch).any(is_unexplained).then_some(()));
    system_slices(&rig, None, 300, |found| share(found, is_unexplained) > 0.7);
}

#[test]
fn allocations_have_their_sizes() {
    if lacks_breakpoints() {
        return;
    }
    let rig = Rig::start("allocate", &[AllocationSizes]);
    for (function, size) in [("by_malloc", 40), ("by_calloc", 7 * 24), ("by_realloc", 300), ("by_alignment", 192)] {
        let calls = sized(&rig, function, |_| true);
        assert_eq!((calls.state, calls.bytes), (State::Allocating, size * u64::from(calls.seen)), "{function}");
    }
}

#[test]
fn breakpoints_that_are_all_taken_are_reported_and_nothing_counts_as_measured() {
    if lacks_breakpoints() {
        return;
    }
    let rig = Rig::start("watched", &[SystemCalls]);
    rig.until("it is told", |batch| batch.limits.iter().any(|limit| limit.sentence.contains("in use")).then_some(()));
    rig.until("the measurement is off", |batch| batch.rates.is_empty().then_some(()));
}

#[test]
fn each_thread_has_its_own_calls() {
    if lacks_breakpoints() {
        return;
    }
    let rig = Rig::start("both", &[SystemCalls]);
    sized(&rig, "dribble", |calls| calls.state == State::SmallIo);
    sized(&rig, "gulp", |calls| calls.state == State::Kernel);
    for report in rig.batches(10).iter().flat_map(|batch| &batch.threads) {
        let foreign = if report.thread.is_main() { "gulp" } else { "dribble" };
        assert!(!report.slices.iter().any(|slice| passes_through(slice.stack.as_ref(), foreign)));
    }
}
