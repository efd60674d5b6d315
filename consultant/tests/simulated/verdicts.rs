//! What is found, where and when, in jobs of one thread.

use whyslow_consultant::{Event, Status, View};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{ObjectKind, State, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::*;

fn looping(turns: u64, steps: impl IntoIterator<Item = Step>) -> Job {
    Job::new([vec![Loop::new(turns, steps)]])
}

/// `seconds` of computing, spread over 40 functions under `path`.
fn thin(path: &str, seconds: f64) -> Vec<Step> {
    (0..40).map(|index| Step::compute(&format!("{path};{}_{index}", path.replace(';', "_")), seconds / 40.0)).collect()
}

fn status(view: &View, hypothesis: &str) -> Option<Status> {
    let mut whole_job = view.experiments.iter().filter(|experiment| experiment.focus.is_whole_job());
    whole_job.find(|experiment| experiment.hypothesis == hypothesis).map(|experiment| experiment.status)
}

#[test]
fn a_bottleneck_forty_calls_deep_is_confirmed_within_a_second() {
    let path: String = (0..40).map(|depth| format!("level_{depth};")).collect::<String>() + "hot";
    let view = search(&looping(1000, thin("main", 0.002).into_iter().chain([Step::compute(&path, 0.003)])));
    let hot = &view.findings[0];
    assert_eq!(label(hot), "cpu in hot");
    assert!(hot.confirmed_at_s <= 1.0, "{}", hot.confirmed_at_s);
    assert!(hot.interval[0] < 0.6 && 0.6 < hot.interval[1], "{:?}", hot.interval);
    assert_near(hot.gain, 0.6, 0.04);
    assert_near(hot.gain_if_halved.unwrap(), 0.3, 0.02);
    assert_eq!(hot.focus.stack.len(), 41);
}

#[test]
fn a_thin_cost_goes_to_the_deepest_caller_that_holds_it() {
    let view = search(&looping(1000, [thin("main;run;parse", 0.003), thin("main;run;solve", 0.002)].concat()));
    assert_eq!(labels(&view), ["cpu across parse", "cpu across solve"]);
}

#[test]
fn the_callers_of_a_finding_are_not_listed_again() {
    let view = search(&looping(1000, thin("main", 0.002).into_iter().chain([Step::compute("main;hot", 0.003)])));
    assert_eq!(labels(&view), ["cpu in hot"]);
}

#[test]
fn each_cost_has_its_most_specific_hypothesis() {
    let steps = [
        Step::wait(Wait::Disk, "main;commit", 0.004).on(ObjectKind::File, "/data/journal"),
        Step::spend(State::Allocating, "main;copy", 0.003),
        Step::spend(State::Paging, "main;fill", 0.002),
        Step::compute("main;rest", 0.0003),
    ];
    let view = search(&looping(1000, steps));
    assert_eq!(labels(&view), ["wait/disk in commit", "cpu/allocation in copy", "cpu/kernel/paging in fill"]);
    assert_eq!(view.findings[0].focus.object.as_deref(), Some("/data/journal"));
    assert_eq!(view.findings[0].title, "Disk waits on /data/journal");
    assert_near(view.findings[0].evidence["mean_wait_s"], 0.004, 0.0005);
    assert!(["network", "sleep", "locks"].iter().all(|topic| view.summary.ruled_out.contains(&topic.to_string())));
    assert!(!view.summary.ruled_out.contains(&"disk".to_owned()));
    assert_near(view.summary.breakdown.iter().map(|part| part.share).sum(), 1.0, 1e-9);
}

#[test]
fn memory_stalls_are_found_only_where_there_are_counters() {
    let job = looping(
        1000,
        [Step::compute("main;gather", 0.003).missing_cache(2e7), Step::compute("main;sum", 0.002).missing_cache(1e5)],
    );
    let view = search(&job);
    assert_eq!(labels(&view), ["cpu in gather", "cpu in sum"]);
    assert_eq!(status(&view, "cpu/memory-stalls"), Some(Status::Unmeasurable));
    assert_eq!(view.summary.not_tested[0].topic, "memory stalls");

    let mut host = Host::new(&job);
    host.has_hardware_counters = true;
    let view = search_on(host);
    assert_eq!(labels(&view), ["cpu/memory-stalls in gather", "cpu in sum"]);
    assert!(view.summary.not_tested.iter().all(|untested| untested.topic == "short calls"));
}

#[test]
fn each_phase_has_its_own_finding() {
    let phase = |step| Loop::new(2000, [step]);
    let loops = [
        Step::compute("main;build", 0.002),
        Step::wait(Wait::Sleep, "main;pause", 0.002),
        Step::compute("main;solve", 0.002),
    ];
    let view = search(&Job::new([loops.map(phase).into()]));
    assert_eq!(view.findings.len(), 3);
    for (function, start_s) in [("build", 0.0), ("pause", 4.0), ("solve", 8.0)] {
        let finding = view.findings.iter().find(|finding| finding.focus.function.as_deref() == Some(function)).unwrap();
        let [[from_s, to_s]] = finding.when[..] else { panic!("{:?}", finding.when) };
        assert_near(from_s, start_s, 0.5);
        assert_near(to_s, start_s + 4.0, 0.5);
        assert_near(finding.gain, 1.0 / 3.0, 0.06);
    }
}

#[test]
fn a_bottleneck_that_starts_in_the_tenth_hour_is_found() {
    let work = Step::compute("main;work", 0.08);
    let late = Loop::new(1200, [work.clone(), Step::wait(Wait::Network, "main;fetch", 0.02)]);
    let mut host = Host::new(&Job::new([vec![Loop::new(420_000, [work]), late]]));
    host.shortest_batch_s = 1.0;
    let mut consultant = search_with(host, DEFAULTS, Catalogue::built_in());
    let news: Vec<String> = std::iter::from_fn(|| consultant.poll_finding()).map(|finding| label(&finding)).collect();
    assert_eq!(news, ["cpu in work", "wait/network in fetch"]);
    let view = consultant.view();
    assert_eq!(labels(&view), ["cpu in work", "wait/network in fetch"]);
    let fetch = &view.findings[1];
    assert_near(fetch.when[0][0], 33_600.0, 30.0);
    assert_near(fetch.share, 0.2, 0.03);
    assert!(fetch.confirmed_at_s - fetch.when[0][0] < 10.0);
}

#[test]
fn lost_samples_are_no_evidence_against_a_hypothesis() {
    let mut host = Host::new(&looping(4000, [Step::compute("main;hot", 0.003), Step::compute("main;warm", 0.002)]));
    host.loss = 0.95;
    let view = search_on(host);
    assert_eq!(labels(&view), ["cpu in hot", "cpu in warm"]);
    assert!(view.findings[0].interval[1] - view.findings[0].interval[0] > 0.1);
    assert!(view.limits.iter().any(|limit| limit.contains("samples were lost")), "{:?}", view.limits);
}

#[test]
fn a_job_too_short_to_judge_says_so() {
    let view = search(&looping(10, [Step::compute("main;hot", 0.01)]));
    assert!(view.summary.too_short && view.findings.is_empty() && view.summary.ruled_out.is_empty());
    assert_eq!(view.summary.breakdown[0].activity, "computing");
}

#[test]
fn a_finding_is_announced_once_and_its_ancestors_never() {
    let job = looping(2000, [Step::compute("main;hot", 0.005)]);
    let mut consultant = search_with(Host::new(&job), DEFAULTS, Catalogue::built_in());
    let news: Vec<String> = std::iter::from_fn(|| consultant.poll_finding()).map(|finding| label(&finding)).collect();
    assert_eq!(news, ["cpu in hot"]);
}

#[test]
fn the_graph_and_the_log_show_how_a_finding_was_reached() {
    let job = looping(1000, [Step::compute("main;hot", 0.005)]);
    let view = search(&job);
    let experiment = |id| view.experiments.iter().find(|experiment| experiment.id == id).unwrap();
    let hot = experiment(view.findings[0].experiment);
    let parent = experiment(hot.parents[0]);
    assert!(parent.hypothesis == "cpu" && parent.focus.is_whole_job());
    let statuses = view.decisions.iter().filter_map(|decision| match decision.event {
        Event::Experiment { id, status } if id == hot.id => Some(status),
        _ => None,
    });
    assert_eq!(statuses.collect::<Vec<_>>(), [Status::Undecided, Status::True]);
    assert_eq!(status(&view, "wait/disk"), None, "a rejected hypothesis is not refined");
    assert_eq!(view, search(&job), "the same inputs give the same search");
}

#[test]
fn computing_that_no_sample_reached_is_not_called_thin() {
    let mut host = Host::new(&looping(1000, [Step::compute("main;hot", 0.005)]));
    host.loss = 1.0;
    let view = search_on(host);
    assert_eq!(view.findings[0].title, "Computing somewhere in simulated");
    assert!(!view.findings[0].spread && view.limits[0].contains("no sample reached"), "{:?}", view.limits);
}
