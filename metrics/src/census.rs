//! Counts a job's processes and threads as they appear.

use std::collections::BTreeSet;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{Batch, ProcessId, ThreadId};

/// How many processes and threads a batch is the first to have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Newcomers {
    pub processes: u64,
    pub threads: u64,
}

impl AddAssign for Newcomers {
    fn add_assign(&mut self, other: Self) {
        self.processes = self.processes.saturating_add(other.processes);
        self.threads = self.threads.saturating_add(other.threads);
    }
}

#[derive(Default)]
pub struct Census {
    /// A collector's ids only grow, so the newest tells a thread that is new from one that was dormant.
    newest: Option<(ThreadId, ProcessId)>,
}

impl Census {
    /// It must see each batch of one stream, in order.
    pub fn count(&mut self, batch: &Batch) -> Newcomers {
        if let Some(counted) = batch.newcomers {
            return counted;
        }
        let before = self.newest;
        let (mut processes, mut threads) = (BTreeSet::new(), 0);
        for thread in batch.threads.iter().map(|report| &report.thread) {
            processes.extend(before.is_none_or(|(_, newest)| thread.process > newest).then_some(thread.process));
            // An exec starts a new main thread, which the user would not count.
            threads += u64::from(before.is_none_or(|(newest, _)| thread.id > newest) && !thread.is_main());
            let (id, process) = self.newest.unwrap_or((thread.id, thread.process));
            self.newest = Some((id.max(thread.id), process.max(thread.process)));
        }
        Newcomers { processes: processes.len() as u64, threads: threads + processes.len() as u64 }
    }
}
