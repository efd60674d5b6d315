//! Who waits for whom at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use whyslow_metrics::{Awaited, Doing, Function, Moment, ProcessId, Ranks, Sighting, Wait, Waiting, is_rank_at_work};

use super::{Role, Snapshot};
use crate::roster::{Member, Roster, WORKING_ACTIVITY};

/// A child whose whole family is less active than this, beside busier ones, is not the one waited for.
const IDLE_ACTIVITY: f64 = 0.02;
/// A thread that hardly works, beside others that do this many times as much, only watches over them.
const IDLER_RATIO: f64 = 20.0;
/// Beside less activity than this, a main thread that waits for a peer is a client with a background thread.
const SERVER_ACTIVITY: f64 = 0.3;
const LONGEST_CHAIN: usize = 64;

pub(crate) struct Node<'a> {
    pub(crate) sighting: &'a Sighting,
    pub(crate) member: &'a Member,
}

impl<'a> Node<'a> {
    pub(crate) fn waiting(&self) -> Option<&'a Waiting> {
        match &self.sighting.doing {
            Doing::Waiting(waiting) => Some(waiting),
            Doing::Running | Doing::Unknown => None,
        }
    }

    /// Nothing for a running thread.
    pub(crate) fn wait(&self) -> Option<Wait> {
        match &self.sighting.doing {
            Doing::Running => None,
            Doing::Waiting(waiting) => Some(waiting.wait),
            Doing::Unknown => Some(Wait::Unknown),
        }
    }

    pub(crate) fn function(&self) -> Option<&'a Arc<Function>> {
        self.sighting.stack.as_ref()?.own_function()
    }

    pub(crate) fn awaits_job(&self) -> bool {
        self.waiting().is_some_and(|waiting| waiting.awaited != Awaited::Outside)
    }

    fn is_active(&self) -> bool {
        matches!(self.wait(), None | Some(Wait::Disk))
    }

    /// Whether it waits for a peer, and not for work that it handed out.
    fn is_held_up(&self) -> bool {
        self.awaits_job() && !matches!(self.wait(), Some(Wait::Join | Wait::Child))
    }

    /// Whether its wait is just the way that it oversees the threads which do the work.
    pub(crate) fn is_supervising(&self) -> bool {
        match self.wait() {
            Some(Wait::Join | Wait::Child) => true,
            None | Some(Wait::Lock | Wait::Gil | Wait::Barrier | Wait::Serial) => false,
            Some(wait) if wait.is_mpi() => false,
            Some(_) => self.member.exertion < WORKING_ACTIVITY && !self.member.spins,
        }
    }

    fn ranks(&self) -> &'a Ranks {
        &self.member.thread.ranks
    }

    fn process(&self) -> ProcessId {
        self.member.thread.process
    }
}

/// A visit to a node by some of the blame.
#[derive(Clone, Copy)]
pub(crate) struct Visit {
    pub(crate) node: usize,
    pub(crate) weight: f64,
    /// The blame goes on to another thread.
    pub(crate) passes: bool,
    /// No wait before this one was more than supervision.
    foremost: bool,
    /// The blame came through a lock.
    holding: bool,
}

pub(crate) struct WaitGraph<'a> {
    pub(crate) nodes: Vec<Node<'a>>,
    root: Option<ProcessId>,
    parents: BTreeMap<ProcessId, ProcessId>,
    /// The nodes that stand for the MPI ranks, and whether each one's rank is at work.
    ranks: Vec<(usize, bool)>,
}

impl<'a> WaitGraph<'a> {
    pub(crate) fn new(moment: &'a Moment, roster: &'a Roster) -> Self {
        let node = |sighting: &'a Sighting| Some(Node { sighting, member: roster.members.get(&sighting.thread)? });
        let nodes: Vec<Node> = moment.sightings.iter().filter_map(node).collect();
        let parents = nodes.iter().filter_map(|node| Some((node.process(), node.member.thread.parent?))).collect();
        let mut graph = Self { nodes, root: roster.root, parents, ranks: Vec::new() };
        graph.ranks = graph.rank_leaders();
        graph
    }

    /// A rank may be a script that runs the program, and then the blame starts at the script.
    fn rank_leaders(&self) -> Vec<(usize, bool)> {
        let mut ranks = BTreeMap::<&Ranks, Vec<&Node>>::new();
        for node in self.nodes.iter().filter(|node| !node.ranks().is_empty()) {
            ranks.entry(node.ranks()).or_default().push(node);
        }
        let leaders = |nodes: Vec<&Node>| {
            let is_outermost =
                |node: &&&Node| !nodes.iter().any(|other| node.member.thread.parent == Some(other.process()));
            let process = nodes.iter().find(is_outermost).map(|node| node.process());
            let is_at_work = is_rank_at_work(nodes.iter().map(|node| &node.sighting.doing));
            self.leaders(process.as_slice(), &[]).into_iter().map(move |leader| (leader, is_at_work))
        };
        ranks.into_values().flat_map(leaders).collect()
    }

