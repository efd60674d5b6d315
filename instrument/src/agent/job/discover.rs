//! Finding threads and processes through `/proc`.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{Code, HUGE_JOB, Job, LARGE_JOB, Task};
use crate::agent::Target;
use crate::agent::clock::{self, Ration};
use crate::agent::perf::Source;
use crate::agent::proc::{self, KeptFile, Stat};

pub(super) struct Discovery {
    /// The processes that inherit the job's orphans.
    reapers: Vec<u32>,
    /// whyslow's own processes, which are children of those too.
    ours: Vec<u32>,
    loadavg: KeptFile,
    last_pid: Option<u32>,
    /// A pid is handed out before its task shows in `/proc`, so each change earns two scans: two between batches, which
    /// skip idle threads, and two at their ends.
    scans_due: [u8; 2],
    /// Even tasks whose forks are recorded need looking at.
    is_thorough: bool,
    scanned_at: Duration,
    ration: Ration,
    /// Apart from that, which the forks of other jobs on the machine can use up.
    awaited_ration: Ration,
}

impl Discovery {
    pub(super) fn new(target: Target, helper: Option<u32>) -> Self {
        let own = std::process::id();
        let mut reapers = Vec::new();
        if target.launched {
            reapers
                .extend(helper.or_else(|| Some(proc::stat(target.pid, target.pid)?.parent).filter(|&pid| pid != own)));
            reapers.extend(nix::sys::prctl::get_child_subreaper().unwrap_or(false).then_some(own));
        }
        let ours = reapers.iter().flat_map(|&pid| proc::children(pid, pid)).chain(helper).collect();
        let loadavg = KeptFile::default();
        Self {
            reapers,
            ours,
            loadavg,
            last_pid: None,
            scans_due: [0; 2],
            is_thorough: false,
            scanned_at: Duration::ZERO,
            ration: Ration::new(0.003),
            awaited_ration: Ration::new(0.003),
        }
    }
}

impl Job {
    pub(crate) fn expect_unrecorded_tasks(&mut self) {
        self.discovery.is_thorough = true;
        self.discovery.scans_due = [2; 2];
    }

    /// As `discover`, but as often as is cheap, and with a look for execs in processes young enough to expect one.
    pub(crate) fn discover_between_batches(&mut self) {
        let mut ration = self.discovery.ration;
        ration.spend(|| {
            self.scan(false);
            let recently = clock::now().saturating_sub(Duration::from_millis(100));
            let young = self.tasks.values().filter(|task| task.thread.is_main() && task.found_at > recently);
            for tid in young.map(|task| task.thread.tid).chain(self.held).collect::<Vec<_>>() {
                if let Some(stat) = self.tasks.get_mut(&tid).and_then(Task::stat) {
                    self.notice_exec(tid, &stat);
                }
            }
        });
        self.discovery.ration = ration;
    }

    /// A thread that has begun to wait for a child has probably just made one.
    pub(crate) fn discover_awaited_children(&mut self, pid: u32, tid: u32) {
        if self.tasks.get(&tid).is_some_and(|task| !task.coverage.has(Source::SideBand)) {
            let mut ration = self.discovery.awaited_ration;
            ration.spend(|| self.adopt_children(pid, tid));
            self.discovery.awaited_ration = ration;
        }
    }

    fn adopt_children(&mut self, pid: u32, tid: u32) {
        for child in proc::children(pid, tid) {
            if !self.processes.contains_key(&child) && !self.discovery.ours.contains(&child) {
                self.adopt_process(child);
            }
        }
    }

    /// Finds the threads and children that no record has announced.
    pub(crate) fn discover(&mut self) {
        self.scan(true);
    }

    fn scan(&mut self, ends_batch: bool) {
        let even_idle = ends_batch && self.tasks.len() <= LARGE_JOB / 8;
        let discovery = &mut self.discovery;
        // Only a thread that has run can have created another.
        let since = discovery.scanned_at.saturating_sub(Duration::from_millis(100));
        let unrecorded =
            self.tasks.values().filter(|task| discovery.is_thorough || !task.coverage.has(Source::SideBand));
        let suspects = unrecorded.filter(|task| even_idle || task.last_active >= since);
        let suspects = suspects.filter(|task| self.tasks.len() <= HUGE_JOB || !task.is_stranger());
        let suspects: Vec<_> = suspects.map(|task| (task.thread.pid, task.thread.tid)).collect();
        if suspects.is_empty() && !self.tasks.is_empty() {
            return;
        }
        let buffer = &mut [0; 128];
        let loadavg = discovery.loadavg.read(|| "/proc/loadavg".into(), &self.descriptors, buffer).unwrap_or_default();
        let last_pid = proc::words(loadavg).last().and_then(proc::number);
        if last_pid.is_none() || last_pid != discovery.last_pid {
            (discovery.last_pid, discovery.scans_due) = (last_pid, [2; 2]);
        }
        let due = &mut discovery.scans_due[usize::from(ends_batch)];
        if *due == 0 && !self.tasks.is_empty() {
            return;
        }
        *due = due.saturating_sub(1);
        discovery.is_thorough &= !ends_batch;
        discovery.scanned_at = clock::now();

        let reapers = discovery.reapers.clone();
        for pid in suspects.iter().map(|&(pid, _)| pid).collect::<FxHashSet<_>>() {
            self.adopt_threads(pid);
        }
        let parents = suspects.into_iter().chain(reapers.iter().map(|&pid| (pid, pid)));
        parents.for_each(|(pid, tid)| self.adopt_children(pid, tid));
    }

