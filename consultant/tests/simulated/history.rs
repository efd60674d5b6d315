//! An earlier run changes the order of the search, and never its answer.

use whyslow_consultant::{Consultant, View};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{State, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::*;

fn job(bottleneck: Step, seed: u64) -> Job {
    let rest = (0..20).map(|index| Step::compute(&format!("main;rest_{index}"), 0.000_02));
    Job { seed, ..Job::new([vec![Loop::new(1500, rest.chain([bottleneck]))]]) }
}

fn paging(seed: u64) -> Job {
    job(Step::spend(State::Paging, "main;fill", 0.005), seed)
}

fn search_after(earlier: &View, job: &Job) -> View {
    let host = Host::new(job);
    let consultant = Consultant::with_history(DEFAULTS, Catalogue::built_in(), host.capabilities(), earlier);
    drive(host, consultant).view()
}

fn created_at_s(view: &View, label: &str) -> f64 {
    let mut experiments = view.experiments.iter();
    experiments.find(|each| each.hypothesis.clone() + &each.focus.qualifier(&view.lanes) == label).unwrap().created_at_s
}

#[test]
fn what_was_found_is_tested_first_and_what_was_ruled_out_last() {
    let (earlier, unaided) = (search(&paging(0)), search(&paging(1)));
    let aided = search_after(&earlier, &paging(1));
    assert_eq!(labels(&aided), ["cpu/kernel/paging in fill"]);
    assert_eq!(created_at_s(&aided, "cpu/kernel/paging in fill"), 0.0);
    assert!(aided.findings[0].confirmed_at_s < unaided.findings[0].confirmed_at_s);
    assert!(created_at_s(&aided, "wait") >= aided.findings[0].confirmed_at_s);
    assert_eq!(aided.summary.ruled_out, unaided.summary.ruled_out);
}

#[test]
fn a_new_bottleneck_is_found_and_a_fixed_one_is_not() {
    let earlier = search(&paging(0));
    assert!(earlier.summary.ruled_out.contains(&"disk".to_owned()));
    for seed in 0..10 {
        let later = search_after(&earlier, &job(Step::wait(Wait::Disk, "main;commit", 0.005), seed));
        assert_eq!(labels(&later), ["wait/disk in commit"]);
        assert!(later.findings[0].confirmed_at_s < 1.5, "{}", later.findings[0].confirmed_at_s);
        assert!(later.summary.ruled_out.iter().any(|topic| topic == "paging" || topic == "system time"));
    }
}

#[test]
fn what_never_had_its_turn_is_not_ruled_out() {
    let brief = Job::new([vec![Loop::new(50, [Step::spend(State::Paging, "main;fill", 0.005)])]]);
    let summary = search_after(&search(&paging(0)), &brief).summary;
    assert!(summary.not_tested.iter().any(|untested| untested.topic == "disk"), "{summary:?}");
}
