//! The probing thread: its loop, and who pays for its work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, select};
use whyslow_metrics::{Measurement, Request};
use whyslow_probe::Helper;

use super::counting::Counting;
use super::family::Family;
use super::patches::{Bill, Halt, Patches};
use super::trampolines::Trampolines;
use super::users::Users;
use super::{News, Order};
use crate::Selection;
use crate::agent::clock::{self, Ration};
use crate::agent::{Excused, Target, proc};

/// Between looks for processes and code that came unannounced.
const SCAN_PERIOD: Duration = Duration::from_millis(100);
const SCAN_SHARE: f64 = 0.02;
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub(crate) struct Setting {
    pub target: Target,
    /// The error is why no code can be patched, as a clause.
    pub helper: Result<Helper, String>,
    pub helper_pid: Option<u32>,
    pub selection: Option<Arc<Selection>>,
    /// The instant at which the search started.
    pub origin: Duration,
    pub excused: Arc<Excused>,
    pub trampolines: Trampolines,
}

pub(super) struct Worker {
    family: Family,
    patches: Patches,
    users: Users,
    counting: Counting,
    news: News,
    excused: Arc<Excused>,
    next_scan: Duration,
    scans: Ration,
}

impl Worker {
    pub(super) fn new(
        Setting { target, helper, helper_pid, selection, origin, excused, trampolines }: Setting,
    ) -> Self {
        let reaper = proc::stat(target.pid, target.pid).map(|stat| stat.parent).filter(|_| target.launched);
        Self {
            family: Family::new(target.pid, reaper.filter(|&reaper| reaper != std::process::id())),
            patches: Patches::new(helper, helper_pid, origin, trampolines),
            users: Users::new(selection, origin),
            counting: Counting::new(),
            news: News::default(),
            excused,
            next_scan: Duration::MAX,
            scans: Ration::new(SCAN_SHARE),
        }
    }

    pub(super) fn run(mut self, orders: &Receiver<Order>, outbox: &Sender<News>) {
        let bell = self.patches.bell();
        loop {
            let wake_at = self.next_scan.min(self.users.due()).min(self.counting.due());
            select! {
                recv(orders) -> order => match order {
                    Ok(Order::Request(request, is_held, _in_force)) => self.obey(&request, is_held),
                    Ok(Order::Adopt(pid)) => _ = self.family.members.entry(pid).or_default(),
                    Ok(Order::Report) => self.report(outbox),
                    Ok(Order::Finish) | Err(_) => break,
                },
                recv(bell) -> _ => self.for_user(Self::answer_bell),
                default(wake_at.saturating_sub(clock::now()).min(LONGEST_SLEEP)) => {}
            }
            self.do_what_is_due();
        }
        self.for_search(|worker| worker.counting.close(&worker.family, &mut worker.patches, &mut worker.news));
        self.for_user(|worker| {
            worker.news.limits.extend(worker.patches.end());
            worker.pass_on_shortfall();
            worker.users.want(&BTreeMap::new(), &worker.family, &mut worker.patches);
        });
        self.report(outbox);
    }

    fn obey(&mut self, request: &Request, is_held: bool) {
        self.counting.want(&request.counted, request.rates.get(&Measurement::CallCounts).copied().unwrap_or(0.0));
        if self.users.is_empty() && request.probes.is_empty() {
            return;
        }
        self.for_user(|worker| {
            let has_new = worker.users.want(&request.probes, &worker.family, &mut worker.patches);
            if worker.users.needs_patches() {
                worker.patches.start_following();
            }
            if is_held {
                worker.family.pass_over_until_exec();
                worker.patches.catch_exec(worker.family.root);
            } else if has_new {
                worker.family.refresh();
                worker.put_in();
            }
        });
        self.next_scan =
            if self.users.is_empty() { Duration::MAX } else { self.next_scan.min(clock::now() + SCAN_PERIOD) };
    }

    fn put_in(&mut self) {
        self.users.search(&self.family, &mut self.patches);
        self.patches.reconcile(&self.family);
    }

    fn answer_bell(&mut self) {
        self.patches.launch().into_iter().for_each(|halt| self.attend(halt));
        for arrival in self.patches.arrivals() {
            self.patches.admit(arrival).into_iter().for_each(|halt| self.attend(halt));
        }
    }

    fn attend(&mut self, halt: Halt) {
        self.family.refresh_member(halt.pid);
        self.users.search(&self.family, &mut self.patches);
        self.patches.attend(halt, &self.family);
    }

    fn do_what_is_due(&mut self) {
        if clock::now() >= self.counting.due() {
            self.for_search(|worker| worker.counting.step(&mut worker.family, &mut worker.patches, &mut worker.news));
        }
        if clock::now() >= self.next_scan {
            self.for_user(Self::scan);
            self.next_scan = clock::now() + SCAN_PERIOD;
        }
        if clock::now() >= self.users.due() {
            self.for_user(|worker| worker.users.fire(&worker.family, &mut worker.patches));
        }
    }

    fn scan(&mut self) {
        if self.scans.spend(|| self.family.refresh()).is_none() {
            return;
        }
        self.patches.prune(&self.family);
        self.users.search(&self.family, &mut self.patches);
        let late = self.patches.reconcile(&self.family);
        self.users.note_late_start(&late);
        if self.family.is_full() {
            self.users.note_shortfall("The job has too many processes or files to follow, so counts may fall short.");
        }
    }

    fn pass_on_shortfall(&mut self) {
        self.patches.take_shortfall().into_iter().for_each(|sentence| self.users.note_shortfall(&sentence));
    }

    fn report(&mut self, outbox: &Sender<News>) {
        self.for_user(|worker| {
            worker.pass_on_shortfall();
            worker.users.report(&worker.family, &mut worker.patches, &mut worker.news);
        });
        let _ = outbox.send(std::mem::take(&mut self.news));
    }

    fn for_user(&mut self, work: impl FnOnce(&mut Self)) {
        Arc::clone(&self.excused).during(|| {
            let spent = self.timed(work);
            self.patches.take_bill();
            spent
        });
    }

    /// Batches count the processor time of whyslow and its helper by themselves.
    fn for_search(&mut self, work: impl FnOnce(&mut Self)) {
        Arc::clone(&self.excused).during(|| {
            let inside = self.news.cost;
            let spent = self.timed(work);
            let Bill { pauses, first_reading } = self.patches.take_bill();
            self.news.cost += pauses;
            self.counting.spend(spent.saturating_sub(first_reading) + (self.news.cost - inside));
            first_reading
        });
    }

    /// The processor time of this thread and the helper.
    fn timed(&mut self, work: impl FnOnce(&mut Self)) -> Duration {
        let before = clock::thread_cpu_time() + self.patches.helper_time();
        work(self);
        (clock::thread_cpu_time() + self.patches.helper_time()).saturating_sub(before)
    }
}
