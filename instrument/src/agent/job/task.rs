//! One thread of the job, from its creation or exec to its exit or next exec.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::Thread;

use super::ledger::{Counters, Ledger};
use super::remains::Glimpses;
use crate::agent::perf::Coverage;
use crate::agent::proc::{self, Allowance, Blockage, Io, KeptFile, SchedStat, Stat};
use crate::agent::raw::{Notices, Sample};
use crate::agent::waits::Watch;

const BYSTANDERS_RUN: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Files {
    schedstat: KeptFile,
    stat: KeptFile,
    status: KeptFile,
    io: KeptFile,
    syscall: KeptFile,
}

pub(crate) struct Task {
    pub thread: Arc<Thread>,
    pub ledger: Ledger,
    pub coverage: Coverage,
    pub watch: Watch,
    /// Those of the open batch.
    pub samples: Vec<Sample>,
    /// The instructions of some recent samples, which may be beside system calls that it makes.
    pub sampled_at: [u64; 8],
    /// When the agent learnt of it. Older records of its tid are already reflected in it.
    pub found_at: Duration,
    pub accounted_until: Duration,
    pub last_alive: Duration,
    pub last_active: Duration,
    /// Its state letter and start time at the last reading of `stat`.
    pub last_stat: Option<(u8, u64)>,
    /// The next reading includes time from before `accounted_until`.
    pub has_backlog: bool,
    /// This user may not look into it.
    pub is_hidden: bool,
    /// Its waits and memory may not be read. If it is not hidden, that is Yama's doing, and perf events still work.
    pub are_waits_hidden: bool,
    /// It ended by exiting, so whatever counters its tid still has are its own.
    pub has_exited: bool,
    /// How long it ran in its whole life, where the kernel said so at its exit.
    pub whole_run: Option<Duration>,
    /// It was found gone, with no record of when.
    pub is_end_guessed: bool,
    pub glimpses: Glimpses,
    files: Files,
    descriptors: Allowance,
}

