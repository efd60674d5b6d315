//! Turns each batch into a profile, in which every slice of time carries its share of the blame.

use std::collections::BTreeMap;

use whyslow_metrics::{Batch, Doing, LaneId, Measurement, Moment, Sighting, State, ThreadReport, Wait};

use crate::blame::{Causes, Chains, Deadlocks, Holders, Role, Standing, WaitGraph};
use crate::calls::Calls;
use crate::lateness::Lateness;
use crate::profile::{Amount, Profile, Site, ratio};
use crate::roster::{Member, Roster, time_s};

/// What a miss of the last-level cache is taken to cost: a memory latency, of which prefetching and out-of-order
/// execution hide about half.
const STALL_PER_MISS_S: f64 = 40e-9;
/// Ranks that are blocked for less of their time than this are taken to poll while they wait.
const POLLERS_BLOCKING: f64 = 0.2;

#[derive(Default)]
pub(crate) struct Observer {
    pub(crate) roster: Roster,
    pub(crate) chains: Chains,
    pub(crate) causes: Causes,
    pub(crate) deadlocks: Deadlocks,
    pub(crate) calls: Calls,
    holders: Holders,
    lateness: Lateness,
    /// The recent share of their time for which the ranks' main threads were blocked.
    ranks_blocking: Option<f64>,
    /// Stands in for threads that are too brief to be seen at any moment.
    lane_standings: BTreeMap<LaneId, Standing>,
}

impl Observer {
    pub(crate) fn observe(&mut self, batch: &mut Batch, random: &mut fastrand::Rng) -> Profile {
        self.lateness.separate(batch);
        let batch = &*batch;
        self.roster.admit(batch);
        self.deadlocks.examine(batch, &self.roster);
        if batch.rates.contains_key(&Measurement::WaitStacks) {
            self.trace(&batch.moments, batch, random);
        } else {
            self.trace(&[guess_moment(batch, random)], batch, random);
        }
        let duration_s = batch.length().as_secs_f64();
        let mut profile =
            Profile { duration_s, capacity_s: duration_s * f64::from(batch.processors), ..Profile::default() };
        profile.has_pools = batch.threads.iter().any(|report| report.thread.ranks.count() > 1);
        let self_inflicted = self_inflicted_queueing(batch);
        for report in &batch.threads {
            self.add_thread(&mut profile, report, self_inflicted);
        }
        profile.looks = batch.rates.iter().map(|(&kind, &rate)| (kind, looks(kind, rate, batch, &profile))).collect();
        profile.looks_at_mpi = self.looks_at_mpi(batch, &profile);
        self.roster.dismiss(batch);
        profile
    }

    /// Ranks that poll are found by the stacks of running code, which are far cheaper than moments. Only earlier batches
    /// decide that, or a batch would weigh more for what it found.
    fn looks_at_mpi(&mut self, batch: &Batch, profile: &Profile) -> f64 {
        let polls = self.ranks_blocking.is_some_and(|share| share < POLLERS_BLOCKING);
        let ranks = || batch.threads.iter().filter(|it| !it.thread.ranks.is_empty() && it.thread.is_main());
        let total_s = |wanted: fn(State) -> bool| ranks().map(|report| time_s(report, wanted)).sum::<f64>();
        if ranks().next().is_some() {
            let share = ratio(total_s(|state| matches!(state, State::Blocked(_))), total_s(|_| true));
            self.ranks_blocking = Some(self.ranks_blocking.map_or(share, |earlier| earlier.midpoint(share)));
        }
        let is_sampled = polls && batch.rates.contains_key(&Measurement::CpuStacks);
        profile.looks_by(Some(if is_sampled { Measurement::CpuStacks } else { Measurement::WaitStacks }))
    }

    fn trace(&mut self, moments: &[Moment], batch: &Batch, random: &mut fastrand::Rng) {
        let weight_s = ratio(batch.length().as_secs_f64(), moments.len() as f64);
        let mut notes = Vec::new();
        for moment in moments {
            let graph = WaitGraph::new(moment, &self.roster);
            let roles = graph.roles();
            self.chains.record(graph.snapshot(&roles, moment.at.as_secs_f64(), weight_s), random);
            self.causes.record(&graph, &roles, weight_s, random);
            for (node, role) in graph.nodes.iter().zip(roles) {
                let (wait, function) = (node.wait(), node.function());
                if let Some(function) = function.filter(|_| wait.is_none() && role.holding > 0.0) {
                    self.holders.see(function, role.holding);
                }
                notes.push((node.sighting.thread, wait, function.filter(|_| wait.is_some()).cloned(), role));
            }
        }
        self.roster.members.values_mut().for_each(|member| member.standing.age());
        self.lane_standings.values_mut().for_each(Standing::age);
        for (thread, wait, function, role) in notes {
            let Some(member) = self.roster.members.get_mut(&thread) else { continue };
            member.standing.note(wait, function.as_ref(), role);
            if wait.is_none() {
                self.lane_standings.entry(member.lane).or_default().note(wait, None, role);
            }
        }
    }

