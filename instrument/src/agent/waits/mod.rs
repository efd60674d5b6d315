//! What a blocked thread waits for, seen from outside and with no stop.

mod awaited;
mod call;
mod descriptor;
mod holders;
mod second_look;
mod sockets;

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{Object, Wait};
use whyslow_symbols::Registers;

use awaited::awaited;
pub(super) use call::Call;
use call::{Awaiting, Cause};
use descriptor::Descriptors;
pub(super) use second_look::look_again;

use super::job::Job;
use super::proc::{self, Blockage, SchedStat};
use super::raw::{Episode, Notices, Seen, WaitTarget};

const MOST_AWAITED: usize = 64;
const MOST_HAUNTS: usize = 16;

/// What is remembered of one thread's waits.
#[derive(Default)]
pub(super) struct Watch {
    latest: Option<Latest>,
    /// The latest wait of each kind with a stack at each recent stack pointer and instruction, oldest first.
    haunts: Vec<((u64, u64), Arc<Episode>)>,
    /// What the moments of the open batch that found it blocked stand for.
    pub time_seen_blocked: Duration,
    /// That of the last batch.
    pub brief_mean_wait: Option<Duration>,
    /// What a second look found of the wait that is about to be examined.
    has_lasted: Option<bool>,
}

struct Latest {
    blockage: Blockage,
    /// The wait goes on for as long as these stay the same. Absent once it is known to be over.
    sched: Option<SchedStat>,
    episode: Arc<Episode>,
    awaiting: Awaiting,
    /// When the cause was last worked out.
    judged_at: Duration,
}

impl Watch {
    /// Confirms the latest wait if the thread has not run since, and with it the sightings that took that on trust.
    pub(super) fn check_assumptions(&mut self, sched: SchedStat, at: Duration) -> bool {
        let Some(latest) = &mut self.latest else { return false };
        latest.sched = latest.sched.filter(|known| *known == sched);
        latest.sched.inspect(|_| latest.episode.confirm(at)).is_some()
    }

    /// The longer a wait has lasted, the less often it is looked at, and far less if the thread `is_minor`.
    pub(super) fn needs_look(&self, at: Duration, is_minor: bool) -> bool {
        let Some(Latest { episode, sched: Some(_), .. }) = &self.latest else { return true };
        let age = episode.last_seen().saturating_sub(episode.first_seen);
        let pause = if is_minor { age * 4 } else { (age / 8).min(Duration::from_millis(50)) };
        at >= episode.last_seen() + pause
    }
}

/// The first and quickest part of looking at a thread, done for all of them before anything slow.
pub(super) enum Glance {
    Running,
    Blocked(Blockage),
    /// Its latest wait is taken to go on, subject to [`Watch::check_assumptions`].
    Assumed,
    Unknown,
    Gone,
}

pub(super) fn glance(job: &mut Job, tid: u32, at: Duration, notices: &mut Notices) -> Glance {
    let Some(task) = job.tasks.get_mut(&tid) else { return Glance::Gone };
    if task.are_waits_hidden {
        // Anyone may read the state letter.
        return match task.stat() {
            Some(stat) if stat.state == b'R' => Glance::Running,
            Some(_) => Glance::Unknown,
            None => Glance::Gone,
        };
    }
    match task.blockage() {
        Ok(Some(blockage)) if blockage.sp == 0 || task.was_stopped() => Glance::Unknown,
        Ok(Some(blockage)) => Glance::Blocked(blockage),
        Ok(None) => {
            task.note_activity(at);
            task.watch.latest.iter_mut().for_each(|latest| latest.sched = None);
            Glance::Running
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            task.note_untraceable(notices);
            Glance::Unknown
        }
        Err(_) => Glance::Gone,
    }
}

pub(super) struct Waits {
    descriptors: Descriptors,
    stack: Vec<u8>,
}

impl Waits {
    pub(super) fn new() -> Self {
        Self { descriptors: Descriptors::new(), stack: vec![0; super::job::MOST_STACK_BYTES] }
    }

    /// The file, pipe or socket of a system call whose first argument is a descriptor.
    pub(super) fn object_of(&mut self, job: &Job, tid: u32, number: i64, first: u64) -> Option<Arc<Object>> {
        let Call::Transfer { fd } = super::arch::call(number, [first, 0, 0, 0, 0, 0]) else { return None };
        match self.descriptors.cause(job, (job.tasks.get(&tid)?.thread.pid, tid), &[fd])?.target {
            WaitTarget::Object(object) => object,
            WaitTarget::Futex { .. } => None,
        }
    }

