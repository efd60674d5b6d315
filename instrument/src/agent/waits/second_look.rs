//! Finding out which waits last, in threads whose waits are brief as a rule.

use std::time::Duration;

use whyslow_metrics::ThreadId;

use super::Glance;
use crate::agent::job::Job;

/// The second look comes after this many of a thread's usual waits, and no sooner than a preempted thread can answer.
const USUAL_WAITS: u32 = 3;
const SHORTEST_PAUSE: Duration = Duration::from_micros(40);

/// It follows the glances at once, and at only half of the moments: it leaves no brief wait for a stack to be read from.
pub(crate) fn look_again(job: &mut Job, glances: &[(ThreadId, u32, Glance)]) {
    if fastrand::bool() {
        return;
    }
    let first_look = |(_, tid, glance): &(ThreadId, u32, Glance)| {
        let Glance::Blocked(blockage) = *glance else { return None };
        let task = job.tasks.get_mut(tid)?;
        Some((task.watch.brief_mean_wait?, *tid, blockage, task.sched_stat()?))
    };
    let waiting = Vec::from_iter(glances.iter().filter_map(first_look));
    let Some(usual) = waiting.iter().map(|(mean, ..)| *mean).max() else { return };
    // A wait cannot end while whyslow has the processor of the thread that is waited for.
    std::thread::sleep((usual * USUAL_WAITS).max(SHORTEST_PAUSE));
    for (_, tid, blockage, sched) in waiting {
        let Some(task) = job.tasks.get_mut(&tid) else { continue };
        task.watch.has_lasted = Some(task.sched_stat() == Some(sched) && task.blockage().ok() == Some(Some(blockage)));
    }
}
