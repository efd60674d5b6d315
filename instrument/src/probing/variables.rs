//! Global variables, which are read from outside with no stop.

use std::sync::Arc;

use whyslow_metrics::{LogEntry, ProbeReport, ProbeSite};
use whyslow_structure::Program;

use super::family::Family;
use super::tally::{MOST_ENTRIES, blank_report};
use super::values::Column;
use crate::agent::proc;

/// In a job of more processes, the first ones are read.
const MOST_COPIES: usize = 16;

pub(super) struct Watched {
    program: Arc<Program>,
    address: u64,
    column: Column,
    report: ProbeReport,
    pub has_been_read: bool,
}

impl Watched {
    pub(super) fn new(site: ProbeSite, program: Arc<Program>, address: u64, column: Column) -> Self {
        Self { program, address, column, report: blank_report(site), has_been_read: false }
    }

    /// Each process has a copy. All are logged, and the first gives the value.
    pub(super) fn read(&mut self, family: &Family, at_s: f64) {
        let copies = family.running(&self.program).take(MOST_COPIES).filter_map(|(pid, member, bias)| {
            let (mut bytes, size) = ([0; 8], self.column.bytes.into());
            let is_whole = proc::memory(member.tid, self.address.wrapping_add(bias), &mut bytes[..size]).len() == size;
            is_whole.then_some((pid, u64::from_le_bytes(bytes)))
        });
        let copies: Vec<_> = copies.collect();
        let Some(&(_, first)) = copies.first() else { return };
        (self.has_been_read, self.report.value) = (true, Some(self.column.number(first)));
        self.report.hits += 1;
        for &(pid, bits) in &copies {
            let whose = if copies.len() > 1 { format!(" in process {pid}") } else { String::new() };
            if self.report.log.len() < MOST_ENTRIES {
                self.report.log.push(LogEntry { at_s, text: self.column.text(bits) + &whose });
            } else {
                self.report.lost_entries += 1;
            }
        }
    }

    pub(super) fn report(&mut self) -> ProbeReport {
        let blank = blank_report(self.report.site.clone());
        std::mem::replace(&mut self.report, blank)
    }
}
