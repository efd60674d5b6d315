//! Killing whyslow at any moment.

use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::back_end::BackEnd;
use crate::sandbox::{Sandbox, wait_until};

const KILLS: u64 = 200;
const SIDE_BY_SIDE: u64 = 4;
/// The job's own length, and a little more.
const LATEST_MS: u64 = 900;

#[test]
fn a_kill_at_a_random_moment_spares_the_job_and_leaves_a_run_file_that_opens() {
    let (sandbox, back_ends) = (Sandbox::alone(&["checksum", "refuse"]), BackEnd::available());
    let expected = sandbox.check("./checksum").stdout;
    let kill = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let wrapper = back_ends[random.usize(..back_ends.len())].wrapper();
        let options = ["", "--patch", "--probe mix"][random.usize(..3)];
        // The job holds the pipe, so `cat` ends when it does.
        let line = format!("{wrapper} whyslow run --budget 20 {options} -o run{seed} -- ./checksum");
        let mut whyslow = sandbox.start(&format!("exec > >(cat >out{seed}; touch ended{seed}); exec {line}"));
        // Most of what can go wrong is at the start, so the moments are denser there.
        thread::sleep(Duration::from_millis(LATEST_MS).mul_f64(random.f64().powi(2)));
        whyslow.signal(Signal::SIGKILL);
        whyslow.finish();
        let has_begun = sandbox.path(&format!("out{seed}")).exists();
        wait_until("the job has ended", || !has_begun || sandbox.path(&format!("ended{seed}")).exists());
        let output = sandbox.read(&format!("out{seed}"));
        if !output.is_empty() {
            assert_eq!(output, expected, "{line}");
            whyslow_store::load(sandbox.path(&format!("run{seed}"))).unwrap();
        }
        !output.is_empty()
    };
    let started: usize = thread::scope(|scope| {
        let lane = |first| {
            scope.spawn(move || (first..KILLS).step_by(SIDE_BY_SIDE as usize).filter(|seed| kill(*seed)).count())
        };
        Vec::from_iter((0..SIDE_BY_SIDE).map(lane)).into_iter().map(|lane| lane.join().unwrap()).sum()
    });
    assert!(started > KILLS as usize / 4, "the job started only {started} times");
}
