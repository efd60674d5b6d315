//! Comparisons of simulated jobs. After a deliberate change, run with `INSTA_UPDATE=always` and read the diff.

mod changes;
mod formats;
mod ranks;

use whyslow_analysis::compare::{Comparison, Part, Side, USUAL_NOISE};
use whyslow_consultant::{Consultant, Input, Settings};
use whyslow_hypotheses::Catalogue;
use whyslow_simulator::{Host, Job, Loop, Step};
use whyslow_store::{Ending, Run, RunInfo};

fn search(job: &Job, seed: u64) -> Run {
    search_on(Host::new(&Job { seed, ..job.clone() }))
}

fn search_on(mut host: Host) -> Run {
    let settings = Settings { budget: 0.02, threshold: 0.1 };
    let mut consultant = Consultant::new(settings, Catalogue::built_in(), host.capabilities());
    loop {
        if let Some(request) = consultant.poll_command() {
            host.request(request);
        }
        let Some(batch) = host.next_batch() else { break };
        consultant.handle(Input::Batch(batch));
    }
    consultant.handle(Input::Finished);
    let command = vec!["./job".to_owned()];
    let info = RunInfo { command, complete: true, ending: Some(Ending::Exited(0)), ..RunInfo::default() };
    Run { info, view: consultant.view() }
}

fn compare<'a>(before: &'a Run, after: &'a Run) -> Comparison<'a> {
    Comparison::new([before, after].map(|run| Side::new(run, Part::Whole)), USUAL_NOISE)
}

/// One thread that computes in each function for so many seconds in all.
fn computing(functions: &[(&str, f64)]) -> Job {
    let steps = functions.iter().map(|(name, seconds)| Step::compute(&format!("main;{name}"), seconds / 500.0));
    Job::new([vec![Loop::new(500, steps)]])
}
