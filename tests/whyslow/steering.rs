//! Steering by text: `whyslow steer`, scripts, the event stream and the Python module.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use serde_json::Value;

use crate::sandbox::{Process, Sandbox, has_ended, helper_and_job, is_stopped, skip, wait_until};
use crate::trial::AMPLE_BUDGET;

fn start(sandbox: &Sandbox, options: &str) -> Process {
    sandbox.check("rm -f run ready stop events");
    let options = format!("--budget {AMPLE_BUDGET} -o run --json report.json --events events {options}");
    let whyslow = sandbox.start(&format!("whyslow run {options} -- ./tunable"));
    sandbox.await_file("ready");
    whyslow
}

fn events(sandbox: &Sandbox, kind: &str) -> Vec<Value> {
    let text = sandbox.read("events");
    let all = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    all.map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|event| event["event"] == kind).collect()
}

fn commands(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.json("report.json")["commands"].as_array().unwrap().iter().map(|it| it["command"].clone()).collect()
}

#[test]
fn commands_are_obeyed_logged_and_replayed() {
    let sandbox = Sandbox::alone(&["tunable"]);
    let mut whyslow = start(&sandbox, "");
    let steer = |command: &str| sandbox.check(&format!("whyslow steer run {command}")).stdout;
    wait_until("the sleep is found", || !events(&sandbox, "finding").is_empty());
    assert_eq!(events(&sandbox, "finding")[0]["finding"]["hypothesis"], "wait/sleep");
    wait_until("it is listed", || steer("list").contains("  wait/sleep in nap\n"));
    assert!(steer("report").contains("Sleeping in nap"));
    let given = [
        "refine wait/sleep in nap",
        "threshold 5%",
        "budget 9%",
        "phase",
        "probe nap",
        "pause",
        "resume",
        "prune wait/sleep",
        "unprobe nap",
        "save",
        "end job",
    ];
    given.iter().for_each(|command| _ = steer(command));
    assert_eq!(whyslow.finish().signal(), Some(Signal::SIGTERM));
    let check = || {
        let report = sandbox.json("report.json");
        assert!(report["summary"]["threshold"] == 0.05 && report["overhead"]["budget"] == 0.09, "{report}");
        assert!(report["limits"].to_string().contains("Pruned from the search"), "{report}");
        assert_eq!(events(&sandbox, "end")[0]["report"], report);
        assert_eq!(events(&sandbox, "command").len(), given.len());
    };
    check();
    assert!(commands(&sandbox) == given && sandbox.path("run.report.txt").exists());

    // The replay must not end before the search has come as far.
    fs::write(sandbox.path("script"), steer("history").replace("end job", "phase")).unwrap();
    let mut replay = start(&sandbox, "--script script");
    wait_until("the script has been obeyed", || events(&sandbox, "command").len() == given.len());
    sandbox.touch("stop");
    assert!(replay.finish().status.success());
    check();
}

#[test]
fn a_paused_job_goes_on_when_asked_or_signalled_or_when_whyslow_dies() {
    let sandbox = Sandbox::new(&["tunable"]);
    for ending in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut whyslow = start(&sandbox, "");
        let (_, job) = helper_and_job(&whyslow, "tunable");
        for (command, stops) in [("pause job", true), ("resume job", false), ("pause job", true)] {
            sandbox.check(&format!("whyslow steer run {command}"));
            wait_until(command, || is_stopped(job) == stops);
        }
        whyslow.signal(ending);
        assert_eq!(whyslow.finish().signal(), Some(ending));
        wait_until("the job goes on", || !is_stopped(job));
        assert_eq!(has_ended(job), ending == Signal::SIGTERM);
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let sandbox = Sandbox::new(&["tunable"]);
    let mut whyslow = start(&sandbox, "--never-stop");
    let refuse = |command: &str, said: &str| {
        let outcome = sandbox.run(&format!("whyslow steer {command}"));
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(said), "{outcome:?}");
    };
    refuse("run prune cpi", "did you mean `cpu`?");
    refuse("run probe nap", "--never-stop");
    refuse("run unprobe nap", "no probe `nap`");
    refuse("nowhere phase", "cannot find nowhere");
    sandbox.check("whyslow steer run leave");
    assert_eq!(whyslow.finish().status.code(), Some(124));
    refuse("run phase", "only a live one");

    fs::write(sandbox.path("script"), "phase\nat 1s budjet 5").unwrap();
    let outcome = sandbox.run("whyslow run --script script -- touch started");
    assert!(outcome.stderr.contains("script, line 2: unknown command `budjet`") && !sandbox.path("started").exists());
}

#[test]
fn only_the_owner_may_steer() {
    if !geteuid().is_root() {
        return skip("it takes root to be two users", false);
    }
    let sandbox = Sandbox::new(&["tunable"]);
    let _whyslow = start(&sandbox, "");
    let other = Command::new(sandbox.path("bin/whyslow")).arg("steer").arg(sandbox.path("run")).arg("phase").output();
    assert!(String::from_utf8_lossy(&other.unwrap().stderr).contains("only its owner"));
    // A client that makes no check of its own gets no further.
    let client = "import os, socket, sys\n\
                  run, peer = os.stat(sys.argv[1]), socket.socket(socket.AF_UNIX)\n\
                  peer.connect(f'\\0whyslow/steer/{run.st_dev}/{run.st_ino}')\n\
                  try: peer.send(b'phase'); peer.shutdown(1); print(peer.recv(9).decode(), end='.')\n\
                  except OSError: print(end='.')";
    let answer = Command::new("/usr/bin/python3").args(["-c", client]).arg(sandbox.path("run")).output().unwrap();
    assert_eq!((answer.stdout, sandbox.check("whyslow steer run history").stdout), (b".".to_vec(), String::new()));
}

#[test]
fn a_reader_of_events_that_leaves_changes_nothing() {
    let outcome = Sandbox::new(&[]).check("set -o pipefail; whyslow run --events - -- sleep 0.5 | head -n 1");
    assert!(outcome.stdout.starts_with(r#"{"event":"start""#) && outcome.stderr.contains("Saved in"), "{outcome:?}");
}

#[test]
fn the_python_module_installs_and_drives_a_search_for_pandas() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = project.join("target/readers/python/bin/python");
    if !python.exists() {
        return skip("the readers are missing; run scripts/install-readers", false);
    }
    let sandbox = Sandbox::alone(&["tunable"]);
    let mut pip = Command::new(&python);
    pip.args(["-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--target"]);
    let installed = pip.arg(sandbox.path("site")).arg(project.join("python")).output().unwrap();
    assert!(installed.status.success() && sandbox.path("site/whyslow/py.typed").exists(), "{installed:?}");
    fs::write(sandbox.path("driver.py"), include_str!("../programs/driver.py")).unwrap();
    sandbox.check("PYTHONPATH=site python3 -W error driver.py");

    let load = "import pandas, whyslow\nprint(pandas.DataFrame(whyslow.rows('findings', 'run')).hypothesis[0])";
    let mut reader = Command::new(&python);
    reader.args(["-c", load]).current_dir(sandbox.path("")).env("PYTHONPATH", "site").env("WHYSLOW", "bin/whyslow");
    let loaded = reader.output().unwrap();
    assert_eq!(loaded.stdout, b"wait/sleep\n", "{loaded:?}");
}
