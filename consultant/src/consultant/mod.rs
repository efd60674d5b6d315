//! Drives the parts of the search from each input.

mod gauging;
mod orders;
mod results;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use orders::Orders;
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::{Batch, Capabilities, Function, Limit, Measurement, Request};

use crate::budget::{Budget, Demand};
use crate::cues::Cues;
use crate::events::Events;
use crate::gauges::Gauges;
use crate::hosts::Hosts;
use crate::messages::Messages;
use crate::observer::Observer;
use crate::phases::Phases;
use crate::probes::{ProbeNews, Probes};
use crate::search::Search;
use crate::steer::Steer;
use crate::table::Table;
use crate::timeline;
use crate::usage::Usage;
use crate::view::{Event, ExperimentId, Finding, View};

/// How much of the recent past nominates experiments.
const RECENT_S: f64 = 2.0;
const SHIFT_CHECK_INTERVAL_S: f64 = 0.45;
/// A new behaviour is a phase once it has lasted this long. At the job's end it cannot turn out to be a mere burst.
const SHORTEST_NEW_PHASE_S: f64 = 1.5;
const SHORTEST_LAST_PHASE_S: f64 = 0.7;
/// A phase is sampled at the full rate until its shares are known to a few points, or for this long.
const LOOKS_FOR_PRECISION: f64 = 2000.0;
const LONGEST_FULL_RATE_S: f64 = 20.0;
/// A broad finding is announced only after its refinements have had this long to replace it.
const TIME_TO_REFINE_S: f64 = 2.0;
const MOST_LIMITS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The most that the search may cost, as a share of elapsed time times the processors that the job uses.
    pub budget: f64,
    /// The smallest share that is worth reporting.
    pub threshold: f64,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every input is a batch")]
pub enum Input {
    Batch(Batch),
    Limit(Limit),
    /// What is now known of a host that has a collector.
    Host(crate::Host),
    Steer(Steer),
    /// No more batches will come.
    Finished,
}

/// The search. Give it each [`Input`], then poll it until it has nothing more to say.
pub struct Consultant {
    observer: Observer,
    phases: Phases,
    search: Search,
    budget: Budget,
    usage: Usage,
    /// The functions that are being counted.
    suspects: Vec<Arc<Function>>,
    probes: Probes,
    events: Events,
    messages: Messages,
    hosts: Hosts,
    gauges: Gauges,
    orders: Orders,
    /// Seeded, so that the same inputs always give the same search.
    random: fastrand::Rng,
    limits: Vec<Limit>,
    /// In the current phase.
    looks: BTreeMap<Measurement, f64>,
    cues: Cues,
    lost_samples: u64,
    refinements: u64,
    refine_at_s: f64,
    check_shift_at_s: f64,
    announce_at_s: Option<f64>,
    /// With their titles, since several experiments may lead to one finding.
    announced: BTreeMap<ExperimentId, String>,
    news: VecDeque<Finding>,
    request_changed: bool,
    has_finished: bool,
}

impl Consultant {
    pub fn new(settings: Settings, catalogue: Catalogue, capabilities: Capabilities) -> Self {
        Self::with_history(settings, catalogue, capabilities, &View::default())
    }

    /// Tests first what `earlier` found, and last what it ruled out.
    pub fn with_history(settings: Settings, catalogue: Catalogue, capabilities: Capabilities, earlier: &View) -> Self {
        let mut consultant = Self {
            observer: Observer::default(),
            phases: Phases::default(),
            budget: Budget::new(settings.budget, &capabilities),
            usage: Usage::default(),
            suspects: Vec::new(),
            probes: Probes::default(),
            events: Events::default(),
            messages: Messages::default(),
            hosts: Hosts::new(&capabilities),
            gauges: Gauges::default(),
            orders: Orders::default(),
            search: Search::new(catalogue, settings.threshold, capabilities.refusals, earlier),
            random: fastrand::Rng::with_seed(0),
            limits: Vec::new(),
            looks: BTreeMap::new(),
            cues: Cues::default(),
            lost_samples: 0,
            refinements: 0,
            refine_at_s: 0.0,
            check_shift_at_s: 0.0,
            announce_at_s: None,
            announced: BTreeMap::new(),
            news: VecDeque::new(),
            request_changed: true,
            has_finished: false,
        };
        consultant.plan();
        consultant
    }

