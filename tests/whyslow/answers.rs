//! Programs with one known bottleneck, on each back end.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, process, thread};

use nix::unistd::Pid;
use serde_json::Value;

use crate::back_end::BackEnd;
use crate::sandbox::{Sandbox, has_ended, skip, wait_until};
use crate::trial::{AMPLE_BUDGET, Details, Trial, findings, has_finding, with_doubling};

type Expected<'a> = &'a [(&'a str, Details<'a>)];

fn has_all(report: &Value, expected: Expected) -> bool {
    expected.iter().all(|(hypothesis, details)| has_finding(report, hypothesis, details))
}

fn has_another_kind(report: &Value, expected: Expected) -> bool {
    // A loaded machine really does keep the job waiting for a processor.
    let is_true =
        |found: &Value| found == "wait/processor" || expected.iter().any(|(hypothesis, _)| found == hypothesis);
    !findings(report).all(|finding| is_true(&finding["hypothesis"]))
}

/// Runs the job on each back end, where it must give each of these findings and none of another kind.
#[track_caller]
fn check_at(budget: u32, program: &str, job: &str, expected: Expected) {
    let back_ends = BackEnd::available();
    let sandbox = Sandbox::alone(&[program, "refuse"]);
    let (set_up, job) = job.rsplit_once(';').unwrap_or(("true", job));
    sandbox.check(set_up);
    for back_end in back_ends {
        let trial = Trial::new(&sandbox, job).on(back_end).budget(budget);
        let verdict =
            trial.forbid(|report| has_another_kind(report, expected)).until(|report| has_all(report, expected));
        if back_end == BackEnd::Stops {
            let limits = verdict.report["limits"].to_string();
            assert!(limits.contains("perf"), "the refusal is not mentioned in\n{}", verdict.stderr);
        }
    }
}

#[track_caller]
fn check(program: &str, job: &str, expected: Expected) {
    check_at(AMPLE_BUDGET, program, job, expected);
}

#[test]
fn hot_function_at_the_usual_budget() {
    let details =
        [("/focus/function", "sharpen"), ("/focus/file", "hot.c"), ("/focus/stack", r#""main","render","sharpen""#)];
    check_at(2, "hot", "./hot stop", &[("cpu", &details)]);
}

#[test]
fn stripped_code() {
    check("hot", "strip -o bare hot; ./bare stop", &[("cpu", &[("/focus/function", "bare+0x")])]);
}

#[test]
fn sleep() {
    check("sleeper", "./sleeper stop", &[("wait/sleep", &[("/focus/function", "back_off")])]);
}

#[test]
fn lock() {
    let waiting = [("/focus/function", "reserve"), ("/focus/object", "stock_lock")];
    check("lock", "./lock", &[("wait/lock", &waiting), ("cpu", &[("/focus/function", "recount")])]);
}

#[test]
fn disk() {
    for back_end in BackEnd::available() {
        let sandbox = Sandbox::alone(&["disk", "refuse"]);
        let search = format!("{} whyslow run --budget {AMPLE_BUDGET} --json report.json", back_end.wrapper());
        let details = [("/focus/function", "commit_record"), ("/focus/object", "journal.log")];
        with_doubling(|scale| {
            let outcome = sandbox.check(&format!("{search} -- ./disk {}", 2 * scale));
            if outcome.stdout.trim().parse::<f64>().unwrap() < 0.3 {
                skip("/var/tmp is on no disk that makes a writer wait", true);
            } else if !has_finding(&sandbox.json("report.json"), "wait/disk", &details) {
                return Err(format!("{back_end:?}: {}", outcome.stderr));
            }
            Ok(())
        });
    }
}

#[test]
fn socket() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            while client.read_exact(&mut [0]).is_ok() {
                thread::sleep(Duration::from_millis(40));
                let _ = client.write_all(&[0]);
            }
        }
    });
    let details = [("/focus/function", "fetch_quote"), ("/focus/object", &address.to_string())];
    check("client", &format!("./client {}", address.port()), &[("wait/network", &details)]);
}

