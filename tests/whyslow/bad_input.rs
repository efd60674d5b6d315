//! Bad input gets an error that names the cause, and nothing is started, left behind or lost.

use crate::sandbox::Sandbox;

const PRECIOUS: &str = "not to be replaced\n";

#[track_caller]
fn check_refused(line: &str, status: i32, words: &str) {
    let sandbox = Sandbox::new(&[]);
    sandbox.check(&format!("printf '{PRECIOUS}' >precious"));
    let outcome = sandbox.run(line);
    assert_eq!(outcome.status.code(), Some(status), "{line}: {outcome:?}");
    assert!(outcome.stderr.contains(words) && outcome.stdout.is_empty(), "{line}: {outcome:?}");
    assert!(!sandbox.path("started").exists(), "{line} started the job");
    assert_eq!(sandbox.run_files(), [""; 0], "{line}");
    assert_eq!(sandbox.read("precious"), PRECIOUS, "{line}");
}

#[test]
fn commands_that_cannot_be_run() {
    check_refused("whyslow run --json precious -- no-such-command", 127, "no-such-command: command not found");
    check_refused("whyslow run -- precious", 127, "try ./precious");
    check_refused("whyslow run -- ./precious", 126, "Permission denied");
    check_refused("whyslow run -- ./bin", 126, "folder");
    check_refused("echo '#!/none' >script; chmod +x script; whyslow run -- ./script", 127, "interpreter");
}

#[test]
fn mistakes_of_usage() {
    check_refused("whyslow run", 125, "<COMMAND>");
    check_refused("whyslow run --budget 0 -- touch started", 125, "percentage");
    check_refused("whyslow run --treshold 5 -- touch started", 125, "--threshold");
    check_refused("whyslow run --agents F --events F -- touch started", 125, "name the same file");
    check_refused("whyslow attach 1 --agents F", 2, "it needs `whyslow run`");
    check_refused("whyslow attach 1 --for soon", 2, "such as 30s");
    check_refused("whyslow report precious --format pdf", 2, "text, json");
}

#[test]
fn files_that_cannot_be_written() {
    check_refused("whyslow run -o precious -- touch started", 125, "precious already exists");
    check_refused("whyslow run -o none/run -- touch started", 125, "none/run");
    check_refused("whyslow run --json none/report -- touch started", 125, "none/report");
    check_refused("whyslow run --json bin -- touch started", 125, "cannot write bin");
    check_refused("whyslow run -o same --json ./same -- touch started", 125, "same file");
    check_refused("chmod -w precious; whyslow run --json precious -- touch started", 125, "Permission denied");
}

#[test]
fn processes_that_cannot_be_searched() {
    check_refused("whyslow attach 2000000000", 1, "2000000000");
    check_refused("whyslow attach 0", 2, "<PID>");
}

#[test]
fn files_that_are_not_run_files() {
    check_refused("whyslow report precious", 1, "not a run file");
    check_refused("whyslow report none -o precious", 1, "does not exist");
}

#[test]
fn a_report_never_replaces_a_run_file() {
    let sandbox = Sandbox::new(&[]);
    sandbox.check("whyslow run -o run -- true");
    for line in ["whyslow report run -o run", "whyslow run --json run -- true"] {
        assert!(sandbox.run(line).stderr.contains("it is a run file"), "{line}");
    }
    sandbox.check("whyslow report run");
}
