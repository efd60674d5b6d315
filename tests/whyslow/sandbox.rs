//! A scratch folder in which shell lines run as an ordinary user, with `whyslow` in their PATH.

use std::os::unix::fs::chown;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, geteuid, gettid};
use serde_json::Value;
use tempfile::TempDir;

const NOBODY: u32 = 65534;
const DEADLINE: Duration = Duration::from_secs(60);

/// Tests of what the search finds must not compete for processors with other tests.
static MACHINE: RwLock<()> = RwLock::new(());

pub(crate) struct Sandbox {
    folder: TempDir,
    _turn: (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>),
}

impl Sandbox {
    /// Each of `programs` is built from `tests/programs`.
    pub(crate) fn new(programs: &[&str]) -> Self {
        let turn = MACHINE.read().unwrap_or_else(PoisonError::into_inner);
        Self { _turn: (Some(turn), None), folder: furnish(programs) }
    }

    /// No other test runs while this one lives and, where we are root, its processes go before the machine's others.
    pub(crate) fn alone(programs: &[&str]) -> Self {
        let turn = MACHINE.write().unwrap_or_else(PoisonError::into_inner);
        let _ = Command::new("renice").args(["-n", "-15", "-p", &gettid().to_string()]).output();
        Self { _turn: (None, Some(turn)), folder: furnish(programs) }
    }

    /// For a moment's work in a test that may have its turn already.
    pub(crate) fn out_of_turn(programs: &[&str]) -> Self {
        Self { _turn: (None, None), folder: furnish(programs) }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub(crate) fn run_files(&self) -> Vec<String> {
        let names = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.contains(".whyslow")).collect()
    }

    pub(crate) fn await_file(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.path(name).exists());
    }

    pub(crate) fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-c", line]).current_dir(&self.folder).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display())).env("HOME", self.folder.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// The line gets a process group of its own. Its last command takes over the shell's pid.
    pub(crate) fn start(&self, line: &str) -> Process {
        Process::spawn(self.command(line).process_group(0))
    }

    pub(crate) fn run(&self, line: &str) -> Outcome {
        self.start(line).finish()
    }

    /// Runs a line that must succeed.
    #[track_caller]
    pub(crate) fn check(&self, line: &str) -> Outcome {
        let outcome = self.run(line);
        assert!(outcome.status.success(), "{line}: {outcome:?}");
        outcome
    }
}

fn furnish(programs: &[&str]) -> TempDir {
    // /tmp may be in memory, where nothing waits for a disk.
    let folder = tempfile::Builder::new().prefix("whyslow-test-").tempdir_in("/var/tmp").unwrap();
    let succeed =
        |command: &mut Command| assert!(command.current_dir(&folder).status().unwrap().success(), "{command:?}");
    // The build folder may be closed to the user. A file that this process wrote could not be run until every
    // child forked meanwhile had let go of it, so another process does the copying.
    let install = r#"mkdir bin && { ln "$0" bin/whyslow 2>/dev/null || cp "$0" bin/whyslow; }"#;
    succeed(Command::new("sh").args(["-c", install, env!("CARGO_BIN_EXE_whyslow")]));
    for program in programs {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/programs/{program}.c"));
        succeed(Command::new("cc").args(["-O2", "-g", "-pthread", "-o", program]).arg(source));
    }
    if geteuid().is_root() {
        chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    folder
}

/// Dropping it kills its process group.
pub(crate) struct Process {
    child: Child,
    streams: TempDir,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let streams = tempfile::tempdir().unwrap();
        let create = |name| fs::File::create(streams.path().join(name)).unwrap();
        Self { child: command.stdout(create("out")).stderr(create("err")).spawn().unwrap(), streams }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub(crate) fn stdout(&self) -> String {
        self.stream("out")
    }

    pub(crate) fn stderr(&self) -> String {
        self.stream("err")
    }

    fn stream(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.streams.path().join(name)).unwrap()).into_owned()
    }

    pub(crate) fn finish(&mut self) -> Outcome {
        wait_until("the process ends", || self.child.try_wait().unwrap().is_some());
        Outcome { status: self.child.wait().unwrap(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

impl Outcome {
    pub(crate) fn signal(&self) -> Option<Signal> {
        Signal::try_from(self.status.signal()?).ok()
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A field of `/proc/PID/status`. Empty once the process has gone.
pub(crate) fn status_of(pid: Pid, field: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t")).unwrap_or_default().to_owned()
}

pub(crate) fn has_ended(pid: Pid) -> bool {
    matches!(status_of(pid, "State").chars().next(), None | Some('Z'))
}

pub(crate) fn is_stopped(pid: Pid) -> bool {
    status_of(pid, "State").starts_with('T')
}

/// Waits for the parent to have a child of this name.
pub(crate) fn child_named(parent: Pid, name: &str) -> Pid {
    let find = || {
        let pids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.map(Pid::from_raw)
            .find(|&pid| status_of(pid, "PPid") == parent.to_string() && status_of(pid, "Name") == name)
    };
    wait_until(&format!("{name} has started"), || find().is_some());
    find().unwrap()
}

/// The helper and the job of a `whyslow run`.
pub(crate) fn helper_and_job(whyslow: &Process, job: &str) -> (Pid, Pid) {
    let helper = child_named(whyslow.pid(), "whyslow-helper");
    (helper, child_named(helper, job))
}

/// For a test that this machine cannot run. In CI only missing hardware is an excuse.
pub(crate) fn skip(reason: &str, is_hardware: bool) {
    assert!(is_hardware || env::var("CI").as_deref() != Ok("true"), "cannot be skipped in CI: {reason}");
    // Past the harness's capture, which would hide it.
    let test = thread::current().name().unwrap_or_default().to_owned();
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{test} is skipped: {reason}\n").as_bytes());
}
