//! The search's counters: in for a window, and out again, within an allowance.

use std::sync::Arc;
use std::time::Duration;

use whyslow_metrics::{CallCount, CountingWindow, Function};
use whyslow_probe::{Action, Place};

use super::News;
use super::family::Family;
use super::patches::{Patches, SiteId};
use super::tally::COUNT_COST_S;
use super::timeouts::Timeouts;
use crate::agent::clock;

/// What may be spent ahead of the allowance at the start, and saved up afterwards.
const LOAN_S: f64 = 25e-3;
/// What the hits of one window may cost. A few windows must fit in the loan, with their pauses.
const WINDOW_COST_S: f64 = 1.5e-3;
const LONGEST_WINDOW: Duration = Duration::from_millis(300);
const SHORTEST_LOOK: Duration = Duration::from_millis(1);
/// A function that turns hot keeps its counter for no longer than this.
const LONGEST_LOOK: Duration = Duration::from_millis(8);
/// Windows are up to this far apart, at random, so that they do not fall in step with the job.
const LONGEST_GAP_MS: u64 = 200;

struct Counter {
    function: Arc<Function>,
    /// Clones and overloads share a name.
    sites: Vec<SiteId>,
}

struct Window {
    counters: Vec<Counter>,
    /// When the job was running again with the counters in, and what they showed then.
    opened: Duration,
    first_counts: Vec<u64>,
    next_look: Duration,
}

pub(super) struct Counting {
    wanted: Vec<Arc<Function>>,
    refused: Vec<Arc<Function>>,
    /// In seconds a second.
    allowance: f64,
    balance_s: f64,
    credited_at: Duration,
    next_window: Duration,
    window: Option<Window>,
    /// A hot function would cut a cold one's window short, so each has windows of its own once it is known.
    hot: Vec<Arc<Function>>,
    is_hot_turn: bool,
    timeouts: Timeouts,
}

impl Counting {
    pub(super) fn new() -> Self {
        let (wanted, refused, hot, timeouts) = Default::default();
        let (credited_at, next_window) = (clock::now(), Duration::ZERO);
        let (allowance, balance_s) = (0.0, LOAN_S);
        Self {
            wanted,
            refused,
            allowance,
            balance_s,
            credited_at,
            next_window,
            window: None,
            hot,
            is_hot_turn: false,
            timeouts,
        }
    }

    /// `rate` is in milliseconds a second.
    pub(super) fn want(&mut self, functions: &[Arc<Function>], rate: f64) {
        self.spend(Duration::ZERO);
        self.allowance = rate.max(0.0) / 1e3;
        self.refused.retain(|function| functions.contains(function));
        self.hot.retain(|function| functions.contains(function));
        self.wanted = functions.iter().filter(|function| !self.refused.contains(function)).cloned().collect();
    }

    pub(super) fn spend(&mut self, cost: Duration) {
        let elapsed = clock::now().saturating_sub(self.credited_at);
        self.credited_at += elapsed;
        self.balance_s = (self.balance_s + elapsed.as_secs_f64() * self.allowance).min(LOAN_S) - cost.as_secs_f64();
    }

    pub(super) fn due(&self) -> Duration {
        match &self.window {
            Some(window) => window.next_look,
            None if self.wanted.is_empty() || self.allowance == 0.0 => Duration::MAX,
            None => {
                let debt = clock::seconds((WINDOW_COST_S - self.balance_s) / self.allowance);
                self.next_window.max(self.credited_at + debt)
            }
        }
    }

    pub(super) fn step(&mut self, family: &mut Family, patches: &mut Patches, news: &mut News) {
        let Some(window) = &mut self.window else { return self.open(family, patches, news) };
        let (now, calls) = (clock::now(), window.counts(patches).sum::<u64>());
        let age = now - window.opened;
        window.next_look = now + (age / 4).clamp(SHORTEST_LOOK, LONGEST_LOOK);
        if calls as f64 * *COUNT_COST_S >= WINDOW_COST_S || age >= LONGEST_WINDOW || self.wanted.is_empty() {
            self.close(family, patches, news);
        }
    }