    fn add_thread(&mut self, profile: &mut Profile, report: &ThreadReport, self_inflicted: f64) {
        let Some(member) = self.roster.members.get(&report.thread.id) else { return };
        let lane = member.lane;
        let working = !member.thread.is_launcher && (member.is_working() || member.standing.was_reached());
        let copies = member.thread.ranks.copies();
        let (lane_standing, is_root) = (self.lane_standings.get(&lane), self.roster.is_root_thread(&member.thread));
        let mut add = |site: Site, time_s: f64, samples: u32| {
            let role = role(member, lane_standing, is_root, &site);
            // The role is that of all the ranks that the thread stands for, together.
            let each_s = time_s / copies;
            let spread_s = each_s * role.holding;
            let holding_s = match site.function() {
                Some(function)
                    if spread_s > 0.0
                        && site.located_by() == Some(Measurement::CpuStacks)
                        && site.state.is_useful() =>
                {
                    self.holders.steer(function, spread_s)
                }
                _ => spread_s,
            };
            let amount = Amount {
                time_s,
                critical_s: each_s * role.critical - spread_s + holding_s,
                foremost_s: each_s * role.foremost,
                relayed_s: each_s * role.relayed,
                working_s: if working { time_s } else { 0.0 },
                internal_s: time_s * if site.state.is_queued() { self_inflicted } else { role.internal },
                samples: f64::from(samples),
            };
            profile.rows.add(site, amount);
        };
        for slice in report.slices.iter().filter(|slice| !slice.time.is_zero()) {
            let (stack, object) = (slice.stack.clone(), slice.object.clone());
            add(
                Site { lane, state: slice.state, stalled: false, stack, object },
                slice.time.as_secs_f64(),
                slice.samples,
            );
        }
        let misses = report.misses.iter().map(|misses| misses.count as f64).sum();
        let user_s = time_s(report, |state| matches!(state, State::User | State::Allocating));
        let stall_s = STALL_PER_MISS_S.min(ratio(user_s, misses));
        for misses in &report.misses {
            let site =
                Site { lane, state: State::User, stalled: true, stack: Some(misses.stack.clone()), object: None };
            add(site, misses.count as f64 * stall_s, misses.samples);
        }
        *profile.counts.entry(lane).or_default() += report.counts;
    }
}

/// The thread's usual role at `site` or, if it has not been seen in that state, the best guess.
fn role(member: &Member, lane_standing: Option<&Standing>, is_root: bool, site: &Site) -> Role {
    let wait = if site.state == State::Stopped { Some(Wait::Unknown) } else { site.state.wait() };
    let of_root = is_root.then_some(match wait {
        _ if member.thread.is_launcher => Role { relayed: 1.0, ..Role::default() },
        Some(Wait::Join | Wait::Child) => Role { relayed: 1.0, ..Role::default() },
        _ => Role::SOLE,
    });
    let seen = member.standing.role(wait, site.function().filter(|_| wait.is_some()));
    seen.or_else(|| lane_standing?.role(wait, None)).or(of_root).unwrap_or_default()
}

/// Draws a moment from the counters, for when nobody looks at the waits.
fn guess_moment(batch: &Batch, random: &mut fastrand::Rng) -> Moment {
    let mut sight = |report: &ThreadReport| {
        let drawn_s = random.f64() * batch.length().as_secs_f64() * report.thread.ranks.copies();
        let running = drawn_s < time_s(report, |state| !matches!(state, State::Blocked(_) | State::Stopped));
        let doing = if running { Doing::Running } else { Doing::Unknown };
        (drawn_s < time_s(report, |_| true)).then_some(Sighting { thread: report.thread.id, doing, stack: None })
    };
    Moment { at: batch.start, sightings: batch.threads.iter().filter_map(&mut sight).collect(), ..Moment::default() }
}

/// The part of the time spent waiting for a processor that would remain if the job had its processors to itself.
fn self_inflicted_queueing(batch: &Batch) -> f64 {
    let total_s = |wanted: fn(State) -> bool| batch.threads.iter().map(|report| time_s(report, wanted)).sum::<f64>();
    let used_s = total_s(State::is_on_processor);
    let throttled_s = total_s(|state| state == State::Throttled);
    let queued_s = total_s(|state| state == State::Runnable) + throttled_s;
    let capacity_s = batch.length().as_secs_f64() * f64::from(batch.processors);
    let taken_s = batch.foreign_time.map_or(f64::INFINITY, |foreign| foreign.as_secs_f64() + throttled_s);
    let lost_s = ((used_s + queued_s).min(capacity_s) - used_s).clamp(0.0, taken_s);
    let saving_s = ratio(lost_s, used_s + lost_s) * (used_s + queued_s);
    1.0 - ratio(saving_s, queued_s).min(1.0)
}

/// How many looks a measurement took: fewer than its rate promises, if samples were lost.
fn looks(measurement: Measurement, rate: f64, batch: &Batch, profile: &Profile) -> f64 {
    let promised = rate * profile.duration_s;
    let rows = || profile.rows.iter().filter(|(site, _)| site.located_by() == Some(measurement));
    match measurement {
        Measurement::WaitStacks => batch.moments.len() as f64,
        Measurement::Contention | Measurement::CallCounts => profile.looks_by(None),
        Measurement::AllocationSizes | Measurement::Messages => promised,
        // It only says what kind of time the stacks have found.
        Measurement::MpiCalls => {
            let of_stacks = batch.rates.get(&Measurement::CpuStacks);
            of_stacks.map_or(0.0, |rate| looks(Measurement::CpuStacks, *rate, batch, profile)).min(promised)
        }
        Measurement::CpuStacks | Measurement::FaultStacks | Measurement::CacheMisses | Measurement::SystemCalls => {
            let time_s: f64 = rows().map(|(_, amount)| amount.time_s).sum();
            let samples: f64 = rows().map(|(_, amount)| amount.samples).sum();
            let expected = rate * time_s;
            // A shortfall that chance explains is no loss.
            let lost = samples < expected - 2.0 * expected.sqrt();
            if lost { promised * samples / expected } else { promised }
        }
    }
}
