//! `--messages`, on each MPI.

use nix::sys::signal::Signal;
use whyslow_consultant::{Decision, Estimate, Event, MessagesView, Traffic};
use whyslow_metrics::{Measurement, Unpaired, Volume};

use crate::mpi_jobs::Mpi;
use crate::sandbox::Sandbox;
use crate::trial::Trial;

fn on_each_mpi(source: &str, test: impl Fn(&Sandbox, &str)) {
    for mpi in Mpi::available() {
        let sandbox = Sandbox::alone(&[]);
        mpi.build(&sandbox, source, "");
        if source == "post.c" {
            mpi.build(&sandbox, "tool.c", "-shared -fPIC");
        }
        test(&sandbox, &mpi.launcher(2));
    }
}

/// Lets the job send once the layer is awake, and end once its `sent` messages have been collected.
fn sample(sandbox: &Sandbox, how: &str, job: &str, sent: u64) -> (MessagesView, String) {
    sandbox.check(if how == "all" { "rm -f go && touch go" } else { "rm -f go sent" });
    let asks = |decision: &Decision| {
        matches!(decision.event, Event::Instrument { measurement: Measurement::Messages, rate: Some(_), .. })
    };
    let verdict = Trial::new(sandbox, job).options(&format!("--messages={how}")).until_run(|run| {
        if run.view.decisions.iter().any(asks) {
            sandbox.touch("go");
        }
        // A rank's last sends join its totals only at a sample, or when it ends.
        let is_done = how != "all" && sandbox.path("sent").exists();
        run.view.messages.as_ref().is_some_and(|view| is_done || view.sent.messages >= sent)
    });
    let view = verdict.run.view.messages.unwrap();
    assert_eq!(view.sent.messages, sent, "{job}");
    (view, verdict.stdout)
}

fn pairs(traffic: &Traffic) -> u64 {
    traffic.timing.map_or(0, |timing| timing.pairs)
}

/// The messages and pairs of each tag, in order.
fn by_tag(view: &MessagesView) -> Vec<(u64, u64)> {
    let mut rows = view.tags.clone();
    rows.sort_by_key(|row| row.tag);
    rows.iter().map(|row| (row.traffic.samples, pairs(&row.traffic))).collect()
}

fn sends_in(view: &MessagesView, function: &str) -> u64 {
    let rows =
        view.sites.iter().filter(|row| row.site.as_ref().is_some_and(|site| site.function.name.starts_with(function)));
    rows.filter(|row| row.is_send).map(|row| row.traffic.samples).sum()
}

/// Stretched to some five standard errors, so that chance cannot fail a test. The consultant tests the coverage.
fn agrees(Estimate { value, interval: [low, high] }: Estimate, truth: u64) -> bool {
    (truth as f64 - value).abs() <= 2.5 * (value - low).max(high - value)
}

#[test]
fn random_sampling_is_right_about_a_pattern_that_fools_a_counter() {
    on_each_mpi("post.c", |sandbox, launcher| {
        let sample = |how| sample(sandbox, how, &format!("{launcher} ./post periodic"), 80_000).0;
        let large = |view: &MessagesView| view.sizes.iter().find(|row| row.bytes == [512, 1023]).unwrap().traffic;
        let view = sample("random");
        assert_eq!(view.sent, Volume { messages: 80_000, bytes: 10_700_000 });
        assert!(view.total.samples < 20_000 && pairs(&view.total) > 50, "{:?}", view.total);
        assert!(agrees(view.total.messages, 80_000) && agrees(view.total.bytes, 10_700_000), "{:?}", view.total);
        assert!(agrees(large(&view).messages, 10_000), "{:?}", view.sizes);
        assert!(view.unpaired.iter().all(|(reason, _)| *reason == Unpaired::OneEnd), "{:?}", view.unpaired);
        assert_eq!(sends_in(&view, "periodic"), view.total.samples);

        let fooled = large(&sample("counter"));
        assert!(fooled.messages.interval[0] > 10_000.0, "{fooled:?}");
        let timed = sample("timer");
        assert!(pairs(&timed.total) > 0 && timed.total.samples < 20_000, "{:?}", timed.total);
    });
}