    /// Completes a glance. `period` is the time that the moment stands for.
    pub(super) fn look(
        &mut self,
        job: &mut Job,
        tid: u32,
        glance: &Glance,
        at: Duration,
        period: Duration,
    ) -> Option<Seen> {
        match *glance {
            Glance::Running => return Some(Seen::Running),
            Glance::Unknown => return Some(Seen::Unknown),
            Glance::Gone => return job.lose(tid, at),
            Glance::Assumed => {}
            Glance::Blocked(blockage) => {
                if self.examine(job, tid, blockage, at).is_none() {
                    return job.tasks.contains_key(&tid).then_some(Seen::Unknown);
                }
            }
        }
        job.tasks.get_mut(&tid)?.watch.time_seen_blocked += period;
        let task = job.tasks.get(&tid)?;
        let latest = task.watch.latest.as_ref()?;
        let (episode, awaiting, pid) = (latest.episode.clone(), latest.awaiting.clone(), task.thread.pid);
        Some(Seen::Waiting(episode, awaited(job, (pid, tid), &awaiting)))
    }

    /// Brings the thread's latest wait up to date.
    fn examine(&mut self, job: &mut Job, tid: u32, blockage: Blockage, at: Duration) -> Option<()> {
        let task = job.tasks.get_mut(&tid)?;
        let (has_lasted, sched) = (task.watch.has_lasted.take(), task.sched_stat()?);
        let is_as_before = task.watch.latest.as_ref().is_some_and(|latest| latest.blockage == blockage);
        if is_as_before && task.watch.check_assumptions(sched, at) {
            task.last_alive = at;
            return self.reconsider(job, tid, at);
        }
        task.note_activity(at);
        if blockage.call.is_none() && task.stat()?.state != b'D' {
            return None;
        }
        let stack = proc::memory(tid, blockage.sp, &mut self.stack[..job.tracer.stack_bytes]);
        let script = job.script(tid);
        let task = job.tasks.get_mut(&tid)?;
        let is_intact = task.blockage().ok()? == Some(blockage);
        // Dropping a wait that ended under our eyes would favour long waits over short ones.
        let place = (blockage.sp, blockage.ip);
        let here = task.watch.haunts.iter().filter(|(known, _)| !is_intact && *known == place);
        let earlier = Vec::from_iter(here.map(|(_, episode)| episode.clone()));
        let pid = task.thread.pid;
        let registers = Registers { ip: blockage.ip, sp: blockage.sp, bp: None };
        let trace = if is_intact { job.trace(tid, registers, stack, script) } else { None };
        let clue = trace.as_ref().or_else(|| earlier.last()?.trace.as_ref());
        let Cause { wait, target, awaiting } = call::cause(job, (pid, tid), blockage.call, clue, &mut self.descriptors);
        // Two callers can make the same call at the same depth, such as on a socket and on a pipe.
        let trace = trace.or_else(|| earlier.iter().find(|episode| episode.wait == wait)?.trace.clone());
        if matches!(awaiting, Awaiting::Children) {
            job.discover_awaited_children(pid, tid);
        }
        let episode = Episode { has_lasted, ..Episode::new(trace, wait, target, at..=at) };
        let latest =
            Latest { blockage, sched: is_intact.then_some(sched), episode: Arc::new(episode), awaiting, judged_at: at };
        let watch = &mut job.tasks.get_mut(&tid)?.watch;
        if latest.episode.trace.is_some() {
            watch.haunts.retain(|(known, episode)| (*known, episode.wait) != (place, wait));
            watch.haunts.drain(..usize::from(watch.haunts.len() == MOST_HAUNTS));
            watch.haunts.push((place, latest.episode.clone()));
        }
        watch.latest = Some(latest);
        Some(())
    }

    /// Works out a long wait's cause again each time its age doubles. Its peers may have come, gone or been hidden.
    fn reconsider(&mut self, job: &mut Job, tid: u32, at: Duration) -> Option<()> {
        let task = job.tasks.get(&tid)?;
        let Latest { blockage, episode, judged_at, .. } = task.watch.latest.as_ref()?;
        let pause =
            judged_at.saturating_sub(episode.first_seen).clamp(Duration::from_millis(20), Duration::from_secs(2));
        if at > *judged_at + pause {
            let (pid, call, trace, first_seen) =
                (task.thread.pid, blockage.call, episode.trace.clone(), episode.first_seen);
            let Cause { wait, target, awaiting } =
                call::cause(job, (pid, tid), call, trace.as_ref(), &mut self.descriptors);
            let episode = Episode::new(trace, wait, target, first_seen..=at);
            let latest = job.tasks.get_mut(&tid)?.watch.latest.as_mut()?;
            (latest.episode, latest.awaiting, latest.judged_at) = (Arc::new(episode), awaiting, at);
        }
        Some(())
    }
}

/// Whether a wait is on something that only the names of the code can tell apart.
pub(super) fn is_vague(wait: Wait) -> bool {
    matches!(wait, Wait::Condition | Wait::Lock | Wait::Unknown)
}