    /// Takes in a process with its threads and descendants.
    pub(super) fn adopt_process(&mut self, pid: u32) {
        let mut queue = vec![pid];
        while let Some(pid) = queue.pop() {
            // Someone may attach to an ancestor of whyslow.
            if pid == std::process::id() {
                continue;
            }
            if !self.processes.contains_key(&pid) {
                let Some(stat) = proc::stat(pid, pid).filter(|stat| !self.is_disowned(pid, stat)) else { continue };
                self.add_process(pid, stat.parent, stat.name, Code::default());
            }
            let children = self.adopt_threads(pid).into_iter().flat_map(|tid| proc::children(pid, tid));
            queue.extend(children.filter(|child| !self.processes.contains_key(child)));
        }
    }

    /// Returns the tids that were new, but for those of a huge process, which are left unread.
    pub(super) fn adopt_threads(&mut self, pid: u32) -> Vec<u32> {
        let folder = format!("/proc/{pid}/task");
        let known = self.processes.get(&pid).map_or(0, |process| process.threads);
        let count = proc::thread_count(pid);
        if count == 0 || (known > 0 && count == known + usize::from(!self.tasks.contains_key(&pid))) {
            return Vec::new();
        }
        // The new threads may belong to a new program.
        let main = self.tasks.get_mut(&pid).and_then(Task::stat);
        if let Some(stat) = &main {
            self.notice_exec(pid, stat);
        }
        let mut tids: Vec<_> =
            proc::numbered_entries(&folder).filter(|&tid| self.thread_of(pid, tid).is_none()).collect();
        if let Some(main) = main.filter(|main| known > 0 && count > HUGE_JOB && !main.exiting) {
            // A thread is still listed for a while after the record of its exit.
            let ended: FxHashSet<_> = self.ended.iter().map(|(task, _)| task.thread.tid).collect();
            for tid in tids.drain(..).filter(|tid| !ended.contains(tid)) {
                self.add_task(pid, tid, main.name.clone(), clock::now());
            }
        }
        tids.retain(|&tid| {
            let stat = proc::stat(pid, tid).filter(|stat| !stat.exiting);
            stat.and_then(|stat| self.adopt_task(pid, tid, &stat)).is_some()
        });
        tids
    }

    fn adopt_task(&mut self, pid: u32, tid: u32, stat: &Stat) -> Option<()> {
        let (now, born, batch_start) = (clock::now(), clock::from_boot_ticks(stat.start_ticks), self.batch_start);
        let process = self.processes.get_mut(&pid)?;
        // A process that is met again has run an exec that left no record, as that of a set-uid program does.
        let is_met_again = process.threads == 0 && self.ended.iter().any(|(task, _)| task.thread.tid == tid);
        if process.threads == 0 {
            process.image = stat.image;
            if pid == tid {
                process.name.clone_from(&stat.name);
            }
        }
        let is_first_look = self.root.0 == 0;
        let task = self.add_task(pid, tid, stat.name.clone(), now)?;
        task.last_stat = Some((stat.state, stat.start_ticks));
        let sched = task.sched_stat()?;
        if born + clock::TICK < batch_start || is_met_again || is_first_look {
            task.ledger.counters = task.counters(sched, stat, true);
            if is_first_look {
                task.accounted_until = batch_start;
            }
        } else {
            // The start time is rounded to a tick, and the counters may show that it was earlier.
            task.accounted_until = born.min(now.saturating_sub(sched.run + sched.queued)).max(batch_start);
            task.has_backlog = true;
        }
        Some(())
    }

    /// Sees whether the task's process has called exec with no record of it, and if so starts its new thread.
    pub(crate) fn notice_exec(&mut self, tid: u32, stat: &Stat) -> bool {
        let Some(task) = self.tasks.get(&tid) else { return false };
        let (pid, last_known) = (task.thread.pid, task.accounted_until);
        let Some(process) = self.processes.get_mut(&pid) else { return false };
        let is_renamed = pid == tid && stat.name != process.name;
        let has_new_image = match (process.image, stat.image) {
            (Some(old), Some(new)) => old != new,
            (Some(_), None) => is_renamed,
            (None, _) => false,
        };
        if !(has_new_image || (is_renamed && self.held == Some(pid))) {
            process.image = process.image.or(stat.image);
            return false;
        }
        let name = proc::stat(pid, pid).map_or_else(|| stat.name.clone(), |leader| leader.name);
        // The instant is unknown. The new program gets all that has not been accounted for or sampled.
        let at = task.samples.last().map_or(last_known, |sample| sample.at.max(last_known));
        self.exec(pid, name, at, Code::default());
        if let Some(task) = self.tasks.get_mut(&pid) {
            task.found_at = clock::now();
            task.note_activity(task.found_at);
        }
        true
    }
}