#[test]
fn paging() {
    for back_end in BackEnd::available() {
        let sandbox = Sandbox::alone(&["paging", "refuse"]);
        Trial::new(&sandbox, "./paging")
            .on(back_end)
            .until(|report| has_finding(report, "cpu/kernel/paging", &[("/focus/function", "fill_canvas")]));
    }
}

#[test]
fn allocation() {
    check("allocation", "./allocation", &[("cpu/allocation", &[("/focus/function", "replace_nodes")])]);
}

#[test]
fn phases() {
    let (first, second) = ([("/focus/function", "parse_input")], [("/focus/function", "await_licence")]);
    let expected: Expected = &[("cpu", &first), ("wait/sleep", &second)];
    for back_end in BackEnd::available() {
        let sandbox = Sandbox::alone(&["phases", "refuse"]);
        let search = format!("{} whyslow run --budget {AMPLE_BUDGET} --json report.json", back_end.wrapper());
        with_doubling(|scale| {
            let text = sandbox.check(&format!("{search} -- ./phases {}", 1.5 * f64::from(scale))).stderr;
            let report = sandbox.json("report.json");
            assert!(!has_another_kind(&report, expected), "{back_end:?}: a false finding in\n{text}");
            has_all(&report, expected).then_some(()).ok_or(format!("{back_end:?}: {text}"))
        });
    }
}

#[test]
fn child_processes() {
    check("children", "./children", &[("cpu", &[("/focus/function", "compile_unit")])]);
}

/// A cgroup that may use a quarter of a processor.
struct Quota(PathBuf);

impl Quota {
    fn create() -> Option<Self> {
        let versions =
            [("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "25000"), ("/sys/fs/cgroup", "cpu.max", "25000 100000")];
        versions.into_iter().filter(|(root, ..)| Path::new(root).join("cgroup.procs").exists()).find_map(
            |(root, file, quota)| {
                let group = Self(Path::new(root).join(format!("whyslow-test-{}", process::id())));
                fs::create_dir(&group.0).and_then(|()| fs::write(group.0.join(file), quota)).ok().map(|()| group)
            },
        )
    }

    /// Into the group itself, or into a child of it that has no quota of its own.
    fn admit(&self, pid: Pid, child: &str) {
        fs::create_dir_all(self.0.join(child)).unwrap();
        fs::write(self.0.join(child).join("cgroup.procs"), pid.to_string()).unwrap();
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        let _ = (fs::remove_dir(self.0.join("child")), fs::remove_dir(&self.0));
    }
}

#[test]
fn cpu_quota_of_the_group_or_an_ancestor() {
    for child in ["", "child"] {
        let sandbox = Sandbox::alone(&["hot", "sleeper"]);
        let Some(quota) = Quota::create() else { return skip("no cgroup with a CPU quota can be made", false) };
        let mut whyslow = sandbox.start("./sleeper admitted; whyslow run --json report.json -- ./hot stop");
        quota.admit(whyslow.pid(), child);
        sandbox.touch("admitted");
        wait_until("the quota is noticed", || whyslow.stderr().contains("quota") || has_ended(whyslow.pid()));
        sandbox.touch("stop");
        let outcome = whyslow.finish();
        assert!(has_finding(&sandbox.json("report.json"), "wait/processor/throttled", &[]), "{}", outcome.stderr);
    }
}

fn perf_events_held_by(pid: Pid) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    descriptors.filter(|entry| fs::read_link(entry.path()).is_ok_and(|to| to == *"anon_inode:[perf_event]")).count()
}

#[test]
fn a_rejected_hypothesis_has_its_events_closed_in_the_kernel() {
    if !BackEnd::available().contains(&BackEnd::Perf) {
        return;
    }
    let sandbox = Sandbox::alone(&["hot", "sleeper"]);
    let mut whyslow = sandbox.start("whyslow run -- sh -c './hot rest; exec ./sleeper stop'");
    wait_until("computing is sampled", || {
        whyslow.stderr().contains("sharpen") && perf_events_held_by(whyslow.pid()) > 0
    });
    sandbox.touch("rest");
    wait_until("every event is closed", || perf_events_held_by(whyslow.pid()) == 0);
    sandbox.touch("stop");
    assert!(whyslow.finish().status.success());
}
