//! `--event`, with the software events that every machine has.

use std::fs;

use serde_json::Value;

use crate::sandbox::{Sandbox, skip, wait_until};
use crate::trial::{AMPLE_BUDGET, with_doubling};

const ROUNDS: u32 = 200;
const FAULTS_A_ROUND: u32 = 300;

fn paranoia() -> i32 {
    fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").map_or(4, |level| level.trim().parse().unwrap())
}

fn lacks_perf_events() -> bool {
    let lacks = paranoia() > 2;
    if lacks {
        skip("perf events are refused", false);
    }
    lacks
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_counts_faults(event: &Value, rounds: u32) {
    let faults = f64::from(rounds * FAULTS_A_ROUND);
    // Starting a process takes a few of its own.
    assert!((faults..faults + 1000.0).contains(&number(&event["total"])), "{event}");
}

fn are_faults_placed(faults: &Value) -> bool {
    [("touch_many", 0.75, 14), ("touch_few", 0.25, 18)].into_iter().enumerate().all(|(rank, (name, share, line))| {
        let function = &faults["functions"][rank];
        let is_there = function["function"] == name && function["lines"][0]["line"] == line;
        is_there && (number(&function["amount"]) / number(&faults["total"]) - share).abs() < 0.2
    })
}

#[test]
fn events_are_counted_and_placed_and_reach_every_view() {
    if lacks_perf_events() {
        return;
    }
    let sandbox = Sandbox::alone(&["faults"]);
    let events = "--event faults --event context-switches --event task-clock --event major-faults --event page-faults";
    let search = format!("whyslow run --budget {AMPLE_BUDGET} -o a.whyslow --json a.json {events}");
    let (rounds, report, text) = with_doubling(|scale| {
        let rounds = ROUNDS * scale;
        let text = sandbox.check(&format!("rm -f a.whyslow; {search} -- ./faults {rounds}")).stderr;
        let report = sandbox.json("a.json");
        let [faults, switches, clock, major] = &report["events"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_counts_faults(faults, rounds);
        assert_eq!(switches["unsampled"].is_string(), paranoia() > 1, "{switches}");
        assert!(number(&clock["total"]) >= 0.008 * f64::from(rounds) && clock["unit"] == "s", "{clock}");
        assert!(number(&major["total"]) < 100.0, "{major}");

        let is_placed = are_faults_placed(faults) && clock["functions"][0]["function"] == "main";
        let has_history =
            faults["per_s"].as_array().unwrap().iter().filter(|rate| rate.as_f64() > Some(0.0)).count() > 4;
        // The child sleeps in each round, and its counters go with it: those since the last reading are missed.
        let has_switches = number(&switches["total"]) >= 0.7 * f64::from(rounds);
        if is_placed && has_history && has_switches {
            Ok((rounds, report, text))
        } else {
            Err(report["events"].to_string())
        }
    });

    let total = format!("page-faults: {},", rounds * FAULTS_A_ROUND / 1000);
    assert!(text.contains(&total) && text.contains("in touch_many, most at faults.c:14"), "{text}");
    let output = |line| sandbox.check(line).stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&output("whyslow report --format json a.whyslow")).unwrap()["events"],
        report["events"]
    );
    for (line, part) in [
        ("whyslow report --format html a.whyslow", "<section id=\"events\">"),
        ("whyslow report --format markdown a.whyslow", "### Events"),
        ("whyslow export --format csv a.whyslow", "per-second,event:page-faults,line,touch_many"),
        (
            "whyslow query 'SELECT function FROM event_lines JOIN events USING (event) WHERE total > 1e4' a.whyslow",
            "touch_few",
        ),
    ] {
        assert!(output(line).contains(part), "{line}");
    }
}

#[test]
fn a_job_that_is_attached_to_is_counted_with_its_later_children() {
    if lacks_perf_events() {
        return;
    }
    let sandbox = Sandbox::new(&["faults"]);
    sandbox.touch("hold");
    let job = sandbox.start(&format!("./faults {ROUNDS}"));
    sandbox.await_file("started");
    let mut search = sandbox.start(&format!("whyslow attach {} --event minor-faults --json a.json", job.pid()));
    wait_until("the search has begun", || search.stderr().contains("searching process"));
    fs::remove_file(sandbox.path("hold")).unwrap();
    assert!(search.finish().status.success());
    assert_counts_faults(&sandbox.json("a.json")["events"][0], ROUNDS);
}

#[test]
fn an_event_that_cannot_be_had_is_refused_before_the_job_starts() {
    if lacks_perf_events() {
        return;
    }
    let sandbox = Sandbox::new(&[]);
    let mut cases = vec![
        ("page-fualts", "did you mean page-faults"),
        ("zzz", "Here you can count task-clock"),
        ("cycles,faults", "once for each"),
        ("cs:u", "happens in the kernel"),
        ("L1-icache-store-misses", "Here you can count task-clock"),
        ("faults --event cs --event task-clock --event cpu-clock --event major-faults", "at most 4"),
    ];
    cases.extend((paranoia() > 1).then_some(("cpu-migrations", "perf_event_paranoid=1")));
    for (event, part) in cases {
        let outcome = sandbox.run(&format!("whyslow run --event {event} -- touch started"));
        assert!(outcome.status.code() == Some(125) && outcome.stderr.contains(part), "{event}: {outcome:?}");
    }
    assert!(!sandbox.path("started").exists() && sandbox.run_files().is_empty());
}
