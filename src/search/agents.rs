//! The other hosts of a search: it admits their collectors, and joins their batches with the front end's own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, Path};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use crossbeam::channel::Receiver;
use whyslow_cluster::Merger;
use whyslow_cluster::wire::{Claim, ClockEstimate, Event, Listener, Terms, TicketFile};
use whyslow_consultant::{ClockOffset, Host, HostState, Input};
use whyslow_instrument::Agent;
use whyslow_metrics::{Batch, HostId, Limit, Ranks, Request};

use crate::commands::agent::pid_space;
use crate::options::SearchOptions;

const FRONT_END: HostId = HostId(0);
const MOST_CLAIMS: usize = 1 << 16;

pub(super) struct Agents {
    listener: Listener,
    file: Option<TicketFile>,
    origin: Instant,
    merger: Merger,
    /// Those whose collectors are connected.
    hosts: BTreeMap<HostId, Host>,
    has_had_hosts: bool,
    has_had_probes: bool,
    /// When the first host to be lost was last heard.
    lost_from_s: f64,
    pid_space: String,
    /// Processes on this machine that a collector measures.
    claimed: BTreeSet<u32>,
    /// Those that some agent has measured, and how many there are in all.
    ranks: Ranks,
    world_size: u32,
}

impl Agents {
    pub(super) fn open(file: &Path, options: &SearchOptions) -> anyhow::Result<Self> {
        let select = options.select.as_deref().map(path::absolute).transpose()?;
        let terms =
            Terms { never_stop: options.never_stop, may_patch: options.patch, select, messages: options.messages };
        let origin = Instant::now();
        let (listener, ticket) = Listener::open(options.listen, terms, origin).context("cannot listen for agents")?;
        let file = ticket.publish(file).with_context(|| format!("cannot write {} for the agents", file.display()))?;
        let mut merger = Merger::default();
        merger.name_host(FRONT_END, "the front end");
        Ok(Self {
            listener,
            file: Some(file),
            origin,
            merger,
            hosts: BTreeMap::new(),
            has_had_hosts: false,
            has_had_probes: false,
            lost_from_s: f64::INFINITY,
            pid_space: pid_space(),
            claimed: BTreeSet::new(),
            ranks: Ranks::default(),
            world_size: 0,
        })
    }

    pub(super) fn origin(&self) -> Instant {
        self.origin
    }

    pub(super) fn events(&self) -> Receiver<Event> {
        self.listener.events().clone()
    }

    /// Passes it on, and leaves the front end's own part. Only collectors patch, or a rank here would be patched twice.
    pub(super) fn share(&mut self, request: &mut Request) {
        self.has_had_probes |= !request.probes.is_empty();
        self.listener.request(request.clone());
        (request.counted, request.probes) = Default::default();
    }

    pub(super) fn add_own(&mut self, mut batch: Batch) {
        for thread in batch.threads.iter_mut().map(|report| &mut report.thread) {
            if self.claimed.contains(&thread.pid) {
                // The front end's agent has seen a little of it before letting go.
                let thread = Arc::make_mut(thread);
                (thread.ranks, thread.is_launcher) = (Ranks::default(), true);
            }
            self.note_ranks(&thread.ranks);
        }
        self.merger.add(FRONT_END, batch);
    }

    pub(super) fn end_own(&mut self) {
        self.merger.host_ended(FRONT_END);
    }

    /// Returns what is now known of the event's host.
    pub(super) fn hear(&mut self, event: Event, own_agent: &Agent) -> Option<Host> {
        let host = match event {
            Event::Joined { host: id, name, clock } => {
                self.has_had_hosts = true;
                self.merger.name_host(id, &name);
                let heard_at_s = self.origin.elapsed().as_secs_f64();
                self.hosts.entry(id).or_insert(Host { id, name, heard_at_s, clock: offset(clock), ..Host::default() })
            }
            Event::Clock(id, clock) => {
                let host = self.hosts.get_mut(&id)?;
                host.clock = offset(clock);
                host
            }
            Event::Claim(id, claim) => {
                let rank = self.grant(claim, own_agent);
                let host = self.hosts.get_mut(&id)?;
                host.ranks = [&host.ranks, &rank].into_iter().collect();
                host
            }
            Event::Batch(id, batch) => {
                let host = self.hosts.get_mut(&id)?;
                host.heard_at_s = batch.end.as_secs_f64();
                self.merger.add(id, batch);
                host
            }
            Event::Left { host, is_lost } => return self.part_with(host, is_lost),
        };
        Some(host.clone())
    }

