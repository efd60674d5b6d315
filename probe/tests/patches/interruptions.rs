//! Code that the kernel breaks into: restartable sequences, and functions under a signal handler.

use whyslow_patch::{Place, Refusal};

use crate::job::{Job, build};
use crate::probes::{Probes, counting};

const BUILDS: [&str; 2] = ["gcc -O2 -o OUT restartable.c", "gcc -O2 -no-pie -o OUT restartable.c"];

#[test]
fn no_patch_touches_a_restartable_sequence_its_arming_or_its_signature() {
    for built in BUILDS.map(build) {
        let probes = Probes::of(&built.path);
        let refusal = |name, place| probes.plan(name, &[(place, counting())]).unwrap_err();
        let inner_loop = probes.flow("spins").loops.last().unwrap().head;
        assert_eq!(refusal("spins", Place::LoopHead(inner_loop)), Refusal::Restartable(inner_loop));
        assert_eq!(refusal("arms", Place::Entry), Refusal::Restartable(probes.flow("arms").entry));
        assert!(matches!(refusal("signed", Place::Entry), Refusal::TooShort(_)));
    }
}

#[test]
fn a_thread_that_is_stopped_in_a_restartable_sequence_never_goes_on_unarmed() {
    let built = build(BUILDS[0]);
    let mut job = Job::start(&built);
    // Each round borrows the thread to map memory.
    for _ in 0..10 {
        let mut probes = Probes::of(&built.path);
        probes.add("spins", Place::Exits, counting());
        probes.insert(&job);
    }
    assert_eq!(job.work(), "0 unarmed\ndone\n");
}

#[test]
fn a_signal_frame_far_up_the_stack_is_led_round_the_patch() {
    let built = build("gcc -O2 -o OUT deep.c");
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    let id = probes.add("loads", Place::Entry, counting());
    probes.insert(&job);
    assert_eq!((job.work().as_str(), probes.hits(id)), ("2000\ndone\n", 1));
}
