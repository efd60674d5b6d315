//! Run files, reports, the demo and the doctor.

use crate::sandbox::{Sandbox, wait_until};
use crate::trial::{Trial, has_finding, with_doubling};

#[test]
fn the_demo_finds_its_mistakes_and_the_run_file_gives_the_same_report() {
    let sandbox = Sandbox::alone(&[]);
    let mistakes = [("cpu", "audit_entry"), ("wait/lock", "post_entry"), ("wait/sleep", "await_confirm")];
    // The demo's length is fixed, so more samples must come from more budget.
    let (demo, live) = with_doubling(|scale| {
        let demo = sandbox.check(&format!("rm -f run; whyslow demo --budget {} -o run --json live.json", 2 * scale));
        let live = sandbox.json("live.json");
        match mistakes
            .iter()
            .find(|(hypothesis, function)| !has_finding(&live, hypothesis, &[("/focus/function", function)]))
        {
            Some((hypothesis, _)) => Err(format!("no {hypothesis}: {}", demo.stderr)),
            None => Ok((demo, live)),
        }
    });
    assert!(!demo.stderr.contains('\x1b'), "colour, though this is no terminal");

    sandbox.check("echo old >saved.json; whyslow report run --format json -o saved.json");
    assert_eq!(sandbox.json("saved.json"), live);
    assert!(sandbox.check("whyslow report run").stdout.contains("audit_entry"));
    let closed_pipe = sandbox.check("mkfifo pipe; exec 3<>pipe >pipe 3<&-; whyslow report run");
    assert_eq!(closed_pipe.stderr, "");
}

#[test]
fn progress_lines_come_before_the_report_unless_quiet() {
    let sandbox = Sandbox::new(&["sleeper"]);
    let mut whyslow = sandbox.start("whyslow run -- ./sleeper stop");
    wait_until("the finding is told", || whyslow.stderr().contains("back_off"));
    sandbox.touch("stop");
    assert!(whyslow.finish().status.success());

    let quiet = Trial::new(&sandbox, "sh -c './sleeper stop; echo END >&2'")
        .options("--quiet")
        .until(|report| has_finding(report, "wait/sleep", &[("/focus/function", "back_off")]));
    assert!(quiet.stderr.starts_with("END\n"), "{}", quiet.stderr);
}

#[test]
fn the_run_file_is_named_after_the_job() {
    let sandbox = Sandbox::new(&[]);
    let outcome = sandbox.check("whyslow run -- /bin/sh -c 'printf $$'");
    let [name] = &sandbox.run_files()[..] else { panic!("{:?}", sandbox.run_files()) };
    assert!(name.starts_with("sh-2") && name.ends_with(&format!("-{}.whyslow", outcome.stdout)), "{name}");
    assert!(outcome.stderr.contains(name), "{}", outcome.stderr);
}

#[test]
fn the_run_file_goes_to_the_state_folder_if_here_is_read_only() {
    let sandbox = Sandbox::new(&[]);
    sandbox.check("cd /; whyslow run -- true && whyslow report ~/.local/state/whyslow/true-*.whyslow");
    sandbox.check("cd /; XDG_STATE_HOME=~/state whyslow run -- true && whyslow report ~/state/whyslow/*.whyslow");
}

#[test]
fn json_can_go_to_a_pipe() {
    let outcome = Sandbox::new(&[]).check("whyslow run --json >(cat) -- true | cat");
    assert_eq!(serde_json::from_str::<serde_json::Value>(&outcome.stdout).unwrap()["command"][0], "true");
}

#[test]
fn the_doctor_names_each_refusal_and_its_cost() {
    let text = Sandbox::new(&["refuse"]).check("ulimit -l 64; ./refuse perf whyslow doctor").stdout;
    for words in ["no  perf events", "no  locked memory", "64 KiB", "--memlock", "ok  scheduler statistics"] {
        assert!(text.contains(words), "{words} is not in:\n{text}");
    }
}