    /// Each node's role in holding up the job's end.
    pub(crate) fn roles(&self) -> Vec<Role> {
        let role = |node: &Node| Role { internal: f64::from(node.awaits_job()), ..Role::default() };
        let mut roles: Vec<Role> = self.nodes.iter().map(role).collect();
        // The job ends with its last rank, whatever launched them.
        let mut starts: Vec<usize> = self.ranks.iter().map(|(leader, _)| *leader).collect();
        if starts.is_empty() {
            starts = self.leaders(self.root.as_slice(), &[]);
        }
        if starts.is_empty() {
            starts = self.matching(&[], |node| node.is_active() || node.member.is_working());
        }
        for visit in self.follow(&starts) {
            let (role, node) = (&mut roles[visit.node], &self.nodes[visit.node]);
            if node.member.thread.is_launcher || (visit.passes && node.is_supervising()) {
                role.relayed += visit.weight;
            } else {
                role.critical += visit.weight;
                role.holding += if visit.holding { visit.weight } else { 0.0 };
                role.foremost += if visit.foremost { visit.weight } else { 0.0 };
            }
        }
        roles
    }

    pub(crate) fn snapshot(&self, roles: &[Role], at_s: f64, weight_s: f64) -> Snapshot {
        let lanes = |wanted: &dyn Fn(&Node, &Role) -> bool| {
            let nodes = self.nodes.iter().zip(roles);
            nodes.filter(|(node, role)| wanted(node, role)).map(|(node, _)| node.member.lane).collect()
        };
        Snapshot {
            at_s,
            weight_s,
            is_serial: self.nodes.iter().any(|node| node.wait() == Some(Wait::Serial) && node.member.is_working()),
            critical: lanes(&|_, role| role.critical > 0.0),
            active: lanes(&|node, _| node.is_active()),
            busy: lanes(&|node, role| !node.awaits_job() && role.relayed == 0.0),
        }
    }

    /// Shares one unit of blame among `starts`, and follows it to the ends of their chains.
    pub(crate) fn follow(&self, starts: &[usize]) -> Vec<Visit> {
        let mut visits = Vec::new();
        for (start, part) in self.parts(starts) {
            self.visit(start, part, true, &mut Vec::new(), &mut visits);
        }
        visits
    }

    /// Where a late rank must be if none is seen: each pool of ranks, with its part of the blame.
    pub(crate) fn pools(&self) -> Vec<(usize, f64)> {
        let leaders = self.ranks.iter().map(|(leader, _)| *leader);
        let pools: Vec<usize> = leaders.filter(|leader| self.nodes[*leader].ranks().count() > 1).collect();
        self.parts(&pools).collect()
    }

    /// Each thread gets the same part, and a node may stand for many.
    fn parts(&self, nodes: &[usize]) -> impl Iterator<Item = (usize, f64)> {
        let copies = |node: &usize| self.nodes[*node].ranks().copies();
        let total: f64 = nodes.iter().map(copies).sum();
        nodes.iter().map(move |node| (*node, copies(node) / total))
    }

    fn visit(&self, node: usize, weight: f64, foremost: bool, chain: &mut Vec<usize>, visits: &mut Vec<Visit>) {
        chain.push(node);
        // Waits that fan out and meet again could otherwise be walked an exponential number of times.
        let exhausted = chain.len() > LONGEST_CHAIN || visits.len() > 8 * self.nodes.len() + self.ranks.len().pow(2);
        let next = if exhausted { Vec::new() } else { self.awaited_by(&self.nodes[node], chain) };
        let holding =
            chain.iter().rev().nth(1).is_some_and(|waiter| self.nodes[*waiter].wait().is_some_and(Wait::is_for_lock));
        visits.push(Visit { node, weight, passes: !next.is_empty(), foremost, holding });
        let foremost = foremost && self.nodes[node].is_supervising();
        for (other, part) in self.parts(&next) {
            self.visit(other, weight * part, foremost, chain, visits);
        }
        chain.pop();
    }

    fn awaited_by(&self, node: &Node, chain: &[usize]) -> Vec<usize> {
        if let Some(wait) = node.wait().filter(|wait| wait.is_mpi()) {
            let late = self.ranks.iter().filter(|(_, is_at_work)| *is_at_work && wait.is_for_rank());
            let others = late.map(|(leader, _)| *leader).filter(|leader| self.nodes[*leader].ranks() != node.ranks());
            return others.filter(|leader| !chain.contains(leader)).collect();
        }
        let awaited = match node.waiting().map(|waiting| &waiting.awaited) {
            Some(Awaited::Thread(id)) => self.matching(chain, |other| other.member.thread.id == *id),
            Some(Awaited::Processes(processes)) => self.leaders(processes, chain),
            Some(Awaited::Sibling) => self.awaited_siblings(node, chain),
            Some(Awaited::Outside) | None => Vec::new(),
        };
        if awaited.is_empty() && !node.is_active() { self.workers_of_idler(node, chain) } else { awaited }
    }

