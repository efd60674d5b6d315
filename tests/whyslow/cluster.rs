//! `--agents` and `whyslow agent`: on loopback, and with mpirun over two network namespaces as hosts.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;
use whyslow_consultant::HostState;
use whyslow_store::{Follower, Run};

use crate::mpi_jobs::Mpi;
use crate::sandbox::{Process, Sandbox, has_ended, skip, status_of, wait_until};
use crate::trial::{AMPLE_BUDGET, Trial, has_finding, with_doubling};

const ON_LOOPBACK: &str = "whyslow run -o run --json report.json --agents F --listen 127.0.0.1";
const AGENT: &str = "whyslow agent --agents F --";
const UNTIL_STOPPED: &str = "sh -c 'echo $$ >pid; touch started; until [ -e stop ]; do sleep 0.02; done; touch done'";

fn json(run: &Run) -> Value {
    serde_json::from_str(&whyslow_report::json(run)).unwrap()
}

/// A follower, unlike a reader, makes whyslow save often.
#[track_caller]
fn follow_until(sandbox: &Sandbox, whyslow: &Process, what: &str, holds: impl Fn(&Run) -> bool) {
    let mut follower = None::<Follower>;
    wait_until(what, || {
        assert!(!has_ended(whyslow.pid()), "{}", whyslow.stderr());
        std::thread::sleep(std::time::Duration::from_millis(50));
        let saved = match &mut follower {
            Some(follower) => follower.reload().ok().flatten(),
            None => Follower::open(&sandbox.path("run")).ok().map(|(opened, run)| (follower = Some(opened), run).1),
        };
        saved.is_some_and(|run| holds(&run))
    });
}

/// The collectors that share this process's network namespace, and were started for this sandbox.
fn collectors(sandbox: &Sandbox, beside: &str) -> Vec<Pid> {
    let link = |pid: &str, name: &str| fs::read_link(format!("/proc/{pid}/{name}")).ok();
    let is_ours = |pid: &Pid| {
        status_of(*pid, "Name") == "whyslow-collect"
            && link(&pid.to_string(), "exe") == Some(sandbox.path("bin/whyslow"))
            && link(&pid.to_string(), "ns/net") == link(beside, "ns/net")
    };
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.map(Pid::from_raw).filter(is_ours).collect()
}

/// Rank 0 and the front end are on the host "near". Rank 1 is on "far", and is late with every message.
struct TwoHosts {
    whyslow: Process,
    sandbox: Sandbox,
}

impl TwoHosts {
    fn start(options: &str) -> Option<Self> {
        let sandbox = Mpi::OpenMpi.is_available().then(|| Sandbox::alone(&[]))?;
        let Some((mut command, wrapper)) = namespaces(&sandbox) else {
            skip("network namespaces cannot be made", false);
            return None;
        };
        Mpi::OpenMpi.build(&sandbox, "ranks.c", "");
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/two_hosts.sh");
        fs::copy(script, sandbox.path("two_hosts.sh")).unwrap();
        let network = "--mca btl tcp,self --mca btl_tcp_if_include 10.77.0.0/24 --mca oob_tcp_if_include 10.77.0.0/24";
        let line = format!(
            "whyslow run --budget {AMPLE_BUDGET} {options} -o run --json report.json --agents F --listen 10.77.1.1 -- \
             {} -H 10.77.0.1,10.77.0.2 --bind-to none --mca plm_rsh_agent $PWD/remote-shell --mca pml ob1 {network} \
             {AGENT} ./ranks sender",
            Mpi::OpenMpi.launcher(2)
        );
        let whyslow = Process::spawn(command.args(["bash", "two_hosts.sh", wrapper, &line]).process_group(0));
        Some(Self { whyslow, sandbox })
    }

    #[track_caller]
    fn await_that(&self, what: &str, holds: impl Fn(&Run) -> bool) {
        follow_until(&self.sandbox, &self.whyslow, what, holds);
    }

