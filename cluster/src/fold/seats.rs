//! Tells which thread of one rank corresponds to which of another: the k-th thread of the n-th process of that name.

use rustc_hash::FxHashMap;
use whyslow_metrics::{ProcessId, Thread, ThreadId, ThreadReport};

use super::member::Member;

/// Marks the ids that folding makes up. The rest of such an id is its unit, program and seat, a byte each.
const MADE_UP: u64 = 1 << 63;
/// The last program and the last seat take all that do not fit.
const LAST: u8 = u8::MAX;
/// What is left of the job once the ranks are taken out.
pub(super) const NO_UNIT: usize = 255;

#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    program: u8,
    thread: u8,
}

impl Seat {
    pub(super) fn of_program(program: u8) -> Self {
        Self { program, thread: 0 }
    }

    pub(super) fn ids(self, unit: usize) -> (ProcessId, ThreadId) {
        let process = MADE_UP | (unit as u64) << 16 | u64::from(self.program) << 8;
        (ProcessId(process), ThreadId(process | u64::from(self.thread)))
    }
}

pub(super) fn is_made_up(thread: &Thread) -> bool {
    thread.id.0 & MADE_UP != 0
}

struct Process {
    name: String,
    program: u8,
    /// By seat. The first is the main thread's. A dormant thread keeps its seat, so that the others stay in theirs.
    threads: Vec<Option<ThreadId>>,
}

#[derive(Default)]
pub(super) struct Seats {
    /// The command name of each program. A name comes again for each process that a rank has of it at once.
    programs: Vec<String>,
    processes: FxHashMap<ProcessId, Process>,
}

impl Seats {
    /// For each member, the seat of each of its reports.
    pub(super) fn assign(&mut self, members: &[Member]) -> Vec<Vec<Seat>> {
        let mut earlier = std::mem::take(&mut self.processes);
        members.iter().map(|member| self.seat_member(member, &mut earlier)).collect()
    }

    fn seat_member(&mut self, member: &Member, earlier: &mut FxHashMap<ProcessId, Process>) -> Vec<Seat> {
        let mut taken = Vec::new();
        // After an exec the newest thread has the name.
        for thread in member.reports.iter().rev().map(|report| &report.thread) {
            if let Some(process) = earlier.remove(&thread.process).filter(|known| known.name == thread.process_name) {
                taken.push(process.program);
                self.processes.insert(thread.process, process);
            }
        }
        let seats = member.reports.iter().map(|report| self.seat(&report.thread, &mut taken)).collect();
        for ThreadReport { thread, .. } in member.reports.iter().filter(|report| report.ended) {
            if let Some(process) = self.processes.get_mut(&thread.process) {
                process.threads.iter_mut().for_each(|seated| _ = seated.take_if(|id| *id == thread.id));
            }
        }
        seats
    }

    fn seat(&mut self, thread: &Thread, taken: &mut Vec<u8>) -> Seat {
        let name = &thread.process_name;
        if self.processes.get(&thread.process).is_none_or(|process| process.name != *name) {
            let program = self.free_program(name, taken);
            taken.push(program);
            self.processes.insert(thread.process, Process { name: name.clone(), program, threads: vec![None] });
        }
        let seat = |process: &mut Process| Seat { program: process.program, thread: process.seat(thread) };
        self.processes.get_mut(&thread.process).map_or(Seat::of_program(LAST), seat)
    }

    fn free_program(&mut self, name: &str, taken: &[u8]) -> u8 {
        let mut known = (0..LAST).zip(&self.programs);
        match known.find(|(program, known)| *known == name && !taken.contains(program)) {
            Some((program, _)) => program,
            None if self.programs.len() == usize::from(LAST) => LAST,
            None => {
                self.programs.push(name.to_owned());
                (self.programs.len() - 1) as u8
            }
        }
    }
}

impl Process {
    fn seat(&mut self, thread: &Thread) -> u8 {
        if is_made_up(thread) {
            return thread.id.0 as u8;
        }
        if thread.is_main() {
            return 0;
        }
        let find = |wanted| self.threads.iter().skip(1).position(|seated| *seated == wanted).map(|index| index + 1);
        let seat = find(Some(thread.id)).or_else(|| find(None)).unwrap_or(self.threads.len());
        if seat < usize::from(LAST) {
            self.threads.resize(self.threads.len().max(seat + 1), None);
            self.threads[seat] = Some(thread.id);
        }
        seat as u8
    }
}
