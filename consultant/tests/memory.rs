//! A week must take no more memory than an hour. This is a program of its own, since it counts every allocation.

use peak_alloc::PeakAlloc;
use whyslow_consultant::{Consultant, Input, Settings};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{State, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const HOUR_S: f64 = 3600.0;
const PHASE_S: f64 = 90.0;

/// Two threads that go round six phases for ever. Each phase has a bottleneck and twenty lesser functions.
fn endless_job() -> Job {
    let kinds = [State::User, State::Blocked(Wait::Disk), State::Allocating, State::Blocked(Wait::Sleep)];
    let phase = |phase: usize| {
        (0..20).flat_map(move |index| {
            let bottleneck = Step::spend(kinds[phase % kinds.len()], &format!("main;hot_{phase}"), PHASE_S / 40.0);
            [bottleneck, Step::compute(&format!("main;phase_{phase};f_{index}"), PHASE_S / 40.0)]
        })
    };
    Job::new(vec![vec![Loop::new(u64::MAX, (0..6).flat_map(phase))]; 2])
}

#[test]
fn a_week_takes_no_more_memory_than_an_hour() {
    let mut host = Host::new(&endless_job());
    // Long batches and a small budget make for few samples, and so a quick test.
    host.shortest_batch_s = 10.0;
    let before = HEAP.current_usage();
    let mut consultant =
        Consultant::new(Settings { budget: 0.0002, threshold: 0.1 }, Catalogue::built_in(), host.capabilities());
    let mut peak_until = |until_s: f64| {
        loop {
            consultant.poll_command().into_iter().for_each(|request| host.request(request));
            let batch = host.next_batch().unwrap();
            let now_s = batch.end.as_secs_f64();
            consultant.handle(Input::Batch(batch));
            while consultant.poll_finding().is_some() {}
            if now_s >= until_s {
                let findings = consultant.view().findings;
                assert!(findings.iter().filter(|finding| !finding.spread).count() >= 6);
                return HEAP.peak_usage() - before;
            }
        }
    };
    let (hour, week) = (peak_until(HOUR_S), peak_until(7.0 * 24.0 * HOUR_S));
    println!("peak heap: {hour} bytes in an hour, {week} bytes in a week");
    assert!(week as f64 <= 1.1 * hour as f64, "{hour} bytes in an hour, {week} in a week");
}