#[test]
fn each_kind_of_call_is_paired_rightly_or_is_said_not_to_be() {
    on_each_mpi("post.c", |sandbox, launcher| {
        let (view, _) = sample(sandbox, "all", &format!("{launcher} ./post kinds"), 900);
        assert_eq!(by_tag(&view), [100, 100, 100, 100, 0, 100, 0, 100, 100].map(|pairs| (100, pairs)), "{launcher}");
        assert_eq!(view.unpaired, [(Unpaired::Communicator, 200), (Unpaired::Wildcard, 100)]);
        let cells = view.matrix.cells.iter().map(|cell| (cell.from, cell.to, cell.traffic.messages.interval));
        assert_eq!(cells.collect::<Vec<_>>(), [(0, 1, [600.0; 2]), (1, 0, [300.0; 2])]);
        assert_eq!(
            [sends_in(&view, "persistent"), sends_in(&view, "swap"), view.timeline.len() as u64],
            [100, 100, 700]
        );

        // Here most messages are only counted, and the two ends must still keep in step.
        let (view, _) = sample(sandbox, "random", &format!("{launcher} ./post kinds"), 900);
        assert!(view.unpaired.iter().all(|(reason, _)| *reason != Unpaired::Mismatch), "{:?}", view.unpaired);

        let (view, _) = sample(sandbox, "all", &format!("{launcher} ./post threads"), 400);
        assert_eq!(by_tag(&view)[..2], [(100, 100); 2]);
        assert!(matches!(view.unpaired[..], [(Unpaired::Threads, _)]), "{:?}", view.unpaired);
    });
}

#[test]
fn fortran_is_followed_through_both_bindings() {
    on_each_mpi("post_f08.f90", |sandbox, launcher| {
        let (view, _) = sample(sandbox, "all", &format!("{launcher} ./post_f08"), 200);
        assert_eq!((by_tag(&view), view.sent.bytes), (vec![(100, 100); 2], 2400), "{launcher}");
        assert_eq!(sends_in(&view, "old_binding"), 100, "{:?}", view.sites);
    });
}

#[test]
fn another_tool_sees_every_call_whether_it_comes_before_or_after() {
    on_each_mpi("post.c", |sandbox, launcher| {
        for preload in ["./tool:$LD_PRELOAD", "$LD_PRELOAD:./tool"] {
            let job = format!("{launcher} sh -c 'LD_PRELOAD={preload} exec ./post kinds'");
            let (view, stdout) = sample(sandbox, "all", &job, 900);
            let calls: u32 = stdout.lines().map(|line| line.parse::<u32>().unwrap()).sum();
            assert_eq!((calls, pairs(&view.total)), (700, 700), "{job}");
        }
    });
}

#[test]
fn the_job_and_its_later_programs_outlive_whyslow() {
    on_each_mpi("post.c", |sandbox, launcher| {
        let job = format!("{launcher} ./post periodic && {launcher} ./post kinds; echo $? > status; mv status ended");
        let whyslow = sandbox.start(&format!("whyslow run -q --messages=all -o run -- sh -c '{job}'"));
        sandbox.await_file("started");
        whyslow.signal(Signal::SIGKILL);
        ["stop", "go"].into_iter().for_each(|file| sandbox.touch(file));
        sandbox.await_file("ended");
        assert_eq!((sandbox.read("ended").trim(), whyslow.stderr().as_str()), ("0", ""));
    });
}

#[test]
fn a_job_without_a_known_mpi_is_left_alone_and_the_report_says_so() {
    let sandbox = Sandbox::new(&[]);
    std::fs::write(sandbox.path("stub.c"), include_str!("../programs/stub_mpi.c")).unwrap();
    let main = "int MPI_Init(void *, void *), MPI_Send(void *, int, int, int, int, int);
        int main(void) { return MPI_Init(0, 0) + MPI_Send(0, 1, 2, 3, 4, 5) - 15; }";
    sandbox.check(&format!(
        "cc -shared -fPIC -o stub.so stub.c && echo '{main}' | cc -fsanitize=address -o job -xc - -xnone ./stub.so"
    ));
    let job = "sh -c 'echo $LD_PRELOAD; ASAN_OPTIONS=detect_leaks=0 ./job'";
    let outcome = sandbox.check(&format!("LD_PRELOAD=libm.so.6 whyslow run --messages -o run -- {job}"));
    assert!(outcome.stdout.starts_with("libm.so.6:/"), "{outcome:?}");
    let view = whyslow_store::load(sandbox.path("run")).unwrap().view;
    assert!(
        view.messages.is_none() && view.limits.iter().any(|limit| limit.contains("not a known Open MPI")),
        "{outcome:?}"
    );

    let refusal = sandbox.run("whyslow attach --messages $$");
    assert!(refusal.status.code() == Some(2) && refusal.stderr.contains("it needs `whyslow run`"), "{refusal:?}");
}

#[test]
fn an_error_reaches_a_program_that_ignores_its_statuses() {
    on_each_mpi("truncated.c", |sandbox, launcher| {
        for whyslow in ["", "whyslow run --messages=all --"] {
            assert_eq!(sandbox.check(&format!("{whyslow} {launcher} ./truncated")).stdout, "error in status\n");
        }
    });
}
