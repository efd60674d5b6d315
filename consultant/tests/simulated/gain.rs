//! Predicted gains, against what the same job saves when it is replayed with the fix.

use fastrand::Rng;
use whyslow_consultant::Finding;
use whyslow_metrics::{State, Wait};
use whyslow_simulator::{Job, Loop, Step};

use crate::driver::*;

const JOBS_OF_A_KIND: u64 = 60;
const TOLERANCE: f64 = 0.05;
const RUN_S: f64 = 10.0;

/// Replaying a large job for each of its many harmless findings would take long, so only the first few are checked.
const HARMLESS_CHECKED: usize = 2;

/// A job and, for a team, the same job without its imbalance and without its serial step.
type Case = (Job, Option<[Job; 2]>);

/// From 2 to 63, with small teams as common as large ones. The main thread makes one more.
fn team_size(random: &mut Rng) -> usize {
    (2.0 * 32f64.powf(random.f64())) as usize
}

/// Mostly computing, and sometimes a wait for the outside.
fn work(random: &mut Rng, path: &str, seconds: f64) -> Step {
    let state = random.choice([
        State::User,
        State::User,
        State::User,
        State::Blocked(Wait::Disk),
        State::Blocked(Wait::Network),
    ]);
    Step::spend(state.unwrap(), path, seconds)
}

fn pipeline(random: &mut Rng) -> Case {
    let (stages, turn_s) = (team_size(random), 0.02);
    let (slowest, runner_up) = (random.usize(..stages), 0.2 + 0.7 * random.f64());
    let stage = |stage: usize| {
        let load = if stage == slowest { 1.0 } else { runner_up * (0.2 + 0.8 * random.f64()) };
        let split = 0.5 + 0.5 * random.f64();
        let steps = [
            (stage > 0).then(|| Step::receive("stage;take", stage - 1)),
            Some(work(random, &format!("stage;major_{stage}"), turn_s * load * split)),
            Some(work(random, &format!("stage;minor_{stage}"), turn_s * load * (1.0 - split))),
            (stage + 1 < stages).then(|| Step::send("stage;give", stage)),
        ];
        vec![Loop::new((RUN_S / turn_s) as u64, steps.into_iter().flatten())]
    };
    (joining((0..stages).map(stage).collect()), None)
}

/// Rounds of shared work that some threads have more of, with a serial step between them in half of the jobs.
fn fork_join(random: &mut Rng) -> Case {
    let (threads, turn_s) = (team_size(random), 0.02);
    let (common, serial) = (0.1 + 0.6 * random.f64(), if random.bool() { 0.5 * random.f64() } else { 0.0 });
    let slow = random.usize(..threads);
    let extras: Vec<f64> = (0..threads).map(|thread| if thread == slow { 0.6 } else { 0.3 * random.f64() }).collect();
    let job = |balanced: bool, shared: bool| {
        let worker = |thread: usize| {
            let extra = if balanced { extras.iter().sum::<f64>() / threads as f64 } else { extras[thread] };
            let serial = if shared { serial / threads as f64 } else { serial * f64::from(thread == 0) };
            let steps = [
                Step::compute("round;common", turn_s * common),
                Step::compute(if thread == slow { "round;special" } else { "round;extra" }, turn_s * extra),
                Step::barrier("round", threads),
                Step::compute("serial", turn_s * serial),
                Step::next_region("idle", threads),
            ];
            vec![Loop::new((RUN_S / turn_s) as u64, steps)]
        };
        joining((0..threads).map(worker).collect())
    };
    // Evenly means in every round, so there is no noise left to unbalance one.
    (job(false, false), Some([Job { noise: 0.0, ..job(true, false) }, job(false, true)]))
}

/// Threads that share a lock, which is anything from half idle to three times oversubscribed.
fn lock_sharing(random: &mut Rng) -> Case {
    let (threads, outside_s) = (team_size(random), 0.02);
    let pressure = 0.5 + 2.5 * random.f64();
    let inside_s = outside_s * pressure / threads as f64;
    let split = 0.5 + 0.5 * random.f64();
    let steps = [
        work(random, "worker;prepare", outside_s * split),
        work(random, "worker;check", outside_s * (1.0 - split)),
        Step::lock("worker;post", 0),
        work(random, "worker;post;update", inside_s),
        Step::unlock(0),
    ];
    let turns = RUN_S / (outside_s + inside_s).max(inside_s * threads as f64);
    (joining(vec![vec![Loop::new(turns as u64, steps)]; threads]), None)
}

/// Nothing for a wait on a queue, which has no fix of its own to replay.
fn fixed((job, even): &Case, finding: &Finding) -> Option<Job> {
    match finding.hypothesis.as_str() {
        "wait/condition" => None,
        "wait/lock" => Some(job.without_lock(finding.focus.object.as_deref()?)),
        "parallel/imbalance" => even.clone().map(|[balanced, _]| balanced),
        "parallel/serial" => even.clone().map(|[_, shared]| Job { seed: job.seed, noise: job.noise, ..shared }),
        _ => Some(job.scaled(finding.focus.function.as_deref().filter(|_| !finding.spread)?, 0.0)),
    }
}

/// A job counts as right only if it has findings, and every one of their gains is.
fn check(make: fn(&mut Rng) -> Case) {
    let mistake = |seed: u64| {
        let mut random = Rng::with_seed(seed);
        let (job, even) = make(&mut random);
        let case = (Job { seed, noise: 0.1 + 0.3 * random.f64(), ..job }, even);
        let (view, elapsed_s) = (search(&case.0), case.0.elapsed_s());
        let (harmless, worthwhile): (Vec<_>, Vec<_>) = view.findings.iter().partition(|finding| finding.harmless);
        let gains = worthwhile
            .into_iter()
            .chain(harmless.into_iter().take(HARMLESS_CHECKED))
            .filter_map(|finding| Some((finding, 1.0 - fixed(&case, finding)?.elapsed_s() / elapsed_s)));
        match gains.max_by(|a, b| (a.0.gain - a.1).abs().total_cmp(&(b.0.gain - b.1).abs())) {
            Some((finding, truth)) if (finding.gain - truth).abs() <= TOLERANCE => None,
            Some((finding, truth)) => Some(format!(
                "seed {seed}, {} threads: {} gains {:.2}, not {truth:.2}",
                view.summary.threads,
                label(finding),
                finding.gain
            )),
            None => Some(format!("seed {seed}: no finding")),
        }
    };
    let mistakes: Vec<String> = (0..JOBS_OF_A_KIND).filter_map(mistake).collect();
    println!(
        "{} of {JOBS_OF_A_KIND} jobs had a gain that was out by more than {TOLERANCE}: {mistakes:#?}",
        mistakes.len()
    );
    assert!(mistakes.len() as u64 * 10 <= JOBS_OF_A_KIND);
}

#[test]
fn in_pipelines() {
    check(pipeline);
}

#[test]
fn in_fork_join_jobs() {
    check(fork_join);
}

#[test]
fn in_jobs_that_share_a_lock() {
    check(lock_sharing);
}
