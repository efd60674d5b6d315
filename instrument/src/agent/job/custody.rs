//! Which processes are this agent's to measure, where several agents share a job.

use super::Job;
use crate::agent::clock;
use crate::agent::proc::{self, Stat};

const MOST_DISOWNED: usize = 1 << 16;

impl Job {
    /// Takes in a process that descends from none of the job's.
    pub(crate) fn adopt_root(&mut self, pid: u32) {
        self.adopt_process(pid);
        self.expect_unrecorded_tasks();
    }

    /// Leaves a process and its descendants to another agent.
    pub(crate) fn disown(&mut self, pid: u32) {
        let mut queue = vec![pid];
        while let Some(pid) = queue.pop() {
            let Some(stat) = proc::stat(pid, pid) else { continue };
            self.note_disowned(pid, &stat);
            self.end_tasks_of(pid, clock::now());
            if let Some(gone) = self.processes.remove(&pid) {
                let children = self.processes.iter().filter(|(_, process)| process.parent == Some(gone.id));
                queue.extend(children.map(|(&pid, _)| pid));
            }
        }
    }

    /// Records of such a process, or of a new child of one, can still be on their way.
    pub(super) fn is_disowned(&mut self, pid: u32, stat: &Stat) -> bool {
        let is_known = |pid, stat: &Stat| self.disowned.get(&pid) == Some(&stat.start_ticks);
        let parent = self.disowned.contains_key(&stat.parent).then(|| proc::stat(stat.parent, stat.parent)).flatten();
        let is_disowned = is_known(pid, stat) || parent.is_some_and(|parent| is_known(stat.parent, &parent));
        if is_disowned {
            self.note_disowned(pid, stat);
        }
        is_disowned
    }

    fn note_disowned(&mut self, pid: u32, stat: &Stat) {
        if self.disowned.len() == MOST_DISOWNED {
            self.disowned.retain(|&pid, _| proc::thread_count(pid) > 0);
        }
        if self.disowned.len() < MOST_DISOWNED {
            self.disowned.insert(pid, stat.start_ticks);
        }
    }
}
