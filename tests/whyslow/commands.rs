//! Run files, reports, the demo and the doctor.

use crate::answers::has_finding;
use crate::sandbox::Sandbox;

#[test]
fn the_demo_finds_its_mistakes_and_the_run_file_gives_the_same_report() {
    let sandbox = Sandbox::alone(&[]);
    let demo = sandbox.check("whyslow demo -o run --json live.json");
    let live = sandbox.json("live.json");
    for (hypothesis, function) in [("cpu", "audit_entry"), ("wait/lock", "post_entry"), ("wait/sleep", "await_confirm")]
    {
        assert!(has_finding(&live, hypothesis, &[("/focus/function", function)]), "no {hypothesis}: {}", demo.stderr);
    }
    assert!(!demo.stderr.contains('\x1b'), "colour, though this is no terminal");

    sandbox.check("echo old >saved.json; whyslow report run --format json -o saved.json");
    assert_eq!(sandbox.json("saved.json"), live);
    assert!(sandbox.check("whyslow report run").stdout.contains("audit_entry"));
    let closed_pipe = sandbox.check("mkfifo pipe; exec 3<>pipe >pipe 3<&-; whyslow report run");
    assert_eq!(closed_pipe.stderr, "");
}

#[test]
fn progress_lines_come_before_the_report_unless_quiet() {
    let sandbox = Sandbox::alone(&["sleeper"]);
    let before_report = |option| {
        let stderr = sandbox.check(&format!("whyslow run {option} -- sh -c './sleeper; echo END >&2'")).stderr;
        stderr.split_once("END\n").unwrap().0.to_owned()
    };
    assert!(before_report("").contains("back_off"));
    assert_eq!(before_report("--quiet"), "");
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
