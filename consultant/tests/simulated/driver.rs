use whyslow_consultant::{Consultant, Finding, Input, Settings, View};
use whyslow_hypotheses::Catalogue;
use whyslow_simulator::{Host, Job, Loop, Step};

pub(crate) const DEFAULTS: Settings = Settings { budget: 0.02, threshold: 0.1 };

pub(crate) fn search_with(host: Host, settings: Settings, catalogue: Catalogue) -> Consultant {
    let consultant = Consultant::new(settings, catalogue, host.capabilities());
    drive(host, consultant)
}

/// Runs the search until the job ends.
pub(crate) fn drive(mut host: Host, mut consultant: Consultant) -> Consultant {
    loop {
        if let Some(request) = consultant.poll_command() {
            host.request(request);
        }
        let Some(batch) = host.next_batch() else {
            consultant.handle(Input::Finished);
            return consultant;
        };
        consultant.handle(Input::Batch(batch));
    }
}

pub(crate) fn search_on(host: Host) -> View {
    search_with(host, DEFAULTS, Catalogue::built_in()).view()
}

pub(crate) fn search(job: &Job) -> View {
    search_on(Host::new(job))
}

/// Such as "wait/lock in post_entry".
pub(crate) fn label(finding: &Finding) -> String {
    let place = finding.focus.function.as_deref().unwrap_or("the job");
    let relation = if finding.spread { "across" } else { "in" };
    format!("{} {relation} {place}{}", finding.hypothesis, if finding.harmless { ", harmless" } else { "" })
}

pub(crate) fn labels(view: &View) -> Vec<String> {
    view.findings.iter().map(label).collect()
}

#[track_caller]
pub(crate) fn assert_near(value: f64, wanted: f64, tolerance: f64) {
    assert!((value - wanted).abs() <= tolerance, "{value:.3} is not within {tolerance} of {wanted:.3}");
}

/// A main thread that only joins `workers`.
pub(crate) fn joining(workers: Vec<Vec<Loop>>) -> Job {
    let main = vec![Loop::new(1, (1..=workers.len()).map(|worker| Step::join("main", worker)))];
    Job::new([main].into_iter().chain(workers))
}