    /// The threads that stand for `processes`: the main thread of each that is getting on with something.
    fn leaders(&self, processes: &[ProcessId], chain: &[usize]) -> Vec<usize> {
        let mut leaders = Vec::new();
        for &process in processes {
            let main = self.matching(chain, |node| node.process() == process && node.member.thread.is_main());
            leaders.extend(if main.is_empty() { self.still_working(process, chain) } else { main });
        }
        if leaders.len() > 1 {
            let family_works = |node: &Node| self.family_activity(node.process()) >= IDLE_ACTIVITY;
            leaders = self.preferring(leaders, family_works);
        }
        self.preferring(leaders, |node| !node.is_held_up())
    }

    /// A join or a lock ends only by a sibling's doing, so where all of them sleep, the sleepers are not heartbeats.
    fn awaited_siblings(&self, waiter: &Node, chain: &[usize]) -> Vec<usize> {
        let working = self.still_working(waiter.process(), chain);
        let is_sleeper = |node: &Node| node.process() == waiter.process() && node.wait() == Some(Wait::Sleep);
        if !(working.is_empty() && matches!(waiter.wait(), Some(Wait::Join | Wait::Lock))) {
            return working;
        }
        self.preferring(self.matching(chain, is_sleeper), |node| node.member.stirs)
    }

    /// The likeliest threads of `process` to end a wait that names nobody.
    fn still_working(&self, process: ProcessId, chain: &[usize]) -> Vec<usize> {
        let waits_outward = |node: &Node| matches!(node.wait(), Some(Wait::Network | Wait::Pipe | Wait::Child));
        let tiers: [&dyn Fn(&Node) -> bool; 3] = [
            &|node| {
                let sleeps = node.wait() == Some(Wait::Sleep);
                let is_at_work = node.member.is_working() || (node.member.standing.takes_work() && !sleeps);
                node.is_active() || (is_at_work && (waits_outward(node) || sleeps))
            },
            &|node| {
                node.wait().is_some_and(|wait| wait.is_for_lock() || wait.is_mpi())
                    || (waits_outward(node) && node.awaits_job())
            },
            // A thread that only ever sleeps is left out: it is more likely a heartbeat than the one waited for.
            &|node| waits_outward(node) && (node.member.stirs || node.member.standing.is_critical_in(node.wait())),
        ];
        let found = tiers.iter().map(|tier| self.matching(chain, |node| node.process() == process && tier(node)));
        found.into_iter().find(|nodes| !nodes.is_empty()).unwrap_or_default()
    }

    /// Where a thread idles while others of its family work, as a server's main thread does, they are the job.
    fn workers_of_idler(&self, idler: &Node, chain: &[usize]) -> Vec<usize> {
        let activity = idler.member.activity();
        if idler.member.exertion >= WORKING_ACTIVITY || !idler.member.thread.is_main() {
            return Vec::new();
        }
        let has_peer = matches!(idler.wait(), Some(Wait::Network | Wait::Pipe));
        let least = if has_peer { SERVER_ACTIVITY } else { WORKING_ACTIVITY }.max(IDLER_RATIO * idler.member.exertion);
        if self.family_activity(idler.process()) - activity < least {
            return Vec::new();
        }
        let is_worker = |node: &Node| node.member.is_working() || node.is_active();
        let workers = self.matching(chain, |node| is_worker(node) && self.descends(node.process(), idler.process()));
        self.preferring(workers, |node| !node.is_held_up())
    }

    fn family_activity(&self, ancestor: ProcessId) -> f64 {
        let family = self.nodes.iter().filter(|node| self.descends(node.process(), ancestor));
        family.map(|node| node.member.activity()).sum()
    }

    fn descends(&self, process: ProcessId, ancestor: ProcessId) -> bool {
        let line = std::iter::successors(Some(process), |process| self.parents.get(process).copied());
        // Orphans have no parent in the job, but are still the root's.
        Some(ancestor) == self.root || line.take(LONGEST_CHAIN).any(|process| process == ancestor)
    }

    fn matching(&self, chain: &[usize], wanted: impl Fn(&Node) -> bool) -> Vec<usize> {
        (0..self.nodes.len()).filter(|index| wanted(&self.nodes[*index]) && !chain.contains(index)).collect()
    }

    /// Those that are `preferred`, or all if none is.
    fn preferring(&self, nodes: Vec<usize>, preferred: impl Fn(&Node) -> bool) -> Vec<usize> {
        let chosen: Vec<usize> = nodes.iter().copied().filter(|index| preferred(&self.nodes[*index])).collect();
        if chosen.is_empty() { nodes } else { chosen }
    }
}
