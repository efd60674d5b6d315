//! The sites that are wanted, and what their patches in all processes add up to.

mod coverage;
mod following;
mod placing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{self, Receiver, Sender};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use whyslow_probe::{Action, Helper, Log, Place, ProbeId, Process, Totals};
use whyslow_structure::{Program, Routine};

use self::coverage::Coverage;
pub(super) use self::following::Halt;
use super::Trampolines;
use crate::agent::clock;
use crate::sys::ticks;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SiteId(u64);

/// One place in one file, in every process that loads it.
struct Site {
    program: Arc<Program>,
    function: u64,
    place: Place,
    action: Action,
    is_wanted: bool,
    has_been_in: bool,
    copies: Vec<Placed>,
    /// What the copies that are gone had gathered.
    past: Totals,
    unread: Log,
    /// Its hits when it was last armed.
    armed_at: Option<u64>,
    failure: Option<String>,
    untimed: Option<String>,
}

#[derive(Clone, Copy)]
struct Placed {
    lineage: u64,
    bias: u64,
    probe: ProbeId,
}

/// A process that has been patched, and its forks, which share its counters.
struct Lineage {
    process: Process,
    gates: Vec<whyslow_probe::Event>,
    /// No process was found to belong to it at the last look.
    seems_extinct: bool,
}

#[derive(Default)]
pub(super) struct Bill {
    pub pauses: Duration,
    pub first_reading: Duration,
}

pub(super) struct Patches {
    /// The error is why there is none, as a clause.
    helper: Result<Helper, String>,
    helper_pid: Option<u32>,
    sites: BTreeMap<SiteId, Site>,
    lineages: BTreeMap<u64, Lineage>,
    coverage: BTreeMap<u32, Coverage>,
    last_id: u64,
    /// The files whose code has been analysed.
    analysed: BTreeSet<String>,
    is_following: bool,
    awaited_exec: Option<u32>,
    bell: (Sender<()>, Receiver<()>),
    shortfall: Option<String>,
    bill: Bill,
    trampolines: Trampolines,
    origin: Duration,
    /// Both clocks at one instant.
    first_tick: (u64, Duration),
}

impl Patches {
    pub(super) fn new(
        helper: Result<Helper, String>,
        helper_pid: Option<u32>,
        origin: Duration,
        trampolines: Trampolines,
    ) -> Self {
        Self {
            helper,
            helper_pid,
            sites: BTreeMap::new(),
            lineages: BTreeMap::new(),
            coverage: BTreeMap::new(),
            last_id: 0,
            analysed: BTreeSet::new(),
            is_following: false,
            awaited_exec: None,
            bell: channel::bounded(1),
            shortfall: None,
            bill: Bill::default(),
            trampolines,
            origin,
            first_tick: (ticks::read(), clock::now()),
        }
    }

    /// It goes in at the next reconciliation.
    pub(super) fn add(&mut self, program: &Arc<Program>, routine: &Routine, place: Place, action: Action) -> SiteId {
        self.last_id += 1;
        let site = Site {
            program: program.clone(),
            function: routine.range.start,
            place,
            action,
            is_wanted: true,
            has_been_in: false,
            copies: Vec::new(),
            past: Totals::default(),
            unread: Log::default(),
            armed_at: None,
            failure: None,
            untimed: None,
        };
        *self.sites.entry(SiteId(self.last_id)).insert_entry(site).key()
    }

    /// It comes out at the next reconciliation, and can be read until it is forgotten.
    pub(super) fn retire(&mut self, id: SiteId) {
        self.sites.entry(id).and_modify(|site| site.is_wanted = false);
    }

    /// One that would not come out is kept for another try.
    pub(super) fn forget(&mut self, id: SiteId) {
        if self.sites.get(&id).is_some_and(|site| site.copies.is_empty()) {
            self.sites.remove(&id);
        }
    }

    pub(super) fn arm(&mut self, id: SiteId) {
        let hits = self.totals(id).hits;
        self.sites.entry(id).and_modify(|site| site.armed_at = Some(hits));
        self.copies(id).for_each(|(process, probe)| process.arm(probe));
    }