impl Task {
    pub(super) fn new(thread: Thread, started: Duration, descriptors: Allowance) -> Self {
        Self {
            thread: Arc::new(thread),
            ledger: Ledger::default(),
            coverage: Coverage::default(),
            watch: Watch::default(),
            samples: Vec::new(),
            sampled_at: [0; 8],
            found_at: started,
            accounted_until: started,
            last_alive: started,
            last_active: started,
            last_stat: None,
            has_backlog: false,
            is_hidden: false,
            are_waits_hidden: false,
            has_exited: false,
            whole_run: None,
            is_end_guessed: false,
            glimpses: Glimpses::default(),
            files: Files::default(),
            descriptors,
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.ledger.last_run >= Duration::from_micros(500) || self.was_running()
    }

    /// A thread of a rank or launcher that has hardly ever run, like those that MPI keeps in each.
    pub(crate) fn is_bystander(&self) -> bool {
        let is_of_mpi = self.thread.is_launcher || !self.thread.ranks.is_empty();
        is_of_mpi && !self.thread.is_main() && !self.is_busy() && self.ledger.counters.sched.run < BYSTANDERS_RUN
    }

    /// Nothing is known of it but that it was created. A thread that has been roused has a backlog.
    pub(super) fn is_stranger(&self) -> bool {
        let is_unseen = self.last_stat.is_none() && self.samples.is_empty() && self.glimpses.running < 2;
        is_unseen && !self.has_backlog && !self.thread.is_main()
    }

    pub(crate) fn was_running(&self) -> bool {
        matches!(self.last_stat, Some((b'R', _)))
    }

    pub(crate) fn was_blocked(&self) -> bool {
        matches!(self.last_stat, Some((b'S' | b'D', _)))
    }

    pub(crate) fn was_stopped(&self) -> bool {
        matches!(self.last_stat, Some((b'T' | b't', _)))
    }

    pub(crate) fn note_activity(&mut self, at: Duration) {
        self.last_active = self.last_active.max(at);
        self.last_alive = self.last_alive.max(at);
    }

    pub(super) fn close_files(&mut self) {
        self.files = Files::default();
    }

    /// Takes a refusal to mean that the task is hidden, unless it is merely dying.
    pub(crate) fn note_refusal(&mut self, notices: &mut Notices) {
        if let Some(stat) = self.stat().filter(|stat| !stat.exiting) {
            (self.is_hidden, self.are_waits_hidden) = (true, true);
            notices.tell("hidden", || {
                format!(
                    "The code and waits of {} (pid {}) could not be seen: it is set-uid or has made itself undumpable. \
                     Run whyslow as root to see it.",
                    stat.name, self.thread.pid
                )
            });
        }
    }

    /// For a refusal of what takes the right to trace it. Yama withholds only that.
    pub(crate) fn note_untraceable(&mut self, notices: &mut Notices) {
        if std::fs::read_link(format!("/proc/{}/cwd", self.thread.tid)).is_err() {
            return self.note_refusal(notices);
        }
        self.are_waits_hidden = true;
        notices.tell("untraceable", || {
            format!(
                "The waits of {} (pid {}), and any Python frames, could not be seen, since whyslow may not trace it. \
                 `whyslow doctor` says how to lift kernel.yama.ptrace_scope.",
                self.thread.process_name, self.thread.pid
            )
        });
    }

    fn read<'a>(
        &mut self,
        name: &str,
        file: fn(&mut Files) -> &mut KeptFile,
        buffer: &'a mut [u8],
    ) -> io::Result<&'a [u8]> {
        let path = || format!("/proc/{}/task/{}/{name}", self.thread.pid, self.thread.tid);
        file(&mut self.files).read(path, &self.descriptors, buffer)
    }

    pub(crate) fn sched_stat(&mut self) -> Option<SchedStat> {
        SchedStat::parse(self.read("schedstat", |files| &mut files.schedstat, &mut [0; 96]).ok()?)
    }

    /// `None` if the thread has gone, even if another now has its tid.
    pub(crate) fn stat(&mut self) -> Option<Stat> {
        let stat = Stat::parse(self.read("stat", |files| &mut files.stat, &mut [0; 1024]).ok()?)?;
        self.last_stat.is_none_or(|(_, start)| start == stat.start_ticks).then_some(stat)
    }

    /// `None` inside if the thread is running or ready to.
    pub(crate) fn blockage(&mut self) -> io::Result<Option<Blockage>> {
        Ok(Blockage::parse(self.read("syscall", |files| &mut files.syscall, &mut [0; 256])?))
    }

    /// Or ready to.
    pub(crate) fn is_running(&mut self) -> bool {
        if self.are_waits_hidden {
            return self.stat().is_some_and(|stat| stat.state == b'R');
        }
        matches!(self.blockage(), Ok(None))
    }

    /// A thread is on a processor if it has arrived on one more often than it has left.
    pub(crate) fn is_on_processor(&mut self, sched: SchedStat) -> bool {
        let buffer = &mut [0; 4096];
        let status = self.read("status", |files| &mut files.status, buffer).unwrap_or_default();
        let departures =
            ["voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"].map(|key| proc::field(status, key));
        departures.into_iter().sum::<Option<u64>>().is_some_and(|departures| sched.switches > departures)
    }

    /// The counters. Those of input and output wait until the thread has run long enough for them to matter.
    pub(super) fn counters(&mut self, sched: SchedStat, stat: &Stat, in_full: bool) -> Counters {
        let Stat { user_ticks, system_ticks, reaped_user_ticks, reaped_system_ticks, faults, .. } = *stat;
        let Counters { mut sleeps, mut io, sched: earlier, .. } = self.ledger.counters;
        let buffer = &mut [0; 4096];
        // A thread that has neither had a processor nor left its running state has not slept.
        if sched.switches != earlier.switches || (self.was_running() && stat.state != b'R') {
            let status = self.read("status", |files| &mut files.status, buffer).unwrap_or_default();
            sleeps = proc::field(status, "voluntary_ctxt_switches:").unwrap_or(sleeps);
        }
        if in_full {
            io = self.read("io", |files| &mut files.io, buffer).ok().and_then(Io::parse).unwrap_or(io);
        }
        Counters { sched, user_ticks, system_ticks, reaped_user_ticks, reaped_system_ticks, faults, sleeps, io }
    }
}
