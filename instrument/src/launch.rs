//! Starts a job so that it cannot tell whyslow is there, and sees it to its end.
//!
//! ```text
//! whyslow ── whyslow-helper ── the job      the helper has left the session; the job has not
//!        └── whyslow-witness                tells signals for the process group from those for whyslow alone
//! ```
//!
//! The helper is the job's parent because under Yama only an ancestor may trace.

mod parent;
mod relay;
mod streams;
mod witness;

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, dup2_stdin, dup2_stdout, getpid, getsid, setpgid, tcsetpgrp};
use whyslow_tracer::Channel;
use whyslow_tracer::process::{self, Change, InheritedDescriptors};

use self::relay::Relay;
pub use self::relay::{EndRequests, allow_background_writes};
pub use self::streams::job_writes_to_terminal;
use self::witness::Witness;
use crate::Stopper;
use crate::sys::crash;
use crate::sys::signals::{self, Disposition};

/// The helper takes longer than this to end only if it is seeing an orphan through a system call.
const HELPER_PATIENCE: Duration = Duration::from_millis(100);
/// How long after the job's end whyslow may take to report, before it is taken to be stuck.
const REPORT_PATIENCE: Duration = Duration::from_secs(60);
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Whoever steers the job. It may have the terminal while the job runs, and after it has ended.
pub trait Attendant: Send + Sync {
    fn has_terminal(&self) -> bool;
    /// whyslow has had this signal, and so has the job.
    fn hear(&self, signal: Signal);
    /// While it is, whyslow is not stuck, however long ago the job ended.
    fn is_present(&self) -> bool;
    /// Lets go of the job and the terminal at once.
    fn restore(&self);
}

/// A job that is forked, and waits before its exec. Dropping it ends that process, with the command never run.
pub struct HeldJob {
    job: Job,
    gate: UnixStream,
    inherited: InheritedDescriptors,
}

impl HeldJob {
    /// Call it before starting any thread. From here on, signals sent to whyslow are passed to the job.
    /// The job is kept off a terminal that the `attendant` has. The `variables` are added to its environment.
    pub fn fork(
        command: &[OsString],
        variables: Vec<(OsString, OsString)>,
        attendant: Option<Arc<dyn Attendant>>,
    ) -> io::Result<(Self, Stopper)> {
        let command = command.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let inherited = InheritedDescriptors::find();
        relay::block_signals()?;
        // Were SIGCHLD ignored, the kernel would throw the job's status away.
        signals::set_disposition(Signal::SIGCHLD, Disposition::EndingsOnly);
        // If the helper is killed, the job becomes our child. An emulator or a sandbox may refuse; that is no obstacle.
        let _ = prctl::set_child_subreaper(true);

        let (channel, helper_channel) = Channel::pair()?;
        let (mut news, helper_news) = UnixStream::pair()?;
        let (gate, job_gate) = UnixStream::pair()?;
        let (our_gate, is_attended) = (gate.as_raw_fd(), attendant.as_ref().is_some_and(|it| it.has_terminal()));
        let helper = process::fork(move || {
            // The held job learns that whyslow has gone from the gate's closing, so it must not hold this end itself.
            process::close_in_child(our_gate);
            parent::run(&command, variables, is_attended, job_gate, helper_news, helper_channel)
        })?;
        let pid = match receive_number(&mut news)? {
            errno @ ..0 => return Err(io::Error::from_raw_os_error(-errno)),
            pid => Pid::from_raw(pid),
        };
        let (witness, witness_pid) = Witness::fork()?;
        Relay::start(pid, helper, witness, attendant.clone())?;
        let job = Job { pid, helper, witness: witness_pid, news, status: OnceLock::new(), attendant };
        Ok((Self { job, gate, inherited }, Stopper::new(helper, channel)))
    }

    pub fn pid(&self) -> u32 {
        self.job.pid.as_raw().cast_unsigned()
    }

