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

/// Two threads that go round more phases, each with more functions, than the search has room for.
fn endless_job() -> Job {
    let kinds = [State::User, State::Blocked(Wait::Disk), State::Allocating, State::Blocked(Wait::Sleep)];
    let phase = |phase: usize| {
        (0..250).flat_map(move |index| {
            let bottleneck = Step::spend(kinds[phase % kinds.len()], &format!("main;hot_{phase}"), PHASE_S / 500.0);
            [bottleneck, Step::compute(&format!("main;phase_{phase};f_{index}"), PHASE_S / 500.0)]
        })
    };
    // Without noise the phases stay in step with the long batches, each of which then shows one phase, as short ones do.
    Job { noise: 0.0, ..Job::new(vec![vec![Loop::new(u64::MAX, (0..36).flat_map(phase))]; 2]) }
}

/// Returns the most memory that has been in use so far, a view included.
fn peak_after(host: &mut Host, consultant: &mut Consultant, until_s: f64) -> usize {
    let mut now_s = 0.0;
    while now_s < until_s {
        consultant.poll_command().into_iter().for_each(|request| host.request(request));
        let batch = host.next_batch().unwrap();
        now_s = batch.end.as_secs_f64();
        consultant.handle(Input::Batch(batch));
        while consultant.poll_finding().is_some() {}
    }
    assert!(consultant.view().findings.iter().filter(|finding| !finding.spread).count() >= 12);
    HEAP.peak_usage()
}

#[test]
fn a_week_takes_no_more_memory_than_an_hour() {
    let mut host = Host::new(&endless_job());
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    let settings = Settings { budget: 0.02, threshold: 0.1 };
    let mut consultant = Consultant::new(settings, Catalogue::built_in(), host.capabilities());
    let hour = peak_after(&mut host, &mut consultant, HOUR_S) - before;

    // The hour was at full detail. Long batches and dear samples make the rest of the week quick to simulate.
    (host.shortest_batch_s, host.sample_cost_s) = (15.0, 1e-3);
    let week = peak_after(&mut host, &mut consultant, 7.0 * 24.0 * HOUR_S) - before;
    println!("peak heap: {hour} bytes in an hour, {week} bytes in a week");
    assert!(week as f64 <= 1.1 * hour as f64, "{hour} bytes in an hour, {week} in a week");
}