    pub fn handle(&mut self, input: Input) {
        match input {
            Input::Batch(batch) => self.handle_batch(batch),
            Input::Limit(limit) => self.note_limit(limit),
            Input::Host(host) => self.hosts.update(host),
            Input::Steer(order) => self.steer(order),
            Input::Finished => {
                self.hosts.finish();
                self.has_finished = true;
                self.check_shift(SHORTEST_LAST_PHASE_S);
                self.request_changed |= self.budget.switch_all_off(&mut self.search.log);
            }
        }
    }

    /// What the host should measure from now on, if that has changed.
    pub fn poll_command(&mut self) -> Option<Request> {
        std::mem::take(&mut self.request_changed).then(|| Request {
            counted: self.suspects.clone(),
            probes: self.probes.wanted(),
            ..self.budget.request.clone()
        })
    }

    /// Each finding that is worth fixing, once, soon after it is confirmed.
    pub fn poll_finding(&mut self) -> Option<Finding> {
        self.news.pop_front()
    }

    pub fn poll_probes(&mut self) -> ProbeNews {
        self.probes.take_news()
    }

    fn handle_batch(&mut self, mut batch: Batch) {
        std::mem::take(&mut batch.limits).into_iter().for_each(|limit| self.note_limit(limit));
        self.messages.take(&mut batch);
        let span = [batch.start.as_secs_f64(), batch.end.as_secs_f64()];
        if span[1] <= span[0] {
            return;
        }
        self.follow_orders(&batch);
        self.gauges.take_probes(span, &batch);
        self.probes.take(&mut batch);
        self.events.take(&mut batch, &mut self.random);
        let now_s = span[1];
        self.search.now_s = now_s;
        self.hosts.hear(now_s);
        self.lost_samples += batch.lost_samples;
        self.budget.account(&batch);

        let profile = self.observer.observe(&mut batch, &mut self.random);
        self.cues.read(&batch, &self.observer.roster);
        if self.search.note_deadlock(self.observer.deadlocks.proved().is_some()) {
            self.announce_at_s = Some(now_s);
        }
        profile.looks.iter().for_each(|(measurement, looks)| *self.looks.entry(*measurement).or_default() += looks);
        timeline::record(&mut self.search.grid, span, &profile);
        timeline::note_latest_calls(&mut self.observer.roster.lanes, &profile);
        let table = Table::new(vec![&profile], &self.observer.roster.lanes);
        self.usage.record(span, &table);
        self.gauges.record(span, &table);
        self.observer.calls.read(&batch, &self.suspects, &table);
        if self.orders.is_paused() {
            return self.phases.record(span, profile, &mut self.random);
        }
        let outcome = self.search.test(span, &table);
        if outcome.surged {
            self.refine_often();
        }
        if self.search.judge_calls(&self.suspects, &self.observer.calls) || outcome.confirmed {
            self.announce_at_s = Some(self.announce_at_s.unwrap_or(f64::INFINITY).min(now_s + 0.15));
        }
        self.phases.record(span, profile, &mut self.random);

        if now_s >= self.check_shift_at_s {
            self.check_shift(SHORTEST_NEW_PHASE_S);
        }
        if now_s >= self.refine_at_s {
            self.refine(now_s);
        }
        if self.announce_at_s.take_if(|due_s| now_s >= *due_s).is_some() {
            self.announce(now_s);
        } else if self.gauges.wants_findings(now_s) {
            self.gauges.note_findings(&self.findings(), now_s);
        }
        self.plan();
    }

