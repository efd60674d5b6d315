//! Following the job through perf records. They can come twice, or after `/proc` has shown the same thing.

use std::time::Duration;

use whyslow_symbols::Registers;

use super::{Code, Job, MOST_SAMPLES};
use crate::agent::events::EventSample;
use crate::agent::perf::{Record, Settings, Source};
use crate::agent::raw::SampleKind;

/// Two events on one task give two records of a fork or exec, closer in time than this.
const ECHO: Duration = Duration::from_micros(100);
/// The times that a thread ran come straight after its exit.
const LATEST_EXITS: usize = 256;

impl Job {
    pub(crate) fn add_perf_sample(
        &mut self,
        (pid, tid): (u32, u32),
        at: Duration,
        settings: Settings,
        registers: Registers,
        stack: &[u8],
    ) {
        self.rouse(pid, tid, self.batch_start);
        if !self.tasks.contains_key(&tid) {
            self.adopt_process(pid);
        }
        let Some(task) = self.tasks.get_mut(&tid) else { return };
        task.coverage.set(settings.source, true);
        let kind = match settings.source {
            Source::Faults => SampleKind::Fault,
            Source::Misses => SampleKind::Miss,
            Source::Clock | Source::SideBand => SampleKind::User,
            Source::Named(index, _) => {
                if self.held != Some(pid) && self.event_samples.len() < MOST_SAMPLES {
                    let sample = |trace| EventSample { event: index.into(), amount: settings.period as f64, trace };
                    let sample = self.running_trace(tid, at, registers, stack).map(sample);
                    self.event_samples.extend(sample);
                }
                return;
            }
        };
        if self.held != Some(pid) {
            self.add_sample(tid, at, (kind, settings.period), registers, stack);
        }
    }

    pub(crate) fn apply(&mut self, at: Duration, record: Record) {
        let is_news = |job: &Self, pid, tid| job.thread_of(pid, tid).is_none_or(|task| task.found_at + ECHO < at);
        match record {
            Record::Fork { pid, tid, parent_pid, parent_tid } => {
                self.rouse(parent_pid, parent_tid, at);
                let parent = self.tasks.get(&parent_tid);
                let (name, coverage) = parent.map(|task| (task.thread.name.clone(), task.coverage)).unwrap_or_default();
                if is_news(self, pid, tid) {
                    self.fork(at, (pid, tid), parent_pid, name);
                }
                if let Some(task) = self.tasks.get_mut(&tid) {
                    task.coverage = coverage;
                }
            }
            Record::Exec { pid, name } if is_news(self, pid, pid) || self.is_renamed(pid, &name) => {
                self.exec(pid, name.into_owned(), at, Code::empty(at));
            }
            Record::Exit { pid, tid } => self.exit(pid, tid, at),
            Record::Ran { tid, time } => {
                let mut exited = self.ended.iter_mut().rev().take(LATEST_EXITS).map(|(task, _)| task);
                if let Some(task) = exited.find(|task| task.thread.tid == tid && task.has_exited) {
                    *task.whole_run.get_or_insert_default() += time;
                }
            }
            Record::Map { pid, mapping } => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.code.add(mapping);
                }
            }
            Record::Lost { .. } => self.distrust_records(),
            Record::Exec { .. } | Record::Sample { .. } => {}
        }
    }

    /// Some records are missing, so `/proc` must say what there is.
    pub(crate) fn distrust_records(&mut self) {
        self.processes.values_mut().for_each(|process| process.code.distrust());
        self.expect_unrecorded_tasks();
    }

    fn exit(&mut self, pid: u32, tid: u32, at: Duration) {
        self.rouse(pid, tid, at);
        if let Some(task) = self.tasks.get_mut(&tid) {
            task.has_exited = true;
        }
        self.end_task(tid, at);
    }

    fn is_renamed(&self, pid: u32, name: &str) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.name != name)
    }

    fn fork(&mut self, at: Duration, (pid, tid): (u32, u32), parent_pid: u32, name: String) {
        let Some(parent) = self.processes.get(&parent_pid) else { return self.adopt_process(pid) };
        if pid == tid {
            let (process_name, code) = (parent.name.clone(), parent.code.inherited());
            if self.processes.contains_key(&pid) {
                self.end_tasks_of(pid, at);
            }
            self.add_process(pid, parent_pid, process_name, code);
        }
        self.add_task(pid, tid, name, at);
    }
}
