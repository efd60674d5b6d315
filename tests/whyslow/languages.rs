//! Jobs in Python, and jobs that generate their code.

use std::{env, fs};

use serde_json::Value;

use crate::back_end::BackEnd;
use crate::sandbox::Sandbox;
use crate::trial::{Trial, findings, has_finding};

const SCRIPT: &str = include_str!("../programs/scripted.py");
const HOT_JAVASCRIPT: &str = "function mixBits(x) { for (let i = 0; i < 1e7; i++) x = (x * 31 + i) | 0; return x; }\n\
                              while (!require('fs').existsSync('stop')) mixBits(1);";

/// The system's, which is stripped, and any that `WHYSLOW_TEST_PYTHONS` lists, as PATH does.
fn pythons() -> Vec<String> {
    let others = env::var("WHYSLOW_TEST_PYTHONS").unwrap_or_default();
    ["/usr/bin/python3"].into_iter().chain(others.split_terminator(':')).map(Into::into).collect()
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::alone(&["refuse"]);
    fs::write(sandbox.path("scripted.py"), SCRIPT).unwrap();
    sandbox
}

fn line_of(mark: &str) -> String {
    (1 + SCRIPT.lines().position(|line| line.ends_with(mark)).unwrap()).to_string()
}

fn names_the_interpreter(report: &Value) -> bool {
    findings(report).any(|finding| finding["focus"]["function"].as_str().is_some_and(|name| name.contains("Py")))
}

fn check(sandbox: &Sandbox, job: &str, hypothesis: &str, details: &[(&str, &str)]) {
    Trial::new(sandbox, job).forbid(names_the_interpreter).until(|report| has_finding(report, hypothesis, details));
}

#[test]
fn computing_and_waiting_have_their_python_lines() {
    let sandbox = sandbox();
    for python in pythons() {
        sandbox.check(&format!("{python} -m venv --clear --without-pip venv"));
        for (hypothesis, function, mark) in [("cpu", "count_up", "# hot"), ("wait/sleep", "await_reply", "# asleep")] {
            let details =
                [("/focus/function", function), ("/focus/file", "scripted.py"), ("/focus/line", &line_of(mark))];
            check(&sandbox, &format!("venv/bin/python scripted.py {function}"), hypothesis, &details);
        }
    }
}

#[test]
fn python_is_read_where_perf_events_are_refused_too() {
    let sandbox = sandbox();
    for back_end in BackEnd::available() {
        let trial = Trial::new(&sandbox, "python3 scripted.py count_up").on(back_end);
        trial.until(|report| has_finding(report, "cpu", &[("/focus/function", "count_up")]));
    }
}

#[test]
fn time_in_a_library_is_told_from_time_in_the_interpreter() {
    let sandbox = sandbox();
    for (function, library) in [("squeeze", "libz"), ("transform", "numpy"), ("count_up", "interpreter")] {
        let details = [("/focus/function", function), ("/focus/libraries/0/name", library)];
        check(&sandbox, &format!("python3 scripted.py {function}"), "cpu", &details);
    }
}

#[test]
fn threads_wait_for_the_gil_and_its_holder_is_named() {
    let sandbox = sandbox();
    for python in pythons() {
        let details = [("/focus/function", "count_up"), ("/cause/function", "count_up")];
        check(&sandbox, &format!("{python} scripted.py count_up threads"), "wait/lock/gil", &details);
    }
}

#[test]
fn a_join_leads_to_the_threads_that_sleep_and_a_lock_is_a_lock() {
    let sandbox = sandbox();
    for python in pythons() {
        check(
            &sandbox,
            &format!("{python} scripted.py await_reply threads"),
            "wait/sleep",
            &[("/focus/function", "await_reply")],
        );
        let details = [("/focus/function", "hold_table"), ("/cause/function", "await_reply")];
        check(&sandbox, &format!("{python} scripted.py hold_table threads"), "wait/lock", &details);
    }
}

#[test]
fn processes_are_followed_and_share_no_gil() {
    let sandbox = sandbox();
    for python in pythons() {
        Trial::new(&sandbox, &format!("{python} scripted.py count_up processes"))
            .forbid(|report| has_finding(report, "wait/lock/gil", &[]))
            .until(|report| has_finding(report, "cpu", &[("/focus/function", "count_up")]));
    }
}

#[test]
fn an_unknown_version_has_native_frames_and_says_so() {
    let sandbox = Sandbox::alone(&[]);
    fs::write(sandbox.path("common.h"), include_str!("../programs/common.h")).unwrap();
    fs::write(sandbox.path("future.c"), include_str!("../programs/future_python.c")).unwrap();
    sandbox.check("cc -O2 -rdynamic -o python3.99 future.c");
    Trial::new(&sandbox, "./python3.99").until(|report| {
        report["limits"].to_string().contains("Python 3.99 cannot be read")
            && has_finding(report, "cpu", &[("/focus/function", "_PyEval_EvalFrameDefault")])
    });
}

#[test]
fn generated_code_is_named_from_a_perf_map_or_a_jitdump_or_else_the_flag_is_given() {
    let sandbox = Sandbox::alone(&["jit"]);
    fs::write(sandbox.path("hot.js"), HOT_JAVASCRIPT).unwrap();
    // Wherever it is installed, the user may have no way there.
    let node = env::split_paths(&env::var_os("PATH").unwrap()).map(|dir| dir.join("node")).find(|it| it.exists());
    assert!(std::process::Command::new("cp").arg(node.unwrap()).arg(sandbox.path("bin")).status().unwrap().success());
    let names = |function| move |report: &Value| has_finding(report, "cpu", &[("/focus/function", function)]);
    let verdict = Trial::new(&sandbox, "node --perf-basic-prof hot.js").until(names("mixBits"));
    let _ = fs::remove_file(format!("/tmp/perf-{}.map", verdict.report["pid"]));
    Trial::new(&sandbox, "./jit").until(names("count_down"));
    let verdict = Trial::new(&sandbox, "node hot.js").until(|report| has_finding(report, "cpu", &[]));
    assert!(verdict.report["limits"].to_string().contains("--perf-basic-prof"), "{}", verdict.stderr);
}