    /// The next batch of the whole job.
    pub(super) fn poll(&mut self, own_agent: &Agent) -> Option<Batch> {
        // While batches wait to be read, it is the front end that is late, and no host is given up on.
        let is_behind = !(self.listener.events().is_empty() && own_agent.batches().is_empty());
        let mut batch = self.merger.poll(if is_behind { Duration::ZERO } else { self.origin.elapsed() })?;
        // With a rank out of sight, nothing shows that none is late.
        let seen_until_s = self.hosts.values().map(|host| host.heard_at_s).fold(self.lost_from_s, f64::min);
        let is_partial = self.ranks.count() < self.world_size;
        for moment in &mut batch.moments {
            moment.has_unseen_worker |= is_partial || moment.at.as_secs_f64() > seen_until_s;
        }
        Some(batch)
    }

    /// Admits nobody else, and asks for the last batches.
    pub(super) fn finish(&mut self) {
        self.file = None;
        self.listener.finish();
    }

    /// Gives up on the hosts whose last batches have not come, and says what is missing.
    pub(super) fn conclude(&mut self) -> Vec<Input> {
        self.end_own();
        let sentence = "Probes went only into ranks with an agent, just after they started, so counts may fall short.";
        let late_probes = self.has_had_probes.then(|| Limit { topic: "late probes".into(), sentence: sentence.into() });
        let limits = self.limit().into_iter().chain(late_probes).map(Input::Limit);
        let ids = Vec::from_iter(self.hosts.keys().copied());
        ids.into_iter().filter_map(|id| self.part_with(id, true)).map(Input::Host).chain(limits).collect()
    }

    fn limit(&self) -> Option<Limit> {
        let unseen: Ranks = (0..self.world_size).filter(|&rank| !self.ranks.contains(rank)).collect();
        let what = match (self.has_had_hosts, unseen.is_empty()) {
            (false, _) => "No agent joined the search, so only this host was seen".to_owned(),
            (true, false) => {
                let (unseen, size) = (unseen.label(), self.world_size);
                format!("There was no agent for {unseen} of {size}, so waits in MPI may lack their cause")
            }
            (true, true) => return None,
        };
        let remedy = "Put `whyslow agent --agents FILE --` before each rank, with FILE where every host can read it; \
                      an agent that fails says why on stderr.";
        Some(Limit { topic: "agents".into(), sentence: format!("{what}. {remedy}") })
    }

    fn grant(&mut self, claim: Claim, own_agent: &Agent) -> Ranks {
        if claim.pid_space == self.pid_space {
            own_agent.disown(claim.pid);
            self.claimed.extend((self.claimed.len() < MOST_CLAIMS).then_some(claim.pid));
        }
        self.world_size = self.world_size.max(claim.world_size.unwrap_or(0));
        let rank = claim.rank.into_iter().collect();
        self.note_ranks(&rank);
        rank
    }

    fn note_ranks(&mut self, ranks: &Ranks) {
        if ranks.sole().is_some_and(|rank| !self.ranks.contains(rank)) {
            self.ranks = [&self.ranks, ranks].into_iter().collect();
        }
    }

    fn part_with(&mut self, id: HostId, is_lost: bool) -> Option<Host> {
        let host = self.hosts.remove(&id)?;
        self.merger.host_ended(id);
        if is_lost {
            self.lost_from_s = self.lost_from_s.min(host.heard_at_s);
        }
        Some(Host { state: if is_lost { HostState::Silent } else { HostState::Finished }, ..host })
    }
}

fn offset(ClockEstimate { offset_s, error_s }: ClockEstimate) -> Option<ClockOffset> {
    Some(ClockOffset { offset_s, error_s })
}