    fn open(&mut self, family: &mut Family, patches: &mut Patches, news: &mut News) {
        family.refresh();
        patches.prune(family);
        let (hot, rest): (Vec<_>, Vec<_>) = self.wanted.iter().cloned().partition(|wanted| self.hot.contains(wanted));
        self.is_hot_turn = rest.is_empty() || (!hot.is_empty() && !self.is_hot_turn);
        let mut counters = Vec::new();
        for function in if self.is_hot_turn { hot } else { rest } {
            match sites(&function, family, patches) {
                Ok(sites) if sites.is_empty() => {}
                Ok(sites) => counters.push(Counter { function, sites }),
                Err(reason) => self.refuse(function, reason, news),
            }
        }
        self.timeouts.before_pauses(clock::now(), family.timeouts_at_stake());
        patches.reconcile(family);
        let opened = clock::now();
        let first_counts = counters.iter().map(|counter| counter.hits(patches)).collect();
        let is_counting = |counter: &Counter| counter.sites.iter().any(|&site| patches.has_been_in(site));
        let is_useless = !counters.iter().any(is_counting);
        self.window = Some(Window { counters, opened, first_counts, next_look: opened + SHORTEST_LOOK });
        if is_useless {
            self.close(family, patches, news);
        }
    }

    pub(super) fn close(&mut self, family: &Family, patches: &mut Patches, news: &mut News) {
        let Some(window) = self.window.take() else { return };
        let counts: Vec<_> = window.counts(patches).collect();
        let age = clock::now() - window.opened;
        // Threads pay for their hits side by side.
        let threads = family.busy_threads().max(1) as f64;
        let delay = clock::seconds(counts.iter().sum::<u64>() as f64 * *COUNT_COST_S / threads);
        let length = age.saturating_sub(delay).max(age / 4);
        for (counter, calls) in window.counters.iter().zip(counts) {
            let function = counter.function.clone();
            if let Some(reason) = counter.sites.iter().find_map(|&site| patches.failure(site)) {
                self.refuse(function, reason, news);
            } else if counter.sites.iter().any(|&site| patches.has_been_in(site)) {
                self.hot.retain(|hot| *hot != function);
                let is_hot =
                    calls as f64 / age.as_secs_f64() * *COUNT_COST_S * LONGEST_WINDOW.as_secs_f64() > WINDOW_COST_S;
                self.hot.extend(is_hot.then(|| function.clone()));
                news.call_counts.push(CallCount { function, window: Ok(CountingWindow { calls, length }) });
            }
        }
        let sites: Vec<_> = window.counters.iter().flat_map(|counter| counter.sites.iter().copied()).collect();
        sites.iter().for_each(|&site| patches.retire(site));
        patches.reconcile(family);
        let hits: u64 = window.counters.iter().map(|counter| counter.hits(patches)).sum();
        news.cost += clock::seconds(hits as f64 * *COUNT_COST_S);
        sites.into_iter().for_each(|site| patches.forget(site));
        let (now, gap) = (clock::now(), Duration::from_millis(fastrand::u64(..LONGEST_GAP_MS)));
        self.next_window = now + self.timeouts.after_pauses(now) + gap;
    }

    fn refuse(&mut self, function: Arc<Function>, reason: String, news: &mut News) {
        self.wanted.retain(|wanted| *wanted != function);
        self.refused.push(function.clone());
        news.call_counts.push(CallCount { function, window: Err(reason) });
    }
}

impl Counter {
    fn hits(&self, patches: &Patches) -> u64 {
        self.sites.iter().map(|&site| patches.totals(site).hits).fold(0, u64::saturating_add)
    }
}

impl Window {
    fn counts(&self, patches: &Patches) -> impl Iterator<Item = u64> {
        let counters = self.counters.iter().zip(&self.first_counts);
        counters.map(|(counter, &first)| counter.hits(patches).saturating_sub(first))
    }
}

/// None if no process has its file loaded just now.
fn sites(function: &Function, family: &Family, patches: &mut Patches) -> Result<Vec<SiteId>, String> {
    let mut sites = Vec::new();
    let programs = family.programs.iter().filter(|program| program.module().path() == function.module);
    for program in programs.filter(|program| family.running(program).next().is_some()) {
        let routines = patches.read_first(|| program.functions().iter());
        let named: Vec<_> = routines.filter(|routine| routine.name == function.name).collect();
        if named.is_empty() && sites.is_empty() {
            return Err("it is inlined everywhere".into());
        }
        sites.extend(named.into_iter().map(|routine| patches.add(program, routine, Place::Entry, Action::default())));
    }
    Ok(sites)
}
