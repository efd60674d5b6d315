//! An agent on a real process, as an ordinary user.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Gid, Pid, Uid, setgid, setuid};
use tempfile::TempDir;
use whyslow_instrument::{Agent, Target, survey};
use whyslow_metrics::{Batch, HostId, Measurement, Request, Stack};

const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(60);

/// The tests count this process's descriptors, so they take turns.
static TURN: Mutex<()> = Mutex::new(());

pub(crate) struct Rig {
    pub agent: Agent,
    pub folder: TempDir,
    job: Child,
    _turn: MutexGuard<'static, ()>,
}

pub(crate) fn take_turn() -> MutexGuard<'static, ()> {
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    if Uid::effective().is_root() {
        setgid(Gid::from_raw(NOBODY)).unwrap();
        setuid(Uid::from_raw(NOBODY)).unwrap();
        nix::sys::prctl::set_dumpable(true).unwrap();
    }
    turn
}

/// Says why a test is skipped where perf events are refused. In CI they must work.
pub(crate) fn lacks_perf() -> bool {
    let _turn = take_turn();
    let Err(reason) = survey().perf else { return false };
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    eprintln!("skipped: {reason}");
    true
}

impl Rig {
    /// Attaches to `job.c` in the given mode, and lets it go once the measurements are on.
    pub(crate) fn start(mode: &str, measurements: &[Measurement]) -> Self {
        let turn = take_turn();
        let folder = TempDir::new_in("/tmp").unwrap();
        fs::write(folder.path().join("job.c"), include_str!("job.c")).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-O1", "-pthread", "job.c", "-o", "job"]).current_dir(&folder).env("TMPDIR", folder.path());
        assert!(compiler.status().expect("the tests need a C compiler").success());
        fs::hard_link(folder.path().join("job"), folder.path().join("renamed")).unwrap();
        let mut command = Command::new(folder.path().join("job"));
        let job = command.arg(mode).current_dir(&folder).stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        let agent = Agent::start(Target { pid: job.id(), launched: false }, None, Default::default()).unwrap();
        let mut rig = Self { agent, folder, job, _turn: turn };
        rig.measure(measurements);
        rig.nudge();
        rig
    }

    pub(crate) fn nudge(&mut self) {
        self.job.stdin.as_ref().unwrap().write_all(b".").unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        killpg(Pid::from_raw(self.job.id().cast_signed()), signal).unwrap();
    }

    /// Returns once a batch shows that exactly these are on.
    pub(crate) fn measure(&self, measurements: &[Measurement]) {
        self.measure_at(measurements, 500.0);
    }

    pub(crate) fn measure_at(&self, measurements: &[Measurement], rate: f64) {
        let rates = measurements.iter().map(|&measurement| (measurement, rate)).collect();
        self.agent.request(Request {
            host: HostId(0),
            interval: Duration::from_millis(30),
            rates,
            ..Request::default()
        });
        self.until("the request is in force", |batch| batch.rates.keys().eq(measurements).then_some(()));
    }

    pub(crate) fn until<T>(&self, what: &str, mut find: impl FnMut(&Batch) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        let mut last = None;
        while let Ok(batch) = self.agent.batches().recv_deadline(deadline) {
            if let Some(found) = find(&batch) {
                return found;
            }
            last = Some(batch.threads);
        }
        panic!("no batch shows that {what}; the last has {last:#?}");
    }

    pub(crate) fn batches(&self, count: usize) -> Vec<Batch> {
        (0..count).map(|_| self.until("time passes", |batch| Some(batch.clone()))).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        self.job.wait().unwrap();
        self.agent.finish();
        self.agent.batches().iter().for_each(drop);
    }
}

pub(crate) fn passes_through(stack: Option<&std::sync::Arc<Stack>>, function: &str) -> bool {
    stack.is_some_and(|stack| stack.frames().iter().any(|frame| frame.function.name == function))
}

pub(crate) fn perf_descriptors() -> usize {
    let links = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    links.filter(|link| link.as_os_str() == "anon_inode:[perf_event]").count()
}
