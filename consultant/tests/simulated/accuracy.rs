//! How often the search is wrong, over a thousand random jobs with noise and phases.

use whyslow_consultant::Finding;
use whyslow_metrics::{State, Wait};
use whyslow_simulator::{Host, Job, Loop, Step};

use crate::driver::*;

const KINDS: [(&str, State); 7] = [
    ("cpu", State::User),
    ("cpu/allocation", State::Allocating),
    ("cpu/kernel/paging", State::Paging),
    ("wait/disk", State::Blocked(Wait::Disk)),
    ("wait/network", State::Blocked(Wait::Network)),
    ("wait/pipe", State::Blocked(Wait::Pipe)),
    ("wait/sleep", State::Blocked(Wait::Sleep)),
];

struct Cost {
    kind: (&'static str, State),
    function: String,
    share: f64,
}

/// Its first cost is the planted one, at twice the threshold. The rest are under it, many only just.
struct Phase {
    span: [f64; 2],
    costs: Vec<Cost>,
}

fn random_phases(random: &mut fastrand::Rng) -> Vec<Phase> {
    let mut start_s = 0.0;
    let phases = (0..random.usize(1..=3)).map(|phase| {
        let mut costs: Vec<Cost> = Vec::new();
        let mut left = 1.0;
        while left > 1e-9 {
            let share = if costs.is_empty() { 2.0 } else { 0.3 + 0.65 * random.f64() } * DEFAULTS.threshold;
            let kind = KINDS[if costs.len() < 6 { random.usize(..KINDS.len()) } else { 0 }];
            costs.push(Cost { kind, function: format!("f{phase}_{}", costs.len()), share: share.min(left) });
            left -= share;
        }
        let span = [start_s, start_s + 8.0 + 8.0 * random.f64()];
        start_s = span[1];
        Phase { span, costs }
    });
    phases.collect()
}

/// The work is on the main thread or on one that it joins, beside threads that idle.
fn job(phases: &[Phase], random: &mut fastrand::Rng) -> Job {
    let turn_s = 0.002 * 50f64.powf(random.f64());
    let work = phases.iter().map(|Phase { span, costs }| {
        let steps =
            costs.iter().map(|cost| Step::spend(cost.kind.1, &format!("main;{}", cost.function), cost.share * turn_s));
        Loop::new(((span[1] - span[0]) / turn_s) as u64, steps)
    });
    let mut threads = vec![work.collect()];
    if random.bool() {
        threads.insert(0, vec![Loop::new(1, [Step::join("start", 1)])]);
    }
    let idlers = [
        Step::wait(Wait::Sleep, "heartbeat", 0.05),
        Step::receive("pool", 0),
        Step::wait(Wait::Network, "listen", 1e6),
    ];
    threads.extend(idlers.into_iter().filter(|_| random.bool()).map(|step| vec![Loop::new(u64::MAX, [step])]));
    Job { noise: 0.8 * random.f64(), seed: random.u64(..), ..Job::new(threads) }
}

/// Whether the cost that it names really is over the threshold, for most of the time that it is said to be.
fn is_true(finding: &Finding, phases: &[Phase]) -> bool {
    let is_named = |cost: &&Cost| match finding.focus.function.as_deref() {
        Some("main") if !finding.spread => false,
        Some("main") | None => cost.kind.0.starts_with(&finding.hypothesis),
        Some(function) => cost.function == function && cost.kind.0 == finding.hypothesis,
    };
    let holds =
        |phase: &&Phase| phase.costs.iter().filter(is_named).map(|cost| cost.share).sum::<f64>() >= DEFAULTS.threshold;
    let overlap_s = |phase: &Phase| -> f64 {
        finding.when.iter().map(|[start, end]| (end.min(phase.span[1]) - start.max(phase.span[0])).max(0.0)).sum()
    };
    phases.iter().filter(holds).map(overlap_s).sum::<f64>() > 0.5 * phases.iter().map(overlap_s).sum::<f64>()
}

#[test]
fn findings_are_seldom_false_or_missed() {
    let (mut with_false_finding, mut planted, mut missed) = (Vec::new(), 0, Vec::new());
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let phases = random_phases(&mut random);
        let mut host = Host::new(&job(&phases, &mut random));
        host.loss = 0.2 * random.f64();
        let findings = search_on(host).findings;
        with_false_finding
            .extend(findings.iter().find(|finding| !is_true(finding, &phases)).map(|finding| (seed, label(finding))));
        for Cost { kind, function, .. } in phases.iter().map(|phase| &phase.costs[0]) {
            let wanted = format!("{} in {function}", kind.0);
            planted += 1;
            missed.extend((!findings.iter().any(|finding| label(finding) == wanted)).then_some((seed, wanted)));
        }
    }
    println!(
        "{} of 1000 jobs had a false finding; {} of {planted} bottlenecks were missed",
        with_false_finding.len(),
        missed.len()
    );
    assert!(with_false_finding.len() < 10, "{with_false_finding:?}");
    assert!(missed.len() * 100 < planted, "{missed:?}");
}
