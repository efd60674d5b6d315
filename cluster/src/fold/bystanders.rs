//! Bounds the threads that belong to no rank: on hundreds of hosts, each with its daemons.

use whyslow_metrics::{Limit, ProcessId, Thread, ThreadReport};

use super::member::{common_host, is_working};
use super::seats::{NO_UNIT, Seat, is_made_up};
use super::sum::Sum;

const MOST_SINGLE_THREADS: usize = 64;
const MOST_LAUNCHER_THREADS: usize = 8;
const MOST_NAMES: usize = 8;
const OTHERS: &str = "other processes";

/// Keeps the root's threads and those that may matter, and sums up the rest by command name. Gives the sums.
pub(super) fn thin_out(reports: &mut Vec<ThreadReport>, root: Option<ProcessId>, limits: &mut Vec<Limit>) -> Vec<Sum> {
    let mut surplus: Vec<ThreadReport> = reports.extract_if(.., |report| is_made_up(&report.thread)).collect();
    reports.sort_by_cached_key(|report| {
        let thread = &report.thread;
        let is_root = Some(thread.process) == root && thread.is_main();
        (!is_root, thread.is_launcher, thread.is_launcher || !is_working(report), thread.id)
    });
    let others = reports.iter().filter(|report| !report.thread.is_launcher).count();
    surplus.extend(reports.drain((others + MOST_LAUNCHER_THREADS).min(MOST_SINGLE_THREADS).min(reports.len())..));
    if surplus.iter().any(|report| !report.thread.is_launcher && is_working(report)) {
        let sentence = "Beside the ranks there were too many threads to follow singly, so some are counted together by \
                        command name, and who waited for them is unknown.";
        limits.push(Limit { topic: "bystanders".into(), sentence: sentence.into() });
    }
    let mut sums = Vec::<Sum>::new();
    for report in surplus {
        let thread = &report.thread;
        let find = |name: &str| {
            sums.iter().position(|sum| sum.thread.process_name == name && sum.thread.is_launcher == thread.is_launcher)
        };
        let fits = sums.len() < MOST_NAMES || find(&thread.process_name).is_some();
        let name = if fits { thread.process_name.as_str() } else { OTHERS };
        let index = find(name).unwrap_or(sums.len());
        if index == sums.len() {
            let (process, id) = Seat::of_program(index as u8).ids(NO_UNIT);
            let (process_name, name) = (name.to_owned(), name.to_owned());
            sums.push(Sum::new(Thread { id, process, parent: None, process_name, name, ..Thread::clone(thread) }));
        }
        sums[index].thread.host = common_host([sums[index].thread.host, thread.host]);
        sums[index].add(report);
    }
    sums
}