    pub(super) fn has_been_in(&self, id: SiteId) -> bool {
        self.sites.get(&id).is_some_and(|site| site.has_been_in)
    }

    pub(super) fn failure(&self, id: SiteId) -> Option<String> {
        self.sites.get(&id)?.failure.clone()
    }

    pub(super) fn untimed(&self, id: SiteId) -> Option<&str> {
        self.sites.get(&id)?.untimed.as_deref()
    }

    pub(super) fn totals(&self, id: SiteId) -> Totals {
        let mut totals = self.sites.get(&id).map(|site| site.past.clone()).unwrap_or_default();
        self.copies(id).for_each(|(process, probe)| add_totals(&mut totals, &process.read(probe)));
        totals
    }

    /// What is new since the last call, oldest first.
    pub(super) fn log(&mut self, id: SiteId) -> Log {
        let Some(site) = self.sites.get_mut(&id) else { return Log::default() };
        let mut log = std::mem::take(&mut site.unread);
        for copy in &site.copies {
            self.lineages.entry(copy.lineage).and_modify(|lineage| add_log(&mut log, lineage.process.log(copy.probe)));
        }
        log.entries.sort_by_key(|entry| entry.ticks);
        log
    }

    fn copies(&self, id: SiteId) -> impl Iterator<Item = (&Process, ProbeId)> {
        let copies = self.sites.get(&id).into_iter().flat_map(|site| &site.copies);
        copies.filter_map(|copy| Some((&self.lineages.get(&copy.lineage)?.process, copy.probe)))
    }

    pub(super) fn tick_s(&self) -> f64 {
        let (first, at) = self.first_tick;
        clock::now().saturating_sub(at).as_secs_f64() / ticks::read().saturating_sub(first).max(1) as f64
    }

    /// From the start of the search.
    pub(super) fn time_s(&self, ticks: u64) -> f64 {
        let (first, at) = self.first_tick;
        at.saturating_sub(self.origin).as_secs_f64() + ticks.saturating_sub(first) as f64 * self.tick_s()
    }

    /// Does work that is done once for each file, which the budget does not count.
    pub(super) fn read_first<T>(&mut self, read: impl FnOnce() -> T) -> T {
        let before = clock::thread_cpu_time();
        let result = read();
        self.bill.first_reading += clock::thread_cpu_time().saturating_sub(before);
        result
    }

    pub(super) fn helper_time(&self) -> Duration {
        let read = |pid: u32| clock_getcpuclockid(Pid::from_raw(pid.cast_signed())).and_then(clock_gettime).ok();
        self.helper_pid.and_then(read).map(Duration::from).unwrap_or_default()
    }

    pub(super) fn take_bill(&mut self) -> Bill {
        std::mem::take(&mut self.bill)
    }

    /// A sentence on why every count may fall short.
    pub(super) fn take_shortfall(&mut self) -> Option<String> {
        self.shortfall.take()
    }
}

impl Site {
    /// Keeps what these copies gathered, and lets go of them.
    fn harvest(&mut self, process: &mut Process, is_over: impl Fn(&Placed) -> bool) {
        for copy in self.copies.extract_if(.., |copy| is_over(copy)) {
            add_totals(&mut self.past, &process.read(copy.probe));
            add_log(&mut self.unread, process.log(copy.probe));
        }
    }
}

/// The job can write to its counters, so they may hold anything.
fn add_totals(sum: &mut Totals, part: &Totals) {
    sum.hits = sum.hits.saturating_add(part.hits);
    let (sum, part) = (&mut sum.timing, &part.timing);
    if part.calls > 0 {
        sum.min = if sum.calls == 0 { part.min } else { sum.min.min(part.min) };
        sum.max = sum.max.max(part.max);
        sum.calls = sum.calls.saturating_add(part.calls);
        sum.sum = sum.sum.saturating_add(part.sum);
        sum.squares = sum.squares.saturating_add(part.squares);
        sum.histogram.iter_mut().zip(part.histogram).for_each(|(sum, part)| *sum = sum.saturating_add(part));
    }
}

fn add_log(log: &mut Log, more: Log) {
    log.entries.extend(more.entries);
    log.lost = log.lost.saturating_add(more.lost);
}