    fn check_shift(&mut self, shortest_s: f64) {
        let now_s = self.search.now_s;
        self.check_shift_at_s = now_s + SHIFT_CHECK_INTERVAL_S;
        if let Some(shifted_at_s) = self.phases.detect_shift(self.search.threshold, shortest_s, &mut self.random) {
            self.start_phase(&format!("the job's behaviour changed at {shifted_at_s:.1} s"));
            // What was confirmed just before the shift was noticed becomes a finding only now that it has a phase.
            if self.search.experiments().any(|experiment| experiment.confirmed_at_s >= Some(shifted_at_s)) {
                self.announce_at_s = Some(now_s);
            }
        }
    }

    fn start_phase(&mut self, reason: &str) {
        self.search.log.record(self.search.now_s, Event::Phase { phase: self.phases.current_id }, reason);
        self.looks.clear();
        // Verdicts are put in doubt only if fresh samples can follow.
        if !(self.orders.is_paused() || self.has_finished) {
            self.search.start_phase();
            self.refine_often();
        }
    }

    fn refine_often(&mut self) {
        (self.refinements, self.refine_at_s) = (0, self.search.now_s);
    }

    /// Often after a change, and then once a second.
    fn refine(&mut self, now_s: f64) {
        self.refinements += 1;
        self.refine_at_s = now_s
            + match self.refinements {
                ..8 => 0.09,
                8..32 => 0.45,
                _ => 0.95,
            };
        // The recent past shows what is new; the whole phase shows what is small or comes in long turns.
        let whole_phase = self.refinements.is_multiple_of(if self.refinements < 16 { 2 } else { 16 });
        let profile = self.phases.since(if whole_phase { 0.0 } else { now_s - RECENT_S });
        self.search.refine(&Table::new(vec![&profile], &self.observer.roster.lanes));
    }

    fn announce(&mut self, now_s: f64) {
        self.announced.retain(|id, _| self.search.experiments().any(|experiment| experiment.id == *id));
        let found = self.findings();
        self.gauges.note_findings(&found, now_s);
        for finding in found.into_iter().filter(|finding| !finding.harmless) {
            let ripe_at_s = finding.confirmed_at_s + if finding.spread { TIME_TO_REFINE_S } else { 0.0 };
            if now_s < ripe_at_s {
                self.announce_at_s = Some(ripe_at_s);
            } else if !self.announced.contains_key(&finding.experiment) {
                let is_new = !self.announced.values().any(|title| *title == finding.title);
                self.announced.insert(finding.experiment, finding.title.clone());
                self.news.extend(is_new.then_some(finding));
            }
        }
    }

    fn plan(&mut self) {
        let mut demands = self.search.demands();
        let phase_s = self.phases.current_span().map_or(0.0, |[start, end]| end - start);
        for (measurement, Demand { eager, .. }) in &mut demands {
            let looks = self.looks.get(measurement).copied().unwrap_or(0.0);
            *eager =
                *measurement != Measurement::Contention && looks < LOOKS_FOR_PRECISION && phase_s < LONGEST_FULL_RATE_S;
        }
        self.cues.add_to(&mut demands, self.search.threshold, phase_s < LONGEST_FULL_RATE_S);
        self.messages.add_demand(&mut demands);
        self.gauges.add_demands(&mut demands);
        self.search.add_probe_demands(&self.observer.calls, &mut demands);
        let mut suspects = self.search.suspects(&self.observer.calls);
        // Their order changes with every batch, and means nothing to the host.
        suspects.sort();
        self.request_changed |= std::mem::replace(&mut self.suspects, suspects) != self.suspects;
        demands.retain(|measurement, _| !self.search.refusals.contains_key(measurement));
        self.request_changed |= self.budget.plan(demands, &mut self.search.log);
        self.search.note_grants(&self.budget.request.rates);
    }

    fn note_limit(&mut self, limit: Limit) {
        match self.limits.iter().position(|known| known.topic == limit.topic) {
            Some(index) => self.limits[index] = limit,
            None if self.limits.len() < MOST_LIMITS => self.limits.push(limit),
            None => {}
        }
    }
}
