//! Calls that do not simply return, and callers that race.

use whyslow_patch::Place;

use crate::job::{Job, build};
use crate::probes::{Probes, counting, once, timing};

/// Times the function, and counts at each of its call sites, so that unwinding passes through displaced calls.
fn probe_throughout(probes: &mut Probes, name: &str) -> usize {
    for call in &probes.flow(name).calls {
        probes.add(name, Place::CallSite(call.address), counting());
    }
    probes.add(name, Place::Entry, timing())
}

#[test]
fn exceptions_jumps_cancellation_contexts_forks_and_signals_behave_as_without_probes() {
    let built = build("g++ -O2 -pthread -o OUT escapes.cpp");
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    // The calls that start, and those that end by an exit. The coroutine's last call is still suspended.
    let expected = [
        ("thrower", 100, 50),
        ("passes_exception", 100, 50),
        ("jumper", 100, 50),
        ("cancelled", 1, 0),
        ("yields", 200, 199),
        ("recursive", 100, 100),
        ("busy", 800_000, 800_000),
    ];
    let ids = expected.map(|(name, ..)| probe_throughout(&mut probes, name));
    let interrupted = probes.add("interrupted", Place::Entry, timing());
    let logs = probes.logging_variable("interrupted_calls");
    let note = probes.add("note_interrupted_calls", Place::Entry, logs);
    probes.insert(&job);
    assert!(job.work_unchanged(&built).contains("101 cleanups"));

    for ((name, hits, ended), id) in expected.into_iter().zip(ids) {
        assert_eq!(probes.hits(id), hits, "{name}");
        // Two of the stacks may happen to share a slot, which leaves some of their calls untimed.
        let fewest = if matches!(name, "yields" | "busy") { 1 } else { ended };
        assert!((fewest..=ended).contains(&probes.timed_calls(id)), "{name}: {}", probes.timed_calls(id));
    }
    assert_eq!(probes.log(note).0, [[Some(probes.hits(interrupted))]]);
}

#[test]
fn rust_panics_are_caught_as_without_probes() {
    let built = build("rustc --edition 2024 -O -o OUT panics.rs");
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    let ids = ["panics_if_odd", "passes_panic"].map(|name| probe_throughout(&mut probes, name));
    probes.insert(&job);
    assert_eq!(job.work_unchanged(&built).matches("None").count(), 50);
    assert_eq!(ids.map(|id| (probes.hits(id), probes.timed_calls(id))), [(100, 50); 2]);
}

#[test]
fn an_exit_is_never_paired_with_a_stale_entry() {
    let built = build("gcc -O2 -o OUT stale.c");
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    let once = probes.add("leaves", Place::Entry, once(timing()));
    let under_way = probes.add("waits", Place::Entry, timing());
    probes.insert(&job);
    job.work_unchanged(&built);
    assert_eq!((probes.hits(once), probes.timed_calls(once)), (1, 0));
    assert_eq!((probes.hits(under_way), probes.timed_calls(under_way)), (1, 1));
}

#[test]
fn a_thread_in_a_callee_returns_safely_once_the_displaced_call_is_restored() {
    let built = build("gcc -O2 -o OUT stale.c");
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    let calls = probes.flow("main").calls.clone();
    let ids: Vec<_> = calls.iter().map(|call| probes.add("main", Place::CallSite(call.address), counting())).collect();
    probes.insert(&job);
    job.work();
    assert!(ids.iter().map(|id| probes.hits(*id)).sum::<u64>() >= 5);
    probes.remove();
    job.send("\n");
    assert!(job.child.wait().unwrap().success());
}
