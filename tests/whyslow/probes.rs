//! The user's probes and the search's counters, across a job's threads, forks, execs and libraries.
#![cfg(target_arch = "x86_64")]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::Value;

use crate::sandbox::{Sandbox, wait_until};
use crate::trial::{AMPLE_BUDGET, Trial};

const LIBRARY: &str = "echo 'long late(long x) { return x * x + 7; }' | cc -O2 -shared -fPIC -xc - -o liblate.so";

fn probed(sandbox: &Sandbox, probes: &str, job: &str) -> Value {
    let flags: String = probes.split(' ').map(|probe| format!("--probe '{probe}' ")).collect();
    sandbox.check(&format!("whyslow run {flags} --json report.json -- {job}"));
    sandbox.json("report.json")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn calls(report: &Value) -> Vec<(&str, u64)> {
    list(&report["probes"])
        .iter()
        .map(|site| (site["function"].as_str().unwrap(), site["calls"].as_u64().unwrap()))
        .collect()
}

fn problems(report: &Value) -> String {
    list(&report["probe_problems"]).iter().map(|problem| format!("{}\n", problem["problem"])).collect()
}

fn log(site: &Value) -> Vec<&str> {
    list(&site["log"]).iter().map(|entry| entry["text"].as_str().unwrap()).collect()
}

/// Whether any of the code that the process has mapped from a file differs from that file.
fn is_patched(pid: Pid) -> bool {
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().lines().any(|line| {
        let [range, "r-xp", offset, _, _, path] = line.split_whitespace().collect::<Vec<_>>()[..] else { return false };
        let Ok(file) = fs::read(path) else { return false };
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let (start, end) = range.split_once('-').map(|(start, end)| (hex(start), hex(end))).unwrap();
        let original = &file[hex(offset) as usize..];
        let mut code = vec![0; original.len().min((end - start) as usize)];
        memory.read_exact_at(&mut code, start).unwrap();
        !original.starts_with(&code)
    })
}

#[test]
fn counts_are_exact_from_the_first_constructor_across_threads_and_forks() {
    let report = probed(&Sandbox::new(&["probed"]), "tick nap", "./probed family");
    assert_eq!(calls(&report), [("tick", 21_001), ("nap", 10)]);
    assert!(report["probes"][1]["min_s"].as_f64().unwrap() >= 0.002, "{report}");
    assert_eq!(problems(&report), "");
}

#[test]
fn counts_are_exact_through_execs() {
    let job = "sh -c './probed; env ./probed family | cat; exec ./probed'";
    let report = probed(&Sandbox::new(&["probed"]), "tick", job);
    assert_eq!(calls(&report), [("tick", 23_003)]);
    assert_eq!(problems(&report), "");
}

#[test]
fn a_library_is_probed_each_time_that_it_is_loaded() {
    let sandbox = Sandbox::new(&["probed"]);
    sandbox.check(LIBRARY);
    let report = probed(&sandbox, "late liblate*:l*e@entry", "./probed load");
    assert_eq!(calls(&report), [("late", 1000), ("late", 1000)]);
    assert_eq!(problems(&report), "");
}

#[test]
fn every_point_and_firing_counts_what_it_says() {
    let report =
        probed(&Sandbox::new(&["probed"]), "tick@exit ticks@call=tick tick@once tick@every=1h ticks@loop", "./probed");
    let counts: Vec<_> = calls(&report).into_iter().map(|(_, calls)| calls).collect();
    // Whether the head is the loop's test, which runs once more, is up to the compiler.
    assert!(matches!(counts[..], [1001, 1000, 1, 1, 1000 | 1001]), "{report}");
}

#[test]
fn values_are_logged_and_read() {
    let probes = "halve@arg0/double,arg0/int,ret/double ratio@read/double,once";
    let report = probed(&Sandbox::new(&["probed"]), probes, "./probed values");
    assert_eq!(log(&report["probes"][0])[4..], ["arg0=3.0 arg0=-3", "ret=1.5"]);
    assert_eq!(report["variables"][0]["value"], 0.25);
}

#[test]
fn a_bare_glob_keeps_out_of_runtimes_and_of_what_is_excluded() {
    let sandbox = Sandbox::new(&["probed"]);
    fs::write(sandbox.path("list"), "BEGIN_EXCLUDE_LIST\nticks\nEND_EXCLUDE_LIST\n").unwrap();
    sandbox.check("whyslow run --select list --probe 'ti*' --json report.json -- ./probed");
    assert_eq!(calls(&sandbox.json("report.json")), [("tick", 1001)]);
}

#[test]
fn what_cannot_be_probed_is_explained_and_the_job_runs_on() {
    let report = probed(&Sandbox::new(&["probed"]), "halfe folded strcasecmp nap@loop libnone*:tick tick", "./probed");
    assert_eq!(calls(&report), [("tick", 1001)]);
    for words in ["halve", "inlined", "IFUNC", "no loop", "libnone*"] {
        assert!(problems(&report).contains(words), "{words}: {}", problems(&report));
    }
}

#[test]
fn probes_come_out_of_every_process_before_whyslow_leaves() {
    let sandbox = Sandbox::new(&["probed"]);
    let mut job = sandbox.start("./probed serve");
    sandbox.await_file("ready");
    let mut whyslow = sandbox.start(&format!("whyslow attach {} --probe tick --json report.json", job.pid()));
    wait_until("the probe is in", || is_patched(job.pid()));
    sandbox.touch("fork");
    wait_until("the job has forked", || job.stdout().ends_with('\n'));
    let child = Pid::from_raw(job.stdout().trim().parse().unwrap());
    assert!(is_patched(child));
    whyslow.signal(Signal::SIGINT);
    assert!(whyslow.finish().status.success());
    assert!(!is_patched(job.pid()) && !is_patched(child));
    sandbox.touch("stop");
    assert!(job.finish().status.success());
}

#[test]
fn time_in_probes_is_no_finding_and_is_owned_up_to() {
    let sandbox = Sandbox::alone(&["probed"]);
    Trial::new(&sandbox, "./probed hot")
        .options("--probe mix")
        .forbid(|report| report["findings"].to_string().contains("anonymous"))
        .until(|report| report["limits"].to_string().contains("probes slowed"));
}

#[test]
fn the_search_counts_a_hot_function_and_takes_its_counter_out() {
    let sandbox = Sandbox::alone(&["probed"]);
    let mut job = sandbox.start("./probed hot");
    sandbox.await_file("ready");
    let mut whyslow =
        sandbox.start(&format!("whyslow attach {} --patch --budget {AMPLE_BUDGET} --json report.json", job.pid()));
    wait_until("the calls are found to be small", || whyslow.stderr().contains("calls"));
    wait_until("the counter is out", || !is_patched(job.pid()));
    whyslow.signal(Signal::SIGINT);
    assert!(whyslow.finish().status.success());
    let report = sandbox.json("report.json");
    let finding = list(&report["findings"]).iter().find(|finding| finding["hypothesis"] == "cpu/small-calls").unwrap();
    assert_eq!(finding["focus"]["function"], "mix");
    assert!(finding["evidence"]["calls_per_s"].as_f64().unwrap() > 1e6, "{finding}");
    sandbox.touch("stop");
    assert!(job.finish().status.success());
}

#[test]
fn a_counter_soon_leaves_a_function_that_turns_hot() {
    let sandbox = Sandbox::alone(&["patched"]);
    sandbox.check("whyslow run --patch --budget 20 -- ./patched turn-hot");
}

#[test]
fn a_counter_comes_and_goes_in_a_fork_that_inherited_a_probe_of_the_same_function() {
    let sandbox = Sandbox::alone(&["patched"]);
    sandbox.check("whyslow run --patch --probe work@entry --json report.json -- ./patched fork");
    assert_eq!(problems(&sandbox.json("report.json")), "");
}

#[test]
fn a_fork_that_execs_by_a_raw_call_is_probed_late_and_the_report_says_so() {
    let sandbox = Sandbox::new(&["patched"]);
    let mut whyslow = sandbox.start("whyslow run --probe work --json report.json -- ./patched raw-exec");
    wait_until("the late start is told", || whyslow.stderr().contains("before it could be probed"));
    sandbox.touch("stop");
    assert!(whyslow.finish().status.success());
    assert!(sandbox.json("report.json")["limits"].to_string().contains("before it could be probed"));
}

#[test]
fn a_set_uid_program_keeps_its_privileges() {
    let sandbox = Sandbox::new(&["patched"]);
    let path = sandbox.path("other");
    let install =
        Command::new("install").args(["-o", "65533", "-m", "4755"]).arg(sandbox.path("patched")).arg(path).output();
    if !install.unwrap().status.success() || sandbox.check("./other whoami").stdout != "65533\n" {
        return eprintln!("skipped: no set-uid program can be made here");
    }
    for job in ["./other whoami", "env ./other whoami", "sh -c './other whoami; :'"] {
        assert_eq!(sandbox.check(&format!("whyslow run --probe work -- {job}")).stdout, "65533\n", "{job}");
    }
}

#[test]
fn a_seccomp_filter_is_never_tripped() {
    let sandbox = Sandbox::new(&["patched"]);
    let report = |ours: &str, jobs: &str| {
        sandbox.check(&format!("{ours} whyslow run --probe work --json report.json -- {jobs} ./patched whoami"));
        sandbox.json("report.json")
    };
    assert_eq!(calls(&report("./patched no-acct", "")), [("work", 1)]);
    assert!(problems(&report("./patched no-memfd", "")).contains("forbids the calls"));
    assert!(problems(&report("", "./patched no-memfd")).contains("filter of its own"));
}
