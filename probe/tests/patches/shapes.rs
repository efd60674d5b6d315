//! Code that leaves little room for a jump.

use whyslow_patch::{Action, Place, Refusal};

use crate::job::{Job, build};
use crate::probes::{Probes, counting, timing};

const BUILDS: [&str; 2] = ["gcc -O2 -o OUT shapes.c shapes.s", "gcc -O2 -no-pie -o OUT shapes.c shapes.s"];

#[test]
fn awkward_functions_are_counted_and_timed_exactly() {
    // `conditional_tail` jumps to `padded` in half of its calls.
    let expected = [
        ("padded", 150),
        ("early_loop", 100),
        ("loop_to_entry", 100),
        ("conditional_tail", 100),
        ("lone_return", 100),
        ("early_call", 100),
        ("pointer_calls", 100),
        ("has_cold_part", 100),
    ];
    for built in BUILDS.map(build) {
        let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
        assert_eq!(probes.flow("has_cold_part").parts.len(), 2);
        let ids = expected.map(|(name, _)| {
            [(Place::Entry, timing()), (Place::Entry, counting()), (Place::Exits, counting())]
                .map(|(place, action)| probes.add(name, place, action))
        });
        probes.insert(&job);
        job.work_unchanged(&built);
        for ((name, calls), ids) in expected.into_iter().zip(ids) {
            assert_eq!(ids.map(|id| probes.hits(id)), [calls; 3], "{name}");
            assert_eq!(probes.timed_calls(ids[0]), calls, "{name}");
        }
    }
}

#[test]
fn loop_heads_and_call_sites_share_bytes_with_the_entry() {
    let built = build(BUILDS[0]);
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    let mut expected = Vec::new();
    for name in ["early_loop", "loop_to_entry", "early_call", "pointer_calls"] {
        let flow = probes.flow(name);
        let heads = flow.loops.iter().map(|each| (Place::LoopHead(each.head), 400));
        let calls = flow.calls.iter().map(|call| (Place::CallSite(call.address), 100));
        for (place, hits) in heads.chain(calls).chain([(Place::Entry, 100)]) {
            expected.push((name, place, probes.add(name, place, counting()), hits));
        }
    }
    assert_eq!(expected.len(), 10);
    probes.insert(&job);
    // What it prints includes the return addresses that callees see.
    job.work_unchanged(&built);
    for (name, place, id, hits) in expected {
        assert_eq!(probes.hits(id), hits, "{name} {place:?}");
    }
}

#[test]
fn what_has_no_room_is_refused_with_the_reason() {
    let built = build(BUILDS[0]);
    let probes = Probes::of(&built.path);
    let refusal = |name, place| probes.plan(name, &[(place, Action::default())]).unwrap_err();
    assert!(matches!(refusal("cramped", Place::Entry), Refusal::TooShort(_)));
    assert!(matches!(refusal("earliest_loop", Place::Entry), Refusal::BranchInto(_)));
    assert_eq!(refusal("padded", Place::CallSite(1)), Refusal::NoSuchPlace(1));
}

#[test]
fn a_function_whose_exit_has_no_room_is_counted_and_says_why_it_is_not_timed() {
    let built = build(BUILDS[0]);
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    let plan = probes.plan("cramped_exit", &[(Place::Entry, timing())]).unwrap();
    assert!(matches!(plan.untimed(), Some(Refusal::TooShort(_))));
    let id = probes.add("cramped_exit", Place::Entry, timing());
    probes.insert(&job);
    job.work_unchanged(&built);
    assert_eq!((probes.hits(id), probes.timed_calls(id)), (100, 0));
}

#[test]
fn go_is_refused() {
    let built = build("go build -o OUT empty.go");
    let probes = Probes::of(&built.path);
    assert_eq!(probes.plan("main.main", &[(Place::Entry, counting())]).unwrap_err(), Refusal::Go);
}
