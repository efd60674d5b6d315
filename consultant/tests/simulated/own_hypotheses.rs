//! The user's own hypotheses and groups of functions.

use std::path::Path;

use whyslow_consultant::View;
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{CodeFocus, Metric, State, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::*;

const SAVING: &str =
    "[[hypothesis]]\nname = 'saving'\nfunctions = '*save*'\nthreshold = 15\nadvice = 'Fix {function}.'\n";
const SOLVER: &str = "[[group]]\nname = 'solver'\nfunctions = ['smooth', 'restrict']\n";

fn looping(steps: impl IntoIterator<Item = Step>) -> Job {
    Job::new([vec![Loop::new(1500, steps)]])
}

fn search_using(file: &str, host: Host) -> View {
    search_with(host, DEFAULTS, Catalogue::parse(Path::new("own.toml"), file.as_bytes()).unwrap()).view()
}

fn is_ruled_out(view: &View, topic: &str) -> bool {
    view.summary.ruled_out.iter().any(|cleared| cleared == topic)
}

/// Three fifths of the time is the solver's, spread thin under two callers.
fn solving() -> Vec<Step> {
    let part = |index: usize| format!("main;cycle;{};part_{index}", ["smooth", "restrict"][index % 2]);
    (0..30).map(|index| Step::compute(&part(index), 0.0002)).chain([Step::compute("main;mesh", 0.004)]).collect()
}

#[test]
fn computing_and_waiting_under_a_pattern_are_one_finding() {
    let job = looping([
        Step::compute("main;save_all;save_row;format", 0.003),
        Step::wait(Wait::Disk, "main;save_all;save_index", 0.002),
        Step::compute("main;solve", 0.005),
    ]);
    let view = search_using(SAVING, Host::new(&job));
    let mut found = labels(&view);
    found.sort();
    assert_eq!(found, ["cpu in solve", "saving in save_row"]);
    let saving = view.findings.iter().find(|finding| finding.hypothesis == "saving").unwrap();
    assert_near(saving.share, 0.5, 0.05);
    assert_near(saving.gain, 0.5, 0.05);
    assert_eq!((saving.advice.as_str(), &saving.focus.group), ("Fix save_row.", &None));
    assert!(!is_ruled_out(&view, "saving") && !is_ruled_out(&view, "disk") && view.limits.is_empty());
    let activities: Vec<&str> = view.summary.breakdown.iter().map(|part| part.activity.as_str()).collect();
    assert_eq!(activities, ["computing", "waiting for the disk"]);
}

#[test]
fn parts_too_small_for_any_built_in_hypothesis_add_up() {
    let file = SAVING.replace("15", "11");
    let steps = [
        Step::compute("main;save_row", 0.0008),
        Step::wait(Wait::Network, "main;save_remote", 0.0007),
        Step::compute("main;solve", 0.0085),
    ];
    let view = search_using(&file, Host::new(&Job::new([vec![Loop::new(6000, steps)]])));
    let saving = view.findings.iter().find(|finding| finding.hypothesis == "saving").unwrap();
    assert_near(saving.share, 0.15, 0.03);
}

#[test]
fn a_hypothesis_that_was_rejected_is_found_when_its_cost_begins() {
    let late = [Step::wait(Wait::Disk, "main;save_all", 0.005), Step::compute("main;solve", 0.005)];
    let job = Job::new([vec![Loop::new(2000, [Step::compute("main;solve", 0.01)]), Loop::new(800, late)]]);
    let view = search_using(SAVING, Host::new(&job));
    assert_eq!(labels(&view), ["cpu in solve", "saving in save_all"]);
    assert_near(view.findings[1].when[0][0], 20.0, 1.0);
}

#[test]
fn stalls_under_a_pattern_are_not_listed_again() {
    let mut host = Host::new(&looping([Step::compute("main;save_row", 0.005).missing_cache(2e7)]));
    host.has_hardware_counters = true;
    assert_eq!(labels(&search_using(SAVING, host)), ["saving in save_row"]);
}

#[test]
fn only_what_was_seen_to_be_small_is_ruled_out() {
    let beside = |step: Step| looping([step, Step::compute("main;solve", 0.0095)]);
    let small = search_using(SAVING, Host::new(&beside(Step::compute("main;save_row", 0.0005))));
    assert_eq!(labels(&small), ["cpu in solve"]);
    assert!(is_ruled_out(&small, "saving") && small.limits.is_empty());

    let absent = search_using(SAVING, Host::new(&beside(Step::compute("main;store_row", 0.0005))));
    assert!(!is_ruled_out(&absent, "saving"));
    assert!(absent.limits[0].starts_with("No sample was in a function matching *save*."), "{:?}", absent.limits);

    let in_kernel = [Step::compute("main;save_row", 0.0005), Step::spend(State::Kernel, "main;save_row", 0.005)];
    let mut host = Host::new(&looping(in_kernel.into_iter().chain([Step::compute("main;solve", 0.005)])));
    // No budget pays for this, so the system time has no stack.
    host.standing_costs.insert(whyslow_metrics::Measurement::SystemCalls, 100.0);
    let hidden = search_using(SAVING, host);
    assert!(!is_ruled_out(&hidden, "saving"));
    assert!(hidden.summary.not_tested.iter().any(|gap| gap.topic == "saving"), "{:?}", hidden.summary);
}

#[test]
fn a_group_is_the_home_of_a_thin_cost_and_has_a_cell() {
    let job = looping(solving());
    assert_eq!(labels(&search(&job)).len(), 3, "without the group, each caller is a finding");
    let view = search_using(&format!("{SOLVER}[[group]]\nname = 'program'\nfunctions = 'main'"), Host::new(&job));
    let [solver, mesh] = &view.findings[..] else { panic!("{:?}", labels(&view)) };
    assert_eq!(solver.title, "Computing spread across the solver group");
    assert_eq!([solver, mesh].map(|finding| finding.focus.group.as_deref()), [Some("solver"), Some("program")]);
    assert_near(solver.gain, 0.6, 0.05);
    let is_solver =
        |code: &CodeFocus| matches!(code, CodeFocus::Group(group) if group.name.as_deref() == Some("solver"));
    let cell = view.grid.cells().find(|(metric, focus, _)| *metric == Metric::TotalTime && is_solver(&focus.code));
    assert_near(cell.unwrap().2.mean().unwrap(), 0.6, 0.05);
}

#[test]
fn a_group_can_be_a_scope_and_a_metric_narrows_it() {
    let file =
        format!("{SOLVER}[[hypothesis]]\nname = 'halo'\ngroup = 'solver'\nmetric = 'network-wait'\nadvice = 'x'");
    let steps = [
        Step::wait(Wait::Network, "main;smooth;exchange", 0.005),
        Step::compute("main;smooth;relax", 0.003),
        Step::wait(Wait::Network, "main;fetch", 0.002),
    ];
    let view = search_using(&file, Host::new(&looping(steps)));
    assert_eq!(labels(&view), ["halo in smooth", "cpu in relax", "wait/network in fetch"]);
    let groups: Vec<_> = view.findings.iter().map(|finding| finding.focus.group.as_deref()).collect();
    assert_eq!(groups, [Some("solver"), Some("solver"), None]);
}

#[test]
fn a_built_in_threshold_can_be_changed() {
    let job = looping([Step::wait(Wait::Sleep, "main;pause", 0.003), Step::compute("main;solve", 0.007)]);
    assert_eq!(labels(&search(&job)), ["cpu in solve", "wait/sleep in pause"]);
    let view = search_using("[[hypothesis]]\nname = 'wait/sleep'\nthreshold = 50", Host::new(&job));
    assert_eq!(labels(&view), ["cpu in solve"]);
}
