//! Who can end a wait at this moment.

use whyslow_metrics::{Awaited, ProcessId, ThreadId};

use super::MOST_AWAITED;
use super::call::{self, Awaiting};
use crate::agent::job::Job;

pub(super) fn awaited(job: &mut Job, (pid, tid): (u32, u32), awaiting: &Awaiting) -> Awaited {
    let thread = match *awaiting {
        Awaiting::Thread(other) => find_thread(job, pid, other, false),
        Awaiting::Owner { address, is_shared } => call::tid_at(tid, address)
            .filter(|&owner| owner != tid || is_still_waiting(job, tid))
            .and_then(|owner| find_thread(job, pid, owner, is_shared)),
        Awaiting::GilHolder => job.gil_holder(tid).and_then(|holder| find_thread(job, pid, holder, false)),
        _ => None,
    };
    if let Some(thread) = thread {
        return Awaited::Thread(thread);
    }
    let Some(own) = job.processes.get(&pid) else { return Awaited::Outside };
    let live = |pid: &u32| job.processes.get(pid).filter(|process| process.threads > 0);
    match awaiting {
        Awaiting::Outside => Awaited::Outside,
        Awaiting::Children => any_of(job.children(own.id).map(|child| child.id)),
        Awaiting::Processes(pids) => any_of(pids.iter().filter_map(live).map(|process| process.id)),
        Awaiting::Thread(_) => Awaited::Sibling,
        _ if own.threads > 1 => Awaited::Sibling,
        Awaiting::Sibling | Awaiting::GilHolder | Awaiting::Owner { is_shared: false, .. } => Awaited::Outside,
        Awaiting::Sharer | Awaiting::Owner { is_shared: true, .. } => {
            let others = job.processes.keys().filter(|&&other| other != pid).filter_map(live);
            any_of(others.filter(|other| other.name == own.name).map(|other| other.id))
        }
    }
}

fn any_of(processes: impl Iterator<Item = ProcessId>) -> Awaited {
    let processes: Vec<_> = processes.take(MOST_AWAITED).collect();
    if processes.is_empty() { Awaited::Outside } else { Awaited::Processes(processes) }
}

fn find_thread(job: &mut Job, pid: u32, tid: u32, in_any_process: bool) -> Option<ThreadId> {
    job.rouse_awaited(pid, tid);
    let elsewhere = || job.tasks.get(&tid).filter(|_| in_any_process);
    job.thread_of(pid, tid).or_else(elsewhere).map(|task| task.thread.id)
}

/// A thread that owns the lock it was seen to wait for has usually just woken and taken it.
fn is_still_waiting(job: &mut Job, tid: u32) -> bool {
    let Some(task) = job.tasks.get_mut(&tid) else { return false };
    let sched = task.sched_stat();
    sched.is_some() && task.watch.latest.as_ref().is_some_and(|latest| latest.sched == sched)
}