    /// Runs the job until the late rank is blamed, lets `disturb` act, and gives the run once the job has ended well.
    #[track_caller]
    fn blame_survives(disturb: impl Fn(&Self)) -> Option<Run> {
        // The last samples can take back a finding that was only just borne out.
        with_doubling(|scale| {
            let Some(mut hosts) = Self::start("") else { return Ok(None) };
            hosts.await_that("the late rank is blamed", |run| {
                is_blamed(run) && run.view.summary.elapsed_s > 2.0 * f64::from(scale)
            });
            disturb(&hosts);
            hosts.sandbox.touch("stop");
            let outcome = hosts.whyslow.finish();
            assert!(outcome.status.success() && !hosts.sandbox.path("F").exists(), "{outcome:?}");
            let run = whyslow_store::load(hosts.sandbox.path("run")).unwrap();
            assert!(!has_finding(&json(&run), "mpi/late-sender", &[("/cause/rank", "0")]), "{}", outcome.stderr);
            if is_blamed(&run) { Ok(Some(run)) } else { Err(outcome.stderr) }
        })
    }

    fn await_loss(&self) {
        self.await_that("the far host is missed", |run| state_of_far(run) == Some(HostState::Silent));
    }
}

/// A command that runs its arguments in new namespaces, and the words that drop its privileges again.
fn namespaces(sandbox: &Sandbox) -> Option<(Command, &'static str)> {
    let unshare = |as_root: bool| {
        let user = if as_root { "" } else { "--user --map-current-user --keep-caps" };
        let mut command = sandbox.command(&format!(r#"exec unshare {user} --net --uts "$0" "$@""#));
        if as_root {
            command.uid(0).gid(0);
        }
        command
    };
    let trial = ["sh", "-c", "PATH=$PATH:/usr/sbin:/sbin; ip link add name near type veth peer name far"];
    let works = |as_root| unshare(as_root).args(trial).output().is_ok_and(|output| output.status.success());
    if geteuid().is_root() && works(true) {
        return Some((unshare(true), "setpriv --reuid=65534 --regid=65534 --clear-groups"));
    }
    works(false).then(|| (unshare(false), "setpriv --inh-caps=-all --ambient-caps=-all"))
}

fn is_blamed(run: &Run) -> bool {
    let focus = [("/focus/function", "fetch_row"), ("/focus/rank", "0"), ("/focus/host", "near")];
    let cause = [("/cause/function", "assemble"), ("/cause/rank", "1"), ("/cause/host", "far")];
    has_finding(&json(run), "mpi/late-sender", &[focus, cause].concat())
}

fn state_of_far(run: &Run) -> Option<HostState> {
    run.view.summary.hosts.iter().find(|host| host.name == "far").map(|host| host.state)
}

#[track_caller]
fn assert_far_is_missing(run: &Run) {
    let limits = &run.view.limits;
    assert!(limits.iter().any(|limit| limit.starts_with("Host far (rank 1) is missing from ")), "{limits:?}");
}

#[test]
fn the_late_rank_on_the_other_host_is_blamed() {
    let Some(run) = TwoHosts::blame_survives(|_| {}) else { return };
    assert_eq!(state_of_far(&run), Some(HostState::Finished), "{:?}", run.view.limits);
    // These hosts have one clock, so the true offset is known.
    let clocks: Vec<_> = run.view.summary.hosts.iter().filter_map(|host| host.clock).collect();
    assert!(clocks.len() == 2 && clocks.iter().all(|it| it.offset_s.abs() < it.error_s + 0.1), "{clocks:?}");
    // Rank 0 descends from the front end, whose own agent must leave it to the collector.
    let ranks = run.view.lanes.iter().filter(|lane| !lane.ranks.is_empty());
    assert!(ranks.clone().count() >= 2 && ranks.clone().all(|lane| lane.host.0 > 0), "{:?}", run.view.lanes);
}

#[test]
fn messages_are_paired_across_hosts() {
    let Some(mut hosts) = TwoHosts::start("--messages") else { return };
    let timing = |run: &Run| run.view.messages.as_ref()?.total.timing;
    hosts.await_that("messages are paired", |run| timing(run).is_some_and(|timing| timing.pairs > 100));
    hosts.sandbox.touch("stop");
    assert!(hosts.whyslow.finish().status.success());
    let messages = whyslow_store::load(hosts.sandbox.path("run")).unwrap().view.messages.unwrap();
    assert_eq!(messages.sent.bytes, 4096 * messages.sent.messages);
    assert!(messages.timeline.iter().all(|message| (message.from, message.to, message.bytes) == (1, 0, 4096)));
}

#[test]
fn a_probe_reaches_ranks_behind_agents_on_each_mpi() {
    for mpi in Mpi::available() {
        let sandbox = Sandbox::alone(&[]);
        mpi.build(&sandbox, "ranks.c", "");
        let job = format!("{} {AGENT} ./ranks sender", mpi.launcher(2));
        let trial = Trial::new(&sandbox, &job).options("--agents F --listen 127.0.0.1 --probe assemble");
        trial.until(|report| {
            report["probes"][0]["calls"].as_u64() > Some(100)
                && has_finding(report, "mpi/late-sender", &[("/cause/rank", "1")])
        });
    }
}

#[test]
fn with_the_link_cut_the_ranks_run_on_and_the_report_says_what_is_missing() {
    let cut = |hosts: &TwoHosts| {
        hosts.sandbox.touch("cut");
        hosts.await_loss();
    };
    TwoHosts::blame_survives(cut).iter().for_each(assert_far_is_missing);
}

#[test]
fn with_a_collector_killed_the_ranks_run_on_and_the_report_says_what_is_missing() {
    let kill_collector = |hosts: &TwoHosts| {
        let [collector] = collectors(&hosts.sandbox, hosts.sandbox.read("far.pid").trim())[..] else { panic!() };
        kill(collector, Signal::SIGKILL).unwrap();
        hosts.await_loss();
    };
    TwoHosts::blame_survives(kill_collector).iter().for_each(assert_far_is_missing);
}

#[test]
fn with_the_front_end_killed_the_collector_goes_and_ranks_still_run() {
    let sandbox = Sandbox::new(&[]);
    let whyslow = sandbox.start(&format!("{ON_LOOPBACK} -- sh -c \"\\$0 \\\"\\$@\\\"; true\" {AGENT} {UNTIL_STOPPED}"));
    sandbox.await_file("started");
    assert_eq!(collectors(&sandbox, "self").len(), 1, "{}", whyslow.stderr());
    whyslow.signal(Signal::SIGKILL);
    wait_until("the collector has gone", || collectors(&sandbox, "self").is_empty());
    sandbox.touch("stop");
    sandbox.await_file("done");

    let late = sandbox.run(&format!("{AGENT} sh -c 'exit 7'"));
    assert!(late.status.code() == Some(7) && late.stderr.lines().count() == 1, "{late:?}");
    assert!(late.stderr.contains("cannot reach the front end at 127.0.0.1:"), "{late:?}");
    sandbox.check(&format!("rm run; {ON_LOOPBACK} -- true"));
}

#[test]
fn a_rank_runs_whatever_is_wrong_with_the_file() {
    let sandbox = Sandbox::new(&[]);
    for set_up in ["true", "echo node1 >F", "rm F; mkfifo F"] {
        let outcome = sandbox.run(&format!("{set_up}; {AGENT} sh -c 'echo ran; exit 7'"));
        assert_eq!((outcome.status.code(), &*outcome.stdout, outcome.stderr.lines().count()), (Some(7), "ran\n", 1));
    }
    assert_eq!(sandbox.run(&format!("{AGENT} no-such-program")).status.code(), Some(127));
    let refused = sandbox.run(&format!("rm F; echo node1 >F; {ON_LOOPBACK} -- touch started"));
    assert!(refused.status.code() == Some(125) && refused.stderr.contains("name another"), "{refused:?}");
    assert!(sandbox.read("F") == "node1\n" && !sandbox.path("started").exists() && !sandbox.path("run").exists());
}

#[test]
fn a_rank_keeps_all_that_its_launcher_gave_it() {
    let sandbox = Sandbox::new(&[]);
    // The pipe to `cat` ends only if the collector does not hold it, and the first rank keeps the collector alive.
    let script = format!(
        r#"trap '' PIPE USR1
        show() {{ echo in | ( echo $BASHPID >expected; exec "$@" sh -c '[ $$ = $(cat expected) ] && cat && env | grep -v ^_= &&
            ls /proc/$$/fd && grep SigBlk /proc/self/status && kill -PIPE $$ && kill -USR1 $$ && echo kept >&5' 5>&1 ) | cat; }}
        show env >alone; show {AGENT} >behind"#
    );
    fs::write(sandbox.path("script"), script).unwrap();
    let outcome = sandbox.check(&format!("{ON_LOOPBACK} -- bash script"));
    assert!(sandbox.read("alone").ends_with("kept\n") && !outcome.stderr.contains("no agent"), "{outcome:?}");
    assert_eq!(sandbox.read("behind"), sandbox.read("alone"));
}

#[test]
fn ranks_share_a_collector_and_those_with_no_agent_are_named() {
    let sandbox = Sandbox::new(&["hot"]);
    let ranks = format!("for rank in 0 2; do PMI_SIZE=4 PMI_RANK=$rank {AGENT} ./hot stop & done; wait");
    let mut whyslow = sandbox.start(&format!("{ON_LOOPBACK} --budget {AMPLE_BUDGET} -- sh -c '{ranks}'"));
    follow_until(&sandbox, &whyslow, "both ranks are seen", |run| {
        [0, 2].iter().all(|&rank| run.view.lanes.iter().any(|lane| lane.ranks.contains(rank)))
    });
    sandbox.touch("stop");
    let outcome = whyslow.finish();
    let view = whyslow_store::load(sandbox.path("run")).unwrap().view;
    let served: Vec<_> = view.summary.hosts.iter().map(|host| host.ranks.to_string()).collect();
    assert_eq!(served, ["", "0, 2"], "{outcome:?}");
    assert!(view.limits.iter().any(|limit| limit.contains("no agent for ranks 1, 3 of 4")), "{outcome:?}");
    wait_until("the collector has gone", || collectors(&sandbox, "self").is_empty());
}

#[test]
fn a_stranger_is_refused_and_the_secret_stays_in_the_file() {
    let sandbox = Sandbox::new(&[]);
    let mut whyslow = sandbox.start(&format!("{ON_LOOPBACK} -- {UNTIL_STOPPED}"));
    sandbox.await_file("started");
    assert_eq!(fs::metadata(sandbox.path("F")).unwrap().permissions().mode() & 0o777, 0o600);
    let ticket = sandbox.json("F");
    let mut stranger = TcpStream::connect(ticket["addresses"][0].as_str().unwrap()).unwrap();
    stranger.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let mut reply = Vec::new();
    let _ = stranger.read_to_end(&mut reply);
    const TLS_ALERT: u8 = 21;
    assert_eq!(reply.first(), Some(&TLS_ALERT));
    let environment = fs::read_to_string(format!("/proc/{}/environ", sandbox.read("pid").trim())).unwrap();
    assert!(!environment.contains(ticket["credentials"]["key"].as_str().unwrap()));
    sandbox.touch("stop");
    let outcome = whyslow.finish();
    assert!(outcome.status.success() && !sandbox.path("F").exists(), "{outcome:?}");
    assert!(sandbox.json("report.json")["limits"].to_string().contains("No agent joined"), "{outcome:?}");
}

#[test]
fn nothing_listens_without_the_flag() {
    for (line, expected) in [("whyslow run", 0), (ON_LOOPBACK, 1)] {
        let sandbox = Sandbox::new(&[]);
        let whyslow = sandbox.start(&format!("{line} -- {UNTIL_STOPPED}"));
        sandbox.await_file("started");
        let read = |table| fs::read_to_string(format!("/proc/{}/net/{table}", whyslow.pid())).unwrap_or_default();
        let tables = ["tcp", "tcp6", "udp", "udp6"].map(read).concat();
        let sockets: Vec<_> =
            tables.lines().filter_map(|row| Some(format!("socket:[{}]", row.split_whitespace().nth(9)?))).collect();
        let open = fs::read_dir(format!("/proc/{}/fd", whyslow.pid())).unwrap().flatten();
        let open = open.filter_map(|entry| fs::read_link(entry.path()).ok());
        assert_eq!(open.filter(|target| sockets.contains(&target.display().to_string())).count(), expected, "{line}");
    }
}