    /// Lets the job exec, with the file `output` in place of the terminal. An error is that of the exec.
    pub fn release(mut self, output: Option<&Path>) -> io::Result<Arc<Job>> {
        // The gate closes on exec. It is also closed if the job was killed while held, which `wait` will tell.
        let _ = streams::send_output(&mut self.gate, output);
        if let Ok(errno) = receive_number(&mut self.gate) {
            return Err(io::Error::from_raw_os_error(errno));
        }
        // When the job closes a pipe, the other end must see it closed. Only stderr is kept, for the report.
        self.inherited.close();
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            let _ = (dup2_stdin(&null), dup2_stdout(&null));
        }
        Ok(Arc::new(self.job))
    }
}

/// A job that has started.
pub struct Job {
    pid: Pid,
    helper: Pid,
    witness: Pid,
    /// Brings the job's pid and then its wait status. Closing it lets the helper reap the job.
    news: UnixStream,
    status: OnceLock<Result<ExitStatus, Errno>>,
    attendant: Option<Arc<dyn Attendant>>,
}

impl Job {
    /// Starts a thread that calls `on_end` when the job has ended. If whyslow has crashed or is stuck, that thread
    /// then ends it as the job ended.
    pub fn watch(self: &Arc<Self>, on_end: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let job = Arc::clone(self);
        let watch = move || {
            crash::park_threads_that_crash();
            let Ok(status) = job.wait() else { return };
            on_end();
            // Counting sleeps leaves out any time for which whyslow is stopped.
            let mut waited = Duration::ZERO;
            while waited < REPORT_PATIENCE && !crash::has_happened() {
                thread::sleep(WATCH_INTERVAL);
                if !job.attendant.as_ref().is_some_and(|attendant| attendant.is_present()) {
                    waited += WATCH_INTERVAL;
                }
            }
            job.attendant.iter().for_each(|attendant| attendant.restore());
            job.exit_alike(status)
        };
        thread::Builder::new().name("watch".into()).spawn(watch).map(drop)
    }

    /// Waits for the job's first process to end. That stays a zombie until [`Job::exit_alike`], so its last counts can
    /// be read, and its pid is given to no other process.
    pub fn wait(&self) -> io::Result<ExitStatus> {
        Ok((*self.status.get_or_init(|| self.await_status()))?)
    }

    fn await_status(&self) -> Result<ExitStatus, Errno> {
        if let Ok(status) = receive_number(&mut &self.news) {
            return Ok(ExitStatus::from_raw(status));
        }
        // The helper was killed, and once it has gone its children are ours.
        let _ = waitpid(self.helper, None);
        loop {
            match process::peek(WaitPidFlag::empty())? {
                Some((pid, Change::Ended(status))) if pid == self.pid => return Ok(status),
                Some((orphan, _)) => _ = process::reap(orphan),
                None => {}
            }
        }
    }

    /// Call it just before whyslow ends with the job still running. The end of a session's leader hangs up the
    /// terminal's foreground, so the witness is made that instead.
    pub fn leave(&self) {
        if getsid(None) == Ok(getpid())
            && let Ok(terminal) = File::open("/dev/tty")
        {
            let _ = setpgid(self.witness, self.witness).and_then(|()| tcsetpgrp(terminal, self.witness));
        }
    }

    /// Ends whyslow with the job's status, or by the job's signal.
    pub fn exit_alike(&self, status: ExitStatus) -> ! {
        // `time` and batch systems see the job's use of resources only if each parent has collected its child.
        let _ = self.news.shutdown(std::net::Shutdown::Both);
        let deadline = Instant::now() + HELPER_PATIENCE;
        while !process::reap(self.helper) && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(200));
        }
        process::reap(self.pid);
        // In a container there may be no init to collect what we leave.
        if !process::reap(self.witness) {
            let _ = kill(self.witness, Signal::SIGKILL).and_then(|()| waitpid(self.witness, None));
        }
        if let Some(signal) = status.signal() {
            // A core of ours would replace the job's.
            let _ = prctl::set_dumpable(false);
            signals::raise_unhandled(signal);
            process::exit_now(128 + signal);
        }
        process::exit_now(status.code().unwrap_or(1))
    }
}

pub(crate) fn send_number(to: &mut impl Write, number: i32) -> io::Result<()> {
    to.write_all(&number.to_ne_bytes())
}

pub(crate) fn receive_number(from: &mut impl Read) -> io::Result<i32> {
    let mut bytes = [0; size_of::<i32>()];
    from.read_exact(&mut bytes)?;
    Ok(i32::from_ne_bytes(bytes))
}
