//! Contracts that act on real jobs.

use std::fs;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox, skip, wait_until};
use crate::trial::{AMPLE_BUDGET, with_doubling};

const ASLEEP: &str = r#"
[[sensor]]
name = "asleep"
metric = "sleep-time"
functions = "nap"
window = "0.5s"
fine = 10
violated = 30
"#;

/// Runs the job until the contract has taken this many actions, and gives the report's account of it.
fn enforce(sandbox: &Sandbox, contract: &str, options: &str, actions: usize) -> (Outcome, Value) {
    fs::write(sandbox.path("c.toml"), contract).unwrap();
    let options = format!("--budget {AMPLE_BUDGET} -o run --json report.json --events events {options}");
    let mut whyslow = sandbox.start(&format!("whyslow run --contract c.toml {options} -- ./tunable"));
    wait_until("the contract has acted", || sandbox.read("events").matches(r#"{"event":"action""#).count() >= actions);
    sandbox.touch("stop");
    (whyslow.finish(), sandbox.json("report.json")["contract"].take())
}

fn every_actuator() -> String {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cpu = (0..CpuSet::count()).find(|cpu| allowed.is_set(*cpu).unwrap()).unwrap();
    let rule = r#"
        [[rule]]
        name = "$(touch spliced)"
        when = "asleep"
        log = "it sleeps"
        fail = 42
        set = { variable = "tolerance", type = "float", to = 0.125 }
        nice = 19
        run = 'echo "$WHYSLOW_RULE $WHYSLOW_DEGREE $WHYSLOW_SENSOR_ASLEEP" >told; grep SigBlk /proc/self/status >>told'
        signal = "USR1"
    "#;
    format!("{ASLEEP}{rule}affinity = {cpu}")
}

#[test]
fn every_actuator_acts_and_is_recorded() {
    let sandbox = Sandbox::alone(&["tunable"]);
    let (outcome, contract) = enforce(&sandbox, &every_actuator(), "", 7);
    assert_eq!(outcome.stdout, "depth=1 tolerance=0.125 signals=1 nice=19 cpus=1\n", "{outcome:?}");
    assert_eq!((outcome.status.code(), &contract["status"]), (Some(42), &42.into()));
    let told = sandbox.read("told");
    assert!(told.starts_with("$(touch spliced) 1.00 0.") || told.starts_with("$(touch spliced) 1.00 1\n"), "{told}");
    assert!(told.ends_with("\t0000000000000000\n") && !sandbox.path("spliced").exists(), "{told}");
    assert!(contract["actions"].as_array().unwrap().iter().all(|action| action["failed"] == false), "{contract}");
    for format in ["text", "markdown", "html"] {
        let report = sandbox.check(&format!("whyslow report run --format {format}")).stdout;
        assert!(report.contains("set tolerance from 0.5 to 0.125"), "{report}");
    }
    let acted = sandbox.check("whyslow query --format csv 'SELECT count(*) FROM actions WHERE value_before > 0.3' run");
    assert_eq!(acted.stdout.lines().nth(1), Some("7"));
}

#[test]
fn a_dry_run_acts_on_nothing() {
    let sandbox = Sandbox::alone(&["tunable"]);
    let (outcome, contract) = enforce(&sandbox, &every_actuator(), "--dry-run", 7);
    assert!(outcome.stdout.starts_with("depth=1 tolerance=0.5 signals=0 nice=") && !outcome.stdout.contains("=19"));
    assert!(outcome.status.success() && !sandbox.path("told").exists() && contract["dry_run"] == true, "{outcome:?}");
    assert!(outcome.stderr.contains("would send SIGUSR1"), "{outcome:?}");
}

#[test]
fn probes_variables_and_findings_are_sensors() {
    let contract = r#"
        sensor = [
          { name = "busy", probe = "nap", window = "0.5s", fine = 1, violated = 10 },
          { name = "deep", variable = "depth", fine = 3, violated = 4 },
          { name = "found", finding = "wait/sleep", functions = "nap" },
          { name = "typo", metric = "sleep-time", functions = "npa", window = "0.5s", fine = 1, violated = 9 },
        ]
        [[rule]]
        when = "busy and found and not deep or typo"
        cooldown = "0.3s"
        set = { variable = "depth", type = "int", add = 1, limit = 4 }
    "#;
    let (outcome, _) = enforce(&Sandbox::alone(&["tunable"]), contract, "", 3);
    assert!(outcome.status.success() && outcome.stdout.starts_with("depth=4 "), "{outcome:?}");
    assert!(outcome.stderr.contains("No sample was in the focus of the sensor typo"), "{outcome:?}");
}

#[test]
fn an_action_that_fails_says_why_and_harms_nothing() {
    let rules = r#"
        [[rule]]
        name = "a"
        when = "asleep"
        set = { variable = "fixed", type = "int", to = 9 }
        run = ["no-such-program"]
        affinity = 1023
        [[rule]]
        name = "b"
        when = "asleep"
        set = { variable = "depth", type = "int", to = 1e12 }
        [[rule]]
        name = "c"
        when = "asleep"
        set = { variable = "absent", type = "int", to = 1 }
        run = "exit 3"
    "#;
    let (outcome, contract) = enforce(&Sandbox::alone(&["tunable"]), &format!("{ASLEEP}{rules}"), "", 7);
    assert!(outcome.status.success() && outcome.stdout.starts_with("depth=1 "), "{outcome:?}");
    for why in ["a constant", "No such file", "none of them", "does not fit", "no global variable", "status: 3"] {
        assert!(contract.to_string().contains(why), "{why} is not in {contract}");
    }
}

#[test]
fn fail_on_is_a_gate() {
    let sandbox = Sandbox::alone(&[]);
    with_doubling(|scale| {
        let gate = |on| sandbox.run(&format!("whyslow run --budget {AMPLE_BUDGET} --fail-on {on} -- sleep {scale}"));
        assert!(gate("wait/disk").status.success());
        let untested =
            sandbox.check("echo prune wait >script; whyslow run --script script --fail-on wait/sleep -- sleep 1");
        assert!(untested.stderr.contains("never judged"), "{untested:?}");
        let outcome = gate("wait");
        (outcome.status.code() == Some(123)).then_some(()).ok_or(format!("{outcome:?}"))
    });
}

#[test]
fn a_mistake_is_refused_before_the_job_starts() {
    let sandbox = Sandbox::new(&[]);
    fs::write(sandbox.path("c.toml"), format!("{ASLEEP}[[rule]]\nwhen = \"aslepe\"\nfail = 1")).unwrap();
    for (options, said) in [
        ("--contract c.toml", "c.toml, line 10: unknown sensor `aslepe`; did you mean `asleep`?"),
        ("--contract c.toml --events c.toml", "name the same file"),
        ("--fail-on wait/lokc", "did you mean `wait/lock`?"),
        ("--dry-run", "--contract"),
    ] {
        let outcome = sandbox.run(&format!("whyslow run {options} -- touch started"));
        assert!(outcome.status.code() == Some(125) && outcome.stderr.contains(said), "{outcome:?}");
    }
    assert!(!sandbox.path("started").exists() && sandbox.run_files().is_empty());
}

#[test]
fn the_example_raises_its_batch_size_until_the_disk_waits_fall() {
    let sandbox = Sandbox::alone(&[]);
    fs::write(sandbox.path("journal.c"), include_str!("../../examples/batching/journal.c")).unwrap();
    fs::write(sandbox.path("c.toml"), include_str!("../../examples/batching/contract.toml")).unwrap();
    sandbox.check("cc -O2 -g -o journal journal.c");
    if sandbox.check("stat -f -c %T .").stdout.contains("tmpfs") {
        return skip("there is no disk under /var/tmp", true);
    }
    let options = format!("--budget {AMPLE_BUDGET} -o run --json report.json --events events --contract c.toml");
    let mut whyslow = sandbox.start(&format!("whyslow run {options} -- ./journal 1000000000"));
    wait_until("the violation is over", || sandbox.read("events").contains(r#""violated":false"#));
    sandbox.check("whyslow steer run end job");
    let (outcome, report) = (whyslow.finish(), sandbox.json("report.json"));
    let actions = report["contract"]["actions"].as_array().unwrap();
    assert_eq!(actions[0]["outcome"], "set batch_size from 1 to 4", "{outcome:?}");
    let disk = |action: &Value, when: &str| action["sensors"][0][when].as_f64().unwrap();
    assert!(
        disk(&actions[0], "before") >= 0.3 && actions.iter().any(|action| disk(action, "after") < 0.2),
        "{outcome:?}"
    );
}
